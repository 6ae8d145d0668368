"""Finds TLB levels in curves of translation time against the number of pages in a pass.

At a stride of an entry or more, every page takes an entry, and the curve steps up by the miss penalty once
the pages outnumber the entries. At half that stride two pages share an entry, so the step is half as high and
comes twice as late. Each level that is found is subtracted from all curves before the next is sought.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.samples import robust_sigma

_MIN_STEP_CYCLES = 4.0
"""The same line's latency moves by a cycle or two from one program to the next."""
_MIN_STEP_SIGMAS = 5
"""On a noisy card, a step must also be this many times the noise from one point to the next."""
_MAX_RESIDUAL_SHARE = 0.1
"""Subtracting a level can leave this share of its penalty behind, which must not count as another step."""
_PLATEAU = (1.2, 1.7)
"""Between these multiples of a knee the step is complete, and no other has begun."""
_MIN_FULL_HEIGHT = 0.75
"""This lies halfway between a full step and the half step of a stride at which two pages share an entry."""


class Level(NamedTuple):
    entries: int
    miss_cycles: float
    entry_bytes: int
    bounded: bool
    """Whether a smaller stride showed the smaller step. If not, the entries could be more and smaller."""
    reach: int | None
    """It is known if the entry size is, or if two strides step at the same range."""


class _Step(NamedTuple):
    knee: int
    height: float


def _first_step(counts: NDArray[Any], curve: NDArray[Any], min_height: float) -> _Step | None:
    counts, curve = counts[np.isfinite(curve)], curve[np.isfinite(curve)]
    # An outlier is not a step, so the curve has to stay up.
    stays_up = np.minimum.accumulate(curve[::-1])[::-1] > min_height
    if not stays_up.any() or stays_up[0]:
        return None
    knee = int(counts[stays_up.argmax() - 1])
    plateau = curve[(counts >= _PLATEAU[0] * knee) & (counts <= _PLATEAU[1] * knee)]
    return _Step(knee, float(np.median(plateau))) if len(plateau) else None


def levels(strides: NDArray[Any], counts: NDArray[Any], excess: NDArray[Any]) -> list[Level]:
    """Returns the levels, nearest first. `excess` is stride × count, with both rising."""
    found: list[Level] = []
    residual = excess.astype(np.float64)
    floor = max(_MIN_STEP_CYCLES, _MIN_STEP_SIGMAS * robust_sigma(np.diff(excess[-1])))
    while widest := _first_step(counts, residual[-1], floor):
        step, stride, bounded = widest, strides[-1], True
        for narrower, curve in zip(strides[-2::-1], residual[-2::-1], strict=True):
            seen = _first_step(counts, curve, widest.height / 4)
            if seen is None or seen.height < _MIN_FULL_HEIGHT * widest.height:
                bounded = seen is not None
                break
            step, stride = seen, narrower
        reach = step.knee * int(stride)
        twice = stride < strides[-1] and reach == widest.knee * strides[-1]
        found.append(Level(step.knee, step.height, int(stride), bounded, reach if bounded or twice else None))
        floor += _MAX_RESIDUAL_SHARE * step.height
        sharing = np.maximum(stride / strides, 1)[:, None]
        residual -= step.height / sharing * (counts > step.knee * sharing)
        residual[(counts > step.knee * sharing) & (counts < _PLATEAU[0] * step.knee * sharing)] = np.nan
        residual[:, counts <= step.knee] = 0
    return found
