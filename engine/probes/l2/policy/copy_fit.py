"""Which slice holds the copies of each slice's lines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.policy.l2_outcomes import boundary


def copy_threshold(first: NDArray[Any], second: NDArray[Any]) -> float:
    """From far reads of lines that are at home: the first crosses over, and the second finds the copy."""
    threshold = boundary(second, first)
    if threshold is None:
        raise InconclusiveError("a far line is no faster the second time, so far reads leave no copy")
    return threshold


def copy_slices(after: NDArray[Any], known: NDArray[Any], slice_partition: NDArray[Any]) -> NDArray[np.int16]:
    """Home slice × line: the one slice whose own lines push the line's copy out, or -1.

    `after` is flooded slice × home slice × line, and `known` is flooded slice × first or second read × line.
    """
    thresholds = np.array([copy_threshold(*reads) for reads in known])
    across = slice_partition[:, None] != slice_partition
    lost = (after > thresholds[:, None, None]) & across[:, :, None]
    return np.where(lost.sum(axis=0) == 1, lost.argmax(axis=0), -1).astype(np.int16)


def commonest(slices: NDArray[np.int16]) -> NDArray[np.int16]:
    """For each home slice, where most of its lines' copies are; -1 if none was found."""
    counts = (slices[:, :, None] == np.arange(len(slices))).sum(axis=1)
    return np.where(counts.any(axis=1), counts.argmax(axis=1), -1).astype(np.int16)
