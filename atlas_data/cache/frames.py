"""Recovers the physical page numbers of an allocation from their effect on the slice hash."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.cache.xors import parity, xor_bits
from gematlas.atlas_data.util.units import PAGE

Numbers = NDArray[np.int64]

_MIN_RUN_PAGES = 8
"""A shorter run of contiguous pages could fit one place by chance."""
_MAX_FALSE_MATCH_RISK = 0.01
"""The accepted probability that a run outside the known frames is mistaken for one inside."""


def physical_addresses(page_frames: Numbers, offsets: Numbers) -> Numbers:
    """Translates offsets in an allocation whose pages have these frames. An unknown address is -1."""
    starts = np.concatenate([[-1], np.maximum(page_frames << PAGE_BITS, -1), [-1]])
    return np.asarray(starts.take((offsets >> PAGE_BITS) + 1, mode="clip") | offsets & PAGE - 1)


@dataclass(frozen=True, eq=False)
class Frames:
    """The effect of a page's physical number, its frame, on the slice hash. It holds for the whole card.

    One page's key and phase fit many frames, but those of a contiguous run of pages soon fit only one start.
    """

    hash: SliceHash
    bit_keys: Numbers
    """What each bit of the frame XORs into the page's key."""
    key: int
    """The key of frame 0."""
    phase: int
    known: range
    """The frames for which this was established."""
    whole_memory: bool
    """Whether the known frames cover all of the card's memory."""

    def pages(self, frames: Numbers) -> PageMap:
        """Returns the keys and phases of pages with these frames."""
        keys = np.full(frames.shape, self.key, np.int64)
        for bit, key in enumerate(self.bit_keys.tolist()):
            keys ^= (frames >> bit & 1) * key
        return PageMap(self.hash, keys, (self.phase + frames * (PAGE // self.hash.window)) % self.hash.period)

    def extended(self, mask: int) -> tuple[int, int]:
        """Extends a mask of the hash to all physical address bits, and says whether its XOR is inverted."""
        above = sum(bit << place for place, bit in enumerate(parity(self.bit_keys, mask).tolist()))
        return mask % PAGE | above << PAGE_BITS, int(parity(self.key, mask))

    def identify(self, pages: PageMap) -> Numbers:
        """Returns each page's frame, or -1 unless it lies in a contiguous run that fits only one place."""
        seen, frames = self._signatures(pages), np.full(len(pages.keys), -1, np.int64)
        start = 0
        while start < len(seen):
            stop = start + max(self._longest_match(seen[start:])[1], 1)
            # A page next to a break may fit the run by chance.
            first, last = start + (start > 0), stop - (stop < len(seen))
            if last - first >= _MIN_RUN_PAGES:
                places, _ = self._longest_match(seen[first:last])
                run = self.known.start + places[0] + np.arange(last - first)
                if len(places) == 1 and self._false_match_risk(run) <= _MAX_FALSE_MATCH_RISK:
                    frames[first:last] = run
            start = stop
        return np.where(seen >= 0, frames, -1)

    def _longest_match(self, seen: Numbers) -> tuple[Numbers, int]:
        """Returns the places in `known` where the longest prefix of these pages fits, and its length."""
        if seen[0] < 0:
            return seen[:0], 0
        places = np.flatnonzero(self._expected == seen[0])
        for length, signature in enumerate(seen):
            inside = places[places + length < len(self._expected)]
            fitting = inside if signature < 0 else inside[self._expected[inside + length] == signature]
            if not len(fitting):
                return places, length
            places = fitting
        return places, len(seen)

    def _signatures(self, pages: PageMap) -> Numbers:
        """Combines each page's key and phase into one number."""
        signatures = xor_bits(pages.keys, self.hash.masks) * self.hash.period + pages.phases
        return np.where(pages.keys >= 0, signatures, -1)

    @cached_property
    def _expected(self) -> Numbers:
        return self._signatures(self.pages(np.arange(self.known.start, self.known.stop)))

    def _false_match_risk(self, run: Numbers) -> float:
        """Estimates the probability that a run of unknown frames looks like this one.

        That happens if a known run has the same pattern of carries and, by chance, the same key and phase.
        """
        if self.whole_memory:
            return 0.0
        alike = len(self.known) / (1 << int(run[0] ^ run[-1]).bit_length())
        return alike / (len(self.hash.distinct_keys()) * self.hash.period)
