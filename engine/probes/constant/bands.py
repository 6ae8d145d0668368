"""Reads sets and ways off the constants that instructions evict.

Instructions a stride apart overflow a few neighbouring sets, since lines are fetched ahead. So they evict a
band of constants, which repeats along the bank.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policy_steps import Ints
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.constant.constant_geometry import overflows


class Band(NamedTuple):
    """In lines of the bank."""

    period: int
    first: int
    width: int


def _evicted(cycles: NDArray[Any], threshold: float, period: int) -> NDArray[np.bool_]:
    """Lap × line of the bank, folded: the places in a period at which a line missed in most laps."""
    return np.asarray(((cycles > threshold).mean(axis=0) > 0.5).reshape(-1, period).any(axis=0))


def widest_period(cycles: NDArray[Any], threshold: float, strides: Ints) -> Band:
    """Past one way's worth of lines, a longer stride brings no longer period, but several bands in each."""
    for laps, stride in reversed(list(zip(cycles, strides.tolist(), strict=True))):
        evicted = _evicted(laps, threshold, max(stride, 1))
        starts = np.flatnonzero(evicted & ~np.roll(evicted, 1))
        if len(starts) == 1:
            return Band(stride, int(starts[0]), int(evicted.sum()))
    raise InconclusiveError("at no stride do instructions evict one band of constants")


def follows(band: Band, cycles: NDArray[Any], threshold: float, step: int) -> NDArray[np.bool_]:
    """Shift × set: whether it is as predicted, when the instructions move by 1, 2, 3… steps of lines."""
    firsts = band.first + step * np.arange(1, len(cycles) + 1)
    predicted = (np.arange(band.period) - firsts[:, None]) % band.period < band.width
    return np.asarray(predicted == [_evicted(laps, threshold, band.period) for laps in cycles])


def padded(groups: Sequence[Ints]) -> NDArray[np.int16]:
    table = np.full((len(groups), max(map(len, groups))), -1, np.int16)
    for row, group in zip(table, groups, strict=True):
        row[: len(group)] = group
    return table


def ways(groups: NDArray[Any], laps: NDArray[Any], threshold: float) -> int:
    sizes, overflowed = (groups >= 0).sum(axis=1), overflows(laps, threshold)
    if not overflowed.any():
        raise InconclusiveError(f"all {sizes.max()} lines that there are for one set stay cached")
    most = int(sizes[overflowed].min()) - 1
    if most == 0 or not np.array_equal(overflowed, sizes > most):
        raise InconclusiveError("whether lines of one set stay cached depends on more than their number")
    return most
