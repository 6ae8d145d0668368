"""The slice hash applied to one allocation, whose pages may lie anywhere in physical memory."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.util.batches import labelled
from gematlas.atlas_data.util.units import LINE, PAGE

PAGE_BITS = PAGE.bit_length() - 1
_LINE_BITS = LINE.bit_length() - 1


@dataclass(frozen=True, eq=False)
class PageMap:
    """Two numbers, a key and a phase, capture the whole effect of a page's physical place on the hash."""

    hash: SliceHash
    keys: NDArray[np.int64]
    """What each page XORs into its offsets; -1 for a page that could not be identified."""
    phases: NDArray[np.int64]
    """The number of each page's first window, modulo the period."""
    frames: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Page numbers along the longest physically contiguous run, and -1 outside it; empty if not inferred.

    They agree with the physical page numbers in the bits that the hash's masks reach.
    """

    @property
    def size(self) -> int:
        return len(self.keys) * PAGE

    def slices(self, offsets: ArrayLike) -> NDArray[np.int16]:
        """Returns the slice at each byte offset, or -1 outside the allocation and on unidentified pages."""
        (table, places), (keys, phases) = self.hash.in_page, self._shifts

        def slices(batch: NDArray[np.int64]) -> NDArray[np.int16]:
            pages = (batch >> PAGE_BITS) + 1
            place = places.take(batch >> _LINE_BITS & len(places) - 1)
            place ^= keys.take(pages, mode="clip")
            place += phases.take(pages, mode="clip")
            return table.take(place)

        return labelled(slices, np.asarray(offsets, np.int64))

    @cached_property
    def _shifts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """What each page XORs into and adds to a table position, padded with an unknown page at each end."""
        hash, keys, phases = self.hash, *(np.pad(a, 1, constant_values=-1) for a in (self.keys, self.phases))
        rows = xor_bits(keys, hash.masks) * hash.in_page[0].shape[1]
        return rows, np.where(keys >= 0, phases % hash.period, 2 * hash.period)

    def lines(self, slice: int, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        """Returns the offsets of all lines of one slice that begin from `start` up to `stop`."""
        offsets = np.arange(start + -start % LINE, self.size if stop is None else stop, LINE, dtype=np.int64)
        return np.compress(self.slices(offsets) == slice, offsets)
