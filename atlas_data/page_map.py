"""The slice hash applied to one allocation, whose pages may lie anywhere in physical memory."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.slice_hash import SliceHash
from gematlas.atlas_data.units import LINE, PAGE

PAGE_BITS = PAGE.bit_length() - 1
_BATCH = 1 << 15
"""Addresses whose temporaries fit the processor's cache."""


@dataclass(frozen=True, eq=False)
class PageMap:
    """All that a page's place in memory does to the hash is in two numbers: its key and its phase."""

    hash: SliceHash
    keys: NDArray[np.int64]
    """What each page XORs into its offsets; -1 for a page that could not be fixed."""
    phases: NDArray[np.int64]
    """The number of each page's first window, modulo the period."""
    frames: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Page numbers along the longest physically contiguous run, and -1 outside it; empty if not sought.

    They agree with the physical page numbers in the bits that the hash's masks reach.
    """

    @property
    def size(self) -> int:
        return len(self.keys) * PAGE

    def slices(self, offsets: ArrayLike) -> NDArray[np.int16]:
        """The slice at each byte offset; -1 outside the allocation and on pages that are not fixed."""
        offsets = np.asarray(offsets, np.int64)
        flat, slices = offsets.ravel(), np.full(offsets.size, -1, np.int16)
        for start in range(0, len(flat) if self.size else 0, _BATCH):
            batch = flat[start : start + _BATCH]
            pages = batch >> PAGE_BITS
            keys = self.keys.take(pages, mode="clip")
            found = self.hash.slices(batch & (PAGE - 1), keys, self.phases.take(pages, mode="clip"))
            found[(keys < 0) | (batch < 0) | (batch >= self.size)] = -1
            slices[start : start + _BATCH] = found
        return slices.reshape(offsets.shape)

    def lines(self, slice: int, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        """The offsets of all lines of one slice that begin from `start` up to `stop`."""
        offsets = np.arange(start + -start % LINE, self.size if stop is None else stop, LINE, dtype=np.int64)
        return np.compress(self.slices(offsets) == slice, offsets)
