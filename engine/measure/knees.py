"""Finds the plateaus of a curve against footprint. The last point of a plateau is its knee."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_RIPPLE = 0.08
"""A plateau stays within this of its median, in natural logarithms. Real cards ripple by up to 5%."""
_MIN_STEP = 0.2
"""Two plateaus lie at least this far apart, which is over twice the ripple."""
_MIN_POINTS = 3
"""One or two points can lie level by chance on the way from one plateau to the next."""


def plateaus(curve: NDArray[Any]) -> list[slice]:
    """Returns the stretches in which the curve is level, each clearly apart from the one before."""
    height = np.log(curve)
    found: list[slice] = []
    start = 0
    while start < len(height):
        stop = start + 1
        while stop < len(height) and abs(height[stop] - np.median(height[start:stop])) < _MAX_RIPPLE:
            stop += 1
        if stop - start < _MIN_POINTS:
            start += 1
            continue
        gaps = [abs(np.median(height[start:stop]) - np.median(height[level])) for level in found]
        if len(gaps) > 1 and gaps[-2] < _MAX_RIPPLE:
            # The curve is back where it was, so what came between was only a dip.
            del found[-1], gaps[-1]
        if gaps and gaps[-1] < _MIN_STEP:
            # This is the same plateau, after an outlier or a drift.
            if gaps[-1] < _MAX_RIPPLE:
                found[-1] = slice(found[-1].start, stop)
        else:
            found.append(slice(start, stop))
        start = stop
    return found


def halfway(curve: NDArray[Any], level: slice, following: slice) -> int:
    """Returns the last point before the following plateau that is still nearer to this one."""
    own, other = (np.abs(curve[: following.start] - np.median(curve[at])) for at in (level, following))
    return int(np.flatnonzero(own < other)[-1])
