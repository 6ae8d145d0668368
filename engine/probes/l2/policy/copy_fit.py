"""Infers which slice holds the copies of each slice's lines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.policy.outcomes import boundary

_MAX_GAIN_WITHOUT_COPY = 4
"""Cycles by which a second far load may be faster if there is no copy. It allows for a warmer path."""
_STANDARD_ERRORS = 3


def leaves_no_copy(far_reads: NDArray[Any]) -> bool:
    """Tells whether a second far load is clearly no faster than the first. See `copy_slices` for the axes."""
    gain = (far_reads[:, 0].astype(np.float64) - far_reads[:, 1]).ravel()
    low, median, high = np.quantile(gain, [0.25, 0.5, 0.75])
    # The interquartile range over the root of the count is about the standard error of a median.
    return bool(median + _STANDARD_ERRORS * (high - low) / np.sqrt(gain.size) < _MAX_GAIN_WITHOUT_COPY)


def copy_threshold(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Returns the cycles above which a far load has found no copy.

    The `first` far load of a resident line crosses to its home, and the `second` hits the copy.
    """
    threshold = boundary(second, first)
    if threshold is None:
        raise InconclusiveError("latency does not tell a hit on a copy from a hit in the other partition")
    return threshold


def copy_slices(
    after: NDArray[Any], far_reads: NDArray[Any], slice_partition: NDArray[Any]
) -> NDArray[np.int16]:
    """Returns, for home slice × line, the one slice whose flood evicted the line's copy, or -1.

    `after` is flooded slice × home slice × line. `far_reads` is flooded slice × first or second load × line.
    """
    thresholds = np.array([copy_threshold(*reads) for reads in far_reads])
    is_far = slice_partition[:, None] != slice_partition
    lost = (after > thresholds[:, None, None]) & is_far[:, :, None]
    return np.where(lost.sum(axis=0) == 1, lost.argmax(axis=0), -1).astype(np.int16)


def most_common_slice(slices: NDArray[np.int16]) -> NDArray[np.int16]:
    """Returns for each home slice the slice that holds most of its copies, or -1 if none was found."""
    counts = (slices[:, :, None] == np.arange(len(slices))).sum(axis=1)
    return np.where(counts.any(axis=1), counts.argmax(axis=1), -1).astype(np.int16)
