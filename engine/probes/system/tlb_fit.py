"""TLB levels from what translation adds to a load, against the pages that a lap goes round.

At a stride of an entry or more, every page takes an entry, and the curve steps up by the miss cost once the
pages outnumber the entries. At half that stride two pages share an entry, so the step is half as high and
comes twice as late. Each level found is taken out of all curves before the next is sought.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SMALLEST_STEP = 4.0
"""Cycles."""
_SETTLED = (1.2, 1.7)
"""Between these multiples of a knee the step is complete, and no other has begun."""
_FULL_COST = 0.75


class Level(NamedTuple):
    entries: int
    miss_cycles: float
    entry_bytes: int
    bounded: bool
    """Whether a smaller stride showed the smaller step. If not, the entries could be more and smaller."""
    reach: int | None
    """Known if the entry is, or if two strides step at the same range."""


class _Step(NamedTuple):
    knee: int
    height: float


def _first_step(counts: NDArray[Any], curve: NDArray[Any], smallest: float) -> _Step | None:
    counts, curve = counts[np.isfinite(curve)], curve[np.isfinite(curve)]
    # One stray point is no step: the curve has to stay up.
    stays_up = np.minimum.accumulate(curve[::-1])[::-1] > smallest
    if not stays_up.any() or stays_up[0]:
        return None
    knee = int(counts[stays_up.argmax() - 1])
    settled = curve[(counts >= _SETTLED[0] * knee) & (counts <= _SETTLED[1] * knee)]
    return _Step(knee, float(np.median(settled))) if len(settled) else None


def levels(strides: NDArray[Any], counts: NDArray[Any], excess: NDArray[Any]) -> list[Level]:
    """`excess` is stride × count, with both rising."""
    found: list[Level] = []
    left = excess.astype(np.float64)
    while widest := _first_step(counts, left[-1], _SMALLEST_STEP + 0.1 * sum(f.miss_cycles for f in found)):
        step, stride, bounded = widest, strides[-1], True
        for narrower, curve in zip(strides[-2::-1], left[-2::-1], strict=True):
            seen = _first_step(counts, curve, widest.height / 4)
            if seen is None or seen.height < _FULL_COST * widest.height:
                bounded = seen is not None
                break
            step, stride = seen, narrower
        reach = step.knee * int(stride)
        twice = stride < strides[-1] and reach == widest.knee * strides[-1]
        found.append(Level(step.knee, step.height, int(stride), bounded, reach if bounded or twice else None))
        sharing = np.maximum(stride / strides, 1)[:, None]
        left -= step.height / sharing * (counts > step.knee * sharing)
        left[(counts > step.knee * sharing) & (counts < _SETTLED[0] * step.knee * sharing)] = np.nan
        left[:, counts <= step.knee] = 0
    return found
