"""From hits and misses to a cache's ways and the sizes of its lines, sectors and fills."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.measure.errors import InconclusiveError

Cycles = NDArray[np.uint16]

_SLOWEST_HIT = 1.25
"""Of the usual hit."""
_FEWEST_MISSES = 0.25
_CLEAR = 0.75
"""The share of repeats that must agree."""


def miss_threshold(cold: Cycles, warm: Cycles) -> int:
    """Halfway from a hit to a fast miss. Some of the `cold` loads may have hit."""
    hit = float(np.median(warm))
    misses = cold[cold > _SLOWEST_HIT * hit]
    if len(misses) < _FEWEST_MISSES * len(cold):
        raise InconclusiveError("lines pushed out of the slice load no slower than lines in it")
    return round((hit + float(np.quantile(misses, 0.25))) / 2)


def mostly(outcomes: NDArray[np.bool_], question: str) -> NDArray[np.bool_]:
    """The verdict of the repeats along the last axis."""
    share = outcomes.mean(axis=-1)
    if ((share < _CLEAR) & (share > 1 - _CLEAR)).any():
        raise InconclusiveError(f"repeats disagree on {question}")
    return np.asarray(share >= _CLEAR)


def ways(evicted: NDArray[np.bool_]) -> int:
    """From whether a line is evicted by 0, 1, 2... congruent ones: crowd × repeat."""
    evicts = mostly(evicted, "how many lines evict another")
    fewest = int(evicts.argmax())
    if not fewest or not evicts[fewest:].all():
        raise InconclusiveError("eviction does not set in at one number of congruent lines")
    return fewest


def leading_block(belongs: NDArray[np.bool_], what: str) -> int:
    """Bytes of the aligned block, from whether the sectors 32, 64, 128... bytes away belong to it."""
    if belongs.all():
        raise InconclusiveError(f"{what} is larger than the {SECTOR << len(belongs) - 1} bytes tried")
    size = int(belongs.argmin())
    if belongs[size:].any():
        raise InconclusiveError(f"{what} is not one aligned block")
    return SECTOR << size


def sector_bytes(valid: NDArray[np.bool_]) -> int:
    """The least that a write makes readable: bytes written × (the start, then 32, 64, 128... bytes on)."""
    if not valid[:, 0].any():
        raise InconclusiveError("no write makes a part of a line readable without a fill")
    return leading_block(valid[valid[:, 0].argmax(), 1:], "a sector")
