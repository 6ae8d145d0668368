"""The twin's page tables."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.util.units import PAGE, format_bytes
from gematlas.engine.devices.device import Buffer, DeviceError, MemoryShortError, UnsupportedError
from gematlas.engine.devices.twin.blueprint import Blueprint, Ints

_FIRST_VIRTUAL_ADDRESS = 0x7F12_3460_0000
_RESERVATIONS_ADDRESS = 0x100_0400_0000


@dataclass(frozen=True)
class _Aliases:
    """The page table of an aliased range. It is indexed by page, like an allocation's array of frames."""

    first_pages: Ints
    frames: Ints

    def take(self, pages: Ints) -> Ints:
        within = pages - self.first_pages[np.searchsorted(self.first_pages, pages, "right") - 1]
        if ((within < 0) | (within >= len(self.frames))).any():
            raise DeviceError("The twin faulted on an address that is not mapped.")
        return self.frames.take(within)


class Memory:
    """Hands out physical frames. A buffer's `owner` holds the frame of each of its pages."""

    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self._page_bytes = blueprint.page_bytes
        frames = blueprint.first_frame + np.arange(blueprint.card.memory_bytes // self._page_bytes)
        self._frames = rng.permutation(frames) if blueprint.shuffled_pages else frames
        self._taken = np.zeros(len(frames), bool)
        self._next_address = _FIRST_VIRTUAL_ADDRESS

    def allocate(self, size: int) -> Buffer:
        pages = -(-size // self._page_bytes)
        places = np.flatnonzero(~self._taken)[:pages]
        if len(places) < pages:
            raise MemoryShortError(size, len(places) * self._page_bytes)
        frames, self._taken[places] = self._frames[places], True
        weakref.finalize(frames, self._taken.put, places, False)
        alignment = max(PAGE, self._page_bytes)
        address = self._next_address + -self._next_address % alignment
        self._next_address = address + pages * self._page_bytes + alignment
        return Buffer(address, size, frames, self._page_bytes)

    def alias(self, span: int, starts: Sequence[int], chunk: int) -> Buffer:
        if (np.append(starts, chunk) % self._page_bytes).any():
            raise UnsupportedError(f"the driver maps only whole pages of {format_bytes(self._page_bytes)}")
        pages = _Aliases(np.sort(starts) // self._page_bytes, self.allocate(chunk).owner)
        return Buffer(_RESERVATIONS_ADDRESS, span, pages, self._page_bytes)


def physical(buffer: Buffer, offsets: Ints) -> Ints:
    """Translates offsets in a twin's buffer to physical addresses."""
    offsets, page_bits = np.asarray(offsets, np.int64), buffer.page_bytes.bit_length() - 1
    return np.asarray(buffer.owner.take(offsets >> page_bits) << page_bits | offsets & buffer.page_bytes - 1)
