"""Infers a cache's ways, and its line, sector and fill sizes, from hits and misses."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.measure.errors import InconclusiveError

Cycles = NDArray[np.uint16]

_MIN_MISS_RATIO = 1.25
"""A miss takes at least this many times as long as the median hit. Real cards give about 2."""
_MAX_HIT_SPREADS = 3
"""On a noisy card, a load within this many interquartile ranges of the median hit is a hit too."""
_MIN_MISS_SHARE = 0.25
"""The share of cold loads that must miss. Under some policies a flood leaves many lines resident."""
_MIN_MAJORITY = 0.75
"""The share of repeats that must agree. Random replacement spares a line now and then."""


def miss_threshold(cold: Cycles, warm: Cycles) -> int:
    """Returns the cycles halfway between a hit and a fast miss. Some `cold` loads may have hit."""
    low, hit, high = np.quantile(warm, [0.25, 0.5, 0.75]).tolist()
    misses = cold[cold > max(_MIN_MISS_RATIO * hit, hit + _MAX_HIT_SPREADS * (high - low))]
    if len(misses) < _MIN_MISS_SHARE * len(cold):
        raise InconclusiveError("lines evicted from the slice load no slower than resident ones")
    return round((float(hit) + float(np.quantile(misses, 0.25))) / 2)


def majority(outcomes: NDArray[np.bool_], question: str) -> NDArray[np.bool_]:
    """Returns the outcome of most repeats along the last axis, and raises if they disagree."""
    share = outcomes.mean(axis=-1)
    if ((share < _MIN_MAJORITY) & (share > 1 - _MIN_MAJORITY)).any():
        raise InconclusiveError(f"repeats disagree on {question}")
    return np.asarray(share >= _MIN_MAJORITY)


def ways(evicted: NDArray[np.bool_]) -> int:
    """Returns the ways, given whether 0, 1, 2... congruent lines evict another in each repeat."""
    evicts = majority(evicted, "how many lines evict another")
    fewest = int(evicts.argmax())
    if not fewest or not evicts[fewest:].all():
        raise InconclusiveError("eviction does not begin at one number of congruent lines")
    return fewest


def leading_block(belongs: NDArray[np.bool_], what: str) -> int:
    """Returns an aligned block's size, given whether the sectors 32, 64, 128... B away belong to it."""
    if belongs.all():
        raise InconclusiveError(f"{what} is larger than the {SECTOR << len(belongs) - 1} bytes tried")
    size = int(belongs.argmin())
    if belongs[size:].any():
        raise InconclusiveError(f"{what} is not one aligned block")
    return SECTOR << size


def sector_bytes(valid: NDArray[np.bool_]) -> int:
    """Returns the least that a write makes readable.

    `valid` has a row for each size written. Its columns are the line's start, then 32, 64, 128... bytes on.
    """
    if not valid[:, 0].any():
        raise InconclusiveError("no write makes a part of a line readable without a fill")
    return leading_block(valid[valid[:, 0].argmax(), 1:], "a sector")
