"""Physical addresses, as far as the slice hash gives them away."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import PAGE

Numbers = NDArray[np.int64]

_SHORTEST_RUN = 8
_RISK = 0.01
"""The chance allowed that a run outside the known frames looks like one inside."""


def physical_addresses(page_frames: Numbers, offsets: Numbers) -> Numbers:
    """Of byte offsets in an allocation whose pages have these frames; -1 outside it, or for a frame of -1."""
    starts = np.concatenate([[-1], np.maximum(page_frames << PAGE_BITS, -1), [-1]])
    return np.asarray(starts.take((offsets >> PAGE_BITS) + 1, mode="clip") | offsets & PAGE - 1)


@dataclass(frozen=True, eq=False)
class Frames:
    """What a page's physical number, its *frame*, does to the slice hash. It holds for the card.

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
    """Whether the card has no others."""

    def pages(self, frames: Numbers) -> PageMap:
        """The page map of these frames."""
        keys = np.full(frames.shape, self.key, np.int64)
        for bit, key in enumerate(self.bit_keys.tolist()):
            keys ^= (frames >> bit & 1) * key
        return PageMap(self.hash, keys, (self.phase + frames * (PAGE // self.hash.window)) % self.hash.period)

    def extended(self, mask: int) -> tuple[int, int]:
        """One of the hash's masks over all physical address bits, and whether its XOR is inverted."""
        above = sum(bit << place for place, bit in enumerate(xor_bits(self.bit_keys, [mask]).tolist()))
        return mask % PAGE | above << PAGE_BITS, int(xor_bits(self.key, [mask]))

    def identify(self, pages: PageMap) -> Numbers:
        """The frame of each page; -1 unless it lies in a contiguous run that fits only one place."""
        seen, frames = self._marks(pages), np.full(len(pages.keys), -1, np.int64)
        start = 0
        while start < len(seen):
            stop = start + max(self._follow(seen[start:])[1], 1)
            # A page next to a break may fit the run by chance.
            first, last = start + (start > 0), stop - (stop < len(seen))
            if last - first >= _SHORTEST_RUN:
                places, _ = self._follow(seen[first:last])
                run = self.known.start + places[0] + np.arange(last - first)
                if len(places) == 1 and self._risk(run) <= _RISK:
                    frames[first:last] = run
            start = stop
        return np.where(seen >= 0, frames, -1)

    def _follow(self, seen: Numbers) -> tuple[Numbers, int]:
        """The places in `known` at which the longest start of these pages fits, and its length."""
        if seen[0] < 0:
            return seen[:0], 0
        places = np.flatnonzero(self._expected == seen[0])
        for length, mark in enumerate(seen):
            inside = places[places + length < len(self._expected)]
            fitting = inside if mark < 0 else inside[self._expected[inside + length] == mark]
            if not len(fitting):
                return places, length
            places = fitting
        return places, len(seen)

    def _marks(self, pages: PageMap) -> Numbers:
        marks = xor_bits(pages.keys, self.hash.masks) * self.hash.period + pages.phases
        return np.where(pages.keys >= 0, marks, -1)

    @cached_property
    def _expected(self) -> Numbers:
        return self._marks(self.pages(np.arange(self.known.start, self.known.stop)))

    def _risk(self, run: Numbers) -> float:
        """A stranger passes for any known run with its carries whose key and phase happen to match."""
        if self.whole_memory:
            return 0.0
        alike = len(self.known) / (1 << int(run[0] ^ run[-1]).bit_length())
        return alike / (len(self.hash.distinct_keys()) * self.hash.period)

    def to_maps(self) -> dict[str, Array]:
        facts = [self.key, self.phase, self.known.start, self.known.stop, self.whole_memory]
        return {
            "frame_keys": Array(
                self.bit_keys, ("bit",), "mask", "What each bit of a frame XORs into its key"
            ),
            "frames": Array(
                np.array(facts, np.int64),
                ("quantity",),
                "",
                "Key and phase of frame 0; start and stop of the known frames; 1 if there are no others",
            ),
        }

    @staticmethod
    def from_maps(hash: SliceHash, maps: Mapping[str, Array]) -> "Frames":
        key, phase, start, stop, whole_memory = maps["frames"].data.tolist()
        return Frames(hash, maps["frame_keys"].data, key, phase, range(start, stop), bool(whole_memory))
