"""Finds sets and ways from the constants that instructions evict.

Instructions a stride apart overflow a few neighbouring sets, since lines are fetched ahead. So they evict a
band of constants, which repeats along the bank.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.constant.geometry import overflows


class Band(NamedTuple):
    """All fields count lines of the bank."""

    period: int
    first: int
    width: int


def _evicted(cycles: NDArray[Any], threshold: float, period: int) -> NDArray[np.bool_]:
    """Returns the places in a period at which a line of the bank missed in most passes."""
    return np.asarray(((cycles > threshold).mean(axis=0) > 0.5).reshape(-1, period).any(axis=0))


def widest_period(cycles: NDArray[Any], threshold: float, strides: NDArray[np.int64]) -> Band:
    """Returns the band at the longest stride that has only one. That stride is the size of a way."""
    for passes, stride in reversed(list(zip(cycles, strides.tolist(), strict=True))):
        evicted = _evicted(passes, threshold, max(stride, 1))
        starts = np.flatnonzero(evicted & ~np.roll(evicted, 1))
        if len(starts) == 1:
            return Band(stride, int(starts[0]), int(evicted.sum()))
    raise InconclusiveError("at no stride do instructions evict one band of constants")


def follows(band: Band, cycles: NDArray[Any], threshold: float, step: int) -> NDArray[np.bool_]:
    """Tells, as shift × set, whether the band follows instructions that move by 1, 2, 3… steps."""
    firsts = band.first + step * np.arange(1, len(cycles) + 1)
    predicted = (np.arange(band.period) - firsts[:, None]) % band.period < band.width
    return np.asarray(predicted == [_evicted(passes, threshold, band.period) for passes in cycles])


def padded(groups: Sequence[NDArray[np.int64]]) -> NDArray[np.int16]:
    table = np.full((len(groups), max(map(len, groups))), -1, np.int16)
    for row, group in zip(table, groups, strict=True):
        row[: len(group)] = group
    return table


def ways(groups: NDArray[Any], passes: NDArray[Any], threshold: float) -> int:
    sizes, overflowed = (groups >= 0).sum(axis=1), overflows(passes, threshold)
    if not overflowed.any():
        raise InconclusiveError(f"all {sizes.max()} lines that there are for one set stay cached")
    most = int(sizes[overflowed].min()) - 1
    if most == 0 or not np.array_equal(overflowed, sizes > most):
        raise InconclusiveError("whether lines of one set stay cached depends on more than their number")
    return most
