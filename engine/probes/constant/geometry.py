"""Finds the geometry of a cache from repeated passes over small groups of lines.

A group with more lines in one set than the set has ways misses at least once in every pass, whatever the
policy. Any other group soon stops missing.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.gf2 import null_space
from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.engine.measure.errors import InconclusiveError

MIN_MISS_CYCLES = 10
"""Hits have a fixed latency, and no cache level is nearer than this to the next."""


def line_and_threshold(flipped: NDArray[np.int64], cycles: NDArray[Any]) -> tuple[int, float]:
    """Returns the line size and the miss threshold, from reads of the `flipped` offsets after offset 0."""
    typical = np.median(cycles, axis=1)
    slower = typical > typical[0] + max(MIN_MISS_CYCLES, typical[0] / 2)
    first = int(slower.argmax())
    if not slower[first:].all():
        raise InconclusiveError("the words near one just read do not fall into a fast line and a slow rest")
    return int(flipped[first]), float(typical[0] + typical[first:].min()) / 2


def overflows(cycles: NDArray[Any], threshold: float) -> NDArray[np.bool_]:
    """Tells, for each group of a group × pass × member table, whether every pass has a miss."""
    return np.asarray(cycles.max(axis=2).min(axis=1) > threshold)


def capacity(overflowed: NDArray[np.bool_]) -> int:
    """Returns the capacity in lines. Entry n says whether n + 1 consecutive lines overflow."""
    fits = int(overflowed.argmax())
    if not overflowed.any():
        raise InconclusiveError(f"{len(overflowed)} consecutive lines, the most tried, all stay cached")
    if fits == 0 or not overflowed[fits:].all():
        raise InconclusiveError("there is no count of consecutive lines up to which all stay cached")
    return fits


def one_set(still_overflows: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Returns the members of the set that overflows first: the lines without which the rest fit."""
    members = np.flatnonzero(~still_overflows)
    if len(members) < 2 or (len(still_overflows) - 1) % (len(members) - 1):
        raise InconclusiveError("the lines that overflow the cache first are not one of several equal sets")
    return members


def index_masks(congruent: ArrayLike, line_bytes: int, sets: int, width: int) -> list[int]:
    """Returns the XOR index under which all these offsets share a set with offset 0."""
    within_line = [1 << bit for bit in range(line_bytes.bit_length() - 1)]
    masks = null_space([*np.ravel(congruent).tolist(), *within_line], width)
    if 1 << len(masks) != sets:
        raise InconclusiveError(f"no XOR of offset bits sorts the lines into {sets} sets")
    return masks


def predict_overflows(groups: NDArray[np.int64], masks: list[int], ways: int) -> NDArray[np.bool_]:
    return np.array([np.bincount(row).max() > ways for row in xor_bits(groups, masks)])


def usual_sets(hits: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of sets that ran the same sequences, marks the largest group with identical outcomes."""
    _, group, sizes = np.unique(hits.reshape(len(hits), -1), axis=0, return_inverse=True, return_counts=True)
    return np.asarray(group.ravel() == sizes.argmax())
