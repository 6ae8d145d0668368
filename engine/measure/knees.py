"""Where a curve against footprint leaves one level for the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLAT = 0.08
"""How far, in natural logarithms, a level may wander."""
_STEP = 0.2
"""How far apart two levels must be."""
_SHORTEST = 3


def plateaus(curve: NDArray[Any]) -> list[slice]:
    """The stretches in which the curve holds a level, each clearly apart from the one before."""
    height = np.log(curve)
    found: list[slice] = []
    start = 0
    while start < len(height):
        stop = start + 1
        while stop < len(height) and abs(height[stop] - np.median(height[start:stop])) < _FLAT:
            stop += 1
        if stop - start < _SHORTEST:
            start += 1
            continue
        gaps = [abs(np.median(height[start:stop]) - np.median(height[level])) for level in found]
        if len(gaps) > 1 and gaps[-2] < _FLAT:
            # The curve is back where it was, so what came between was a dip and no level.
            del found[-1], gaps[-1]
        if gaps and gaps[-1] < _STEP:
            # The same level again: a stray point came between, or it drifts.
            if gaps[-1] < _FLAT:
                found[-1] = slice(found[-1].start, stop)
        else:
            found.append(slice(start, stop))
        start = stop
    return found


def halfway(curve: NDArray[Any], level: slice, following: slice) -> int:
    """The last point before the following level that is still nearer to this one."""
    own, other = (np.abs(curve[: following.start] - np.median(curve[at])) for at in (level, following))
    return int(np.flatnonzero(own < other)[-1])
