"""The twin's page tables."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import Buffer, DeviceError, MemoryShortError
from gematlas.engine.devices.twin.blueprint import Blueprint, Ints

_FIRST_VIRTUAL_ADDRESS = 0x7F12_3460_0000
_RESERVATIONS_ADDRESS = 0x100_0400_0000


@dataclass(frozen=True)
class _Aliases:
    """A page table, indexed like an allocation's array of frames."""

    first_pages: Ints
    frames: Ints

    def __getitem__(self, pages: Ints) -> Ints:
        within = pages - self.first_pages[np.searchsorted(self.first_pages, pages, "right") - 1]
        if ((within < 0) | (within >= len(self.frames))).any():
            raise DeviceError("The twin faulted on an address that is not mapped.")
        return self.frames.take(within)


class Memory:
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        frames = blueprint.first_frame + np.arange(blueprint.card.memory_bytes // PAGE)
        self._frames = rng.permutation(frames) if blueprint.shuffled_pages else frames
        self._taken = np.zeros(len(frames), bool)
        self._next_address = _FIRST_VIRTUAL_ADDRESS

    def allocate(self, size: int) -> Buffer:
        pages = -(-size // PAGE)
        places = np.flatnonzero(~self._taken)[:pages]
        if len(places) < pages:
            raise MemoryShortError(size, len(places) * PAGE)
        frames, self._taken[places] = self._frames[places], True
        weakref.finalize(frames, self._taken.put, places, False)
        buffer = Buffer(self._next_address, size, frames)
        self._next_address += (pages + 1) * PAGE
        return buffer

    def alias(self, span: int, starts: Sequence[int], chunk: int) -> Buffer:
        pages = _Aliases(np.sort(starts) // PAGE, self.allocate(chunk).owner)
        return Buffer(_RESERVATIONS_ADDRESS, span, pages)


def physical(buffer: Buffer, offsets: Ints) -> Ints:
    offsets = np.asarray(offsets, np.int64)
    return np.asarray(buffer.owner[offsets >> PAGE_BITS] << PAGE_BITS | offsets & PAGE - 1)
