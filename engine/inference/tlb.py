"""TLB levels from what translation adds to a load, against the pages that a lap goes round."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SMALLEST_STEP = 4.0
"""Cycles."""
_RISING = 0.1
"""The share of a step at which the curve has left its level."""
_SETTLED = 2
"""So many times past a knee, nearly every access misses that level."""
_FULL_COST = 0.75


class Level(NamedTuple):
    entries: int
    entry_bytes: int
    miss_cycles: float


def levels(strides: NDArray[Any], counts: NDArray[Any], excess: NDArray[Any]) -> list[Level]:
    """`excess` is stride × count, and NaN where a lap would leave the range.

    At a stride of an entry or more, every page takes an entry and the knee is at the number of entries. At a
    smaller one, neighbours share an entry, and the step shrinks in proportion.
    """
    found: list[Level] = []
    floor, start = 0.0, 0
    widest = excess[-1]
    while True:
        # One stray point is no step: the curve has to stay up.
        lowest_ahead = np.fmin.accumulate(widest[::-1])[::-1]
        above = np.flatnonzero((counts > start) & (lowest_ahead > floor + max(_SMALLEST_STEP, 0.2 * floor)))
        if not len(above):
            return found
        settled = widest[
            (counts >= _SETTLED * counts[above[0]] * 0.9) & (counts <= 2 * _SETTLED * counts[above[0]])
        ]
        if not np.isfinite(settled).any():
            return found
        step = float(np.nanmedian(settled)) - floor
        entries = int(counts[np.argmax(lowest_ahead > floor + _RISING * step) - 1])
        # Laps just past the knee overflow this level only at strides of an entry or more.
        past = (counts > 1.4 * entries) & (counts < 1.9 * entries)
        overflows = np.nanmean(excess[:, past], axis=1) > floor + _FULL_COST * (
            np.nanmean(widest[past]) - floor
        )
        found.append(Level(entries, int(strides[np.argmax(overflows)]), step))
        floor, start = floor + step, _SETTLED * int(counts[above[0]])
