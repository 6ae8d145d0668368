"""How many lines each slice or set of a cache gets, and whether they collide or overflow."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from gematlas.atlas_data.analysis.layout.tensor import Numbers

_FALSE_ALARM_RATE = 1e-4
"""How often lines that are placed at random may be taken for a collision."""
_MAX_EVEN_IMBALANCE = 1.1
"""An imbalance up to this is no collision, even if it is unlikely by chance."""
_MAX_EVEN_OVERFLOW = 0.01
"""Nor is the overflow of this share of the lines."""
_DEVIATIONS = 4
_USUAL_BY_CHANCE = 0.05
"""An imbalance is no worse than random if at least this share of random placements reach it."""


class Verdict(StrEnum):
    """From the best to the worst. The first four mean that every line has a place."""

    EVEN = "even"
    FITS = "uneven, but fits the ways"
    RANDOM = "no worse than random"
    UNEVEN = "uneven"
    OVERFLOWS = "some sets overflow"
    TOO_LARGE = "larger than the cache"
    COLLIDES = "collides"


@dataclass(frozen=True, eq=False)
class Load:
    counts: Numbers
    """The lines in each slice, or in each set of each slice. Copies count too."""
    ways: int | None = None
    """None for slices, which divide the bandwidth and not the capacity."""
    group_size: float = 1
    """How many lines stay together in any layout, because the hash ignores the bits in which they differ."""
    replicas: int = 1
    """How many times the cache holds each line."""
    data_lines: int | None = None
    """The lines that the cache has data storage for, if that is fewer than it has tags for."""

    @cached_property
    def lines(self) -> int:
        return int(self.counts.sum())

    @property
    def used(self) -> int:
        return int(np.count_nonzero(self.counts))

    @cached_property
    def busiest(self) -> int:
        return int(self.counts.max())

    @property
    def even(self) -> int:
        """What the busiest would hold if the lines were spread evenly."""
        return -(-self.lines // self.counts.size)

    @property
    def imbalance(self) -> float:
        return self.busiest / self.even

    @property
    def capacity(self) -> int | None:
        """How many lines the cache holds. It is None for slices."""
        if self.ways is None:
            return None
        tags = self.ways * self.counts.size
        return min(tags, self.data_lines or tags)

    @property
    def too_large(self) -> bool:
        return self.capacity is not None and self.lines > self.capacity

    @cached_property
    def conflicts(self) -> int:
        """The lines that find no way in their set, although another set has a free one."""
        if self.ways is None:
            return 0
        overflow = int(np.maximum(self.counts - self.ways, 0).sum())
        return overflow - max(self.lines - self.ways * self.counts.size, 0)

    @cached_property
    def verdict(self) -> Verdict:
        even = self.imbalance <= _MAX_EVEN_IMBALANCE and self.conflicts <= _MAX_EVEN_OVERFLOW * self.lines
        fits = self.ways is not None and self.busiest <= self.ways
        if not (even or fits) and self._collides():
            return Verdict.COLLIDES
        if self.too_large:
            return Verdict.TOO_LARGE
        if self.conflicts:
            return Verdict.OVERFLOWS
        if even or fits:
            return Verdict.EVEN if even else Verdict.FITS
        return Verdict.RANDOM if self._chance_of_busiest >= _USUAL_BY_CHANCE else Verdict.UNEVEN

    @property
    def random_imbalance(self) -> float:
        """The median imbalance if each group of lines went to a random slice or set."""
        groups = bisect_left(range(self._trials), True, key=lambda held: self._chance_of(held + 1) < 0.5)
        return groups * self.group_size / self.even

    @property
    def _trials(self) -> int:
        """A copy follows its home line, so only one replica of each is an independent trial."""
        return round(self.lines / self.replicas / self.group_size)

    @property
    def _chance_of_busiest(self) -> float:
        return self._chance_of(min(math.ceil(self.busiest / self.group_size), self._trials))

    def _chance_of(self, groups: int) -> float:
        """Returns how often a random placement puts at least this many groups in some slice or set."""
        bins = self.counts.size / self.replicas
        return float(1 - (1 - bdtrc(groups - 1, self._trials, 1 / bins)) ** bins)

    def _collides(self) -> bool:
        if self._chance_of_busiest < _FALSE_ALARM_RATE:
            return True
        if self.ways is None:
            return False
        bins, lines, trials = self.counts.size / self.replicas, self.lines / self.replicas, self._trials
        # If half of the sets are twice as full, the busiest need not stand out, but the overflow does.
        beyond = np.arange(self.ways, min(max(4 * self.even, 4 * self.ways), trials))
        tails = bdtrc(beyond, trials, 1 / bins)
        expected = bins * tails.sum() - max(lines - self.ways * bins, 0)
        deviation = math.sqrt(min(bins * (tails * (2 * (beyond - self.ways) + 1)).sum(), lines))
        return bool(self.conflicts / self.replicas > expected + _DEVIATIONS * (deviation + 1))
