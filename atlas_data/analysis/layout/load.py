"""How many lines each slice or set of a cache gets, and whether that is a collision."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from gematlas.atlas_data.analysis.layout.tensor import Numbers

_CHANCE = 1e-4
"""How seldom lines thrown at random may pass for a collision."""
_HARMLESS = 1.1
"""An imbalance up to this is no collision, however unlikely by chance."""
_DEVIATIONS = 4


class Verdict(StrEnum):
    EVEN = "even"
    FITS = "uneven, but fits the ways"
    RANDOM = "no worse than random"
    COLLIDES = "collides"


@dataclass(frozen=True, eq=False)
class Load:
    counts: Numbers
    """Lines in each slice, or in each set of each slice."""
    ways: int | None = None
    """None for slices, which share out bandwidth rather than room."""
    clump: float = 1
    """Lines that go together under any layout, because the hash ignores the bits that tell them apart."""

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
        """What the busiest would hold if the lines were dealt out in turn."""
        return -(-self.lines // self.counts.size)

    @property
    def imbalance(self) -> float:
        return self.busiest / self.even

    @cached_property
    def conflicts(self) -> int:
        """Lines that find no way, beyond those for which the whole cache has no room."""
        if self.ways is None:
            return 0
        overflow = int(np.maximum(self.counts - self.ways, 0).sum())
        return overflow - max(self.lines - self.ways * self.counts.size, 0)

    @cached_property
    def verdict(self) -> Verdict:
        if self.imbalance <= _HARMLESS and self.conflicts <= (_HARMLESS - 1) * self.lines / 10:
            return Verdict.EVEN
        if self.ways is not None and self.busiest <= self.ways:
            return Verdict.FITS
        return Verdict.COLLIDES if self._worse_than_random() else Verdict.RANDOM

    def _worse_than_random(self) -> bool:
        bins, throws = self.counts.size, round(self.lines / self.clump)
        as_busy = bdtrc(min(math.ceil(self.busiest / self.clump), throws) - 1, throws, 1 / bins)
        if bins * as_busy < _CHANCE:
            return True
        if self.ways is None:
            return False
        # Half of the sets twice as full need not make the busiest stand out, but they overflow.
        beyond = np.arange(self.ways, min(max(4 * self.even, 4 * self.ways), throws))
        tails = bdtrc(beyond, throws, 1 / bins)
        expected = bins * tails.sum() - max(self.lines - self.ways * bins, 0)
        spread = math.sqrt(min(bins * (tails * (2 * (beyond - self.ways) + 1)).sum(), self.lines))
        return bool(self.conflicts > expected + _DEVIATIONS * (spread + 1))
