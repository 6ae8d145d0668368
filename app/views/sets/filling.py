"""How evenly consecutive lines fill a cache's sets, beside random placement."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]

RANDOM_DRAWS = 21
_ROUNDS_WITHOUT_WAYS = 16
_PAST_CAPACITY = 1.25
"""The curve goes on to this multiple of the capacity."""


@dataclass(frozen=True)
class Filling:
    """Element i of each array holds after i + 1 lines."""

    fullest: Counts
    emptiest: Counts
    random_fullest: Counts
    """The median of several draws in which each line goes to a random set."""

    @staticmethod
    def of(bins: Counts, bin_count: int, ways: int | None) -> "Filling":
        """`bins` gives each line's set in address order. Lines whose set is unknown are left out."""
        length = int(bin_count * (ways or _ROUNDS_WITHOUT_WAYS) * _PAST_CAPACITY)
        bins = bins[bins >= 0][:length]
        ranks = _ranks(bins)
        # The emptiest set holds k lines once every set has received its k-th line.
        levels = [np.flatnonzero(ranks == rank) for rank in range(1, len(bins) // bin_count + 1)]
        completed = [lines[-1] for lines in levels if len(lines) == bin_count]
        emptiest = np.searchsorted(completed, np.arange(len(bins)), side="right")
        return Filling(np.maximum.accumulate(ranks), emptiest, _random_fullest(bin_count, len(bins)))


def lines_that_fit(fullest: Counts, ways: int) -> int | None:
    """Returns how many lines fit before a set overflows, or None if none ever does."""
    count = int(np.searchsorted(fullest, ways, side="right"))
    return count if count < len(fullest) else None


def _ranks(bins: Counts) -> Counts:
    """Returns, for each line, how many lines its set holds once it has arrived."""
    order = np.argsort(bins, kind="stable")
    ranks = np.empty(len(bins), np.int64)
    ranks[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order]) + 1
    return ranks


@lru_cache(maxsize=8)
def _random_fullest(bin_count: int, length: int) -> Counts:
    draws = np.random.default_rng(0).integers(0, bin_count, (RANDOM_DRAWS, length))
    return np.asarray(np.median([np.maximum.accumulate(_ranks(draw)) for draw in draws], axis=0), np.int64)
