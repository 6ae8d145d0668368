"""The selected address and unit, which all views share, and the place of that address in the caches."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.app.views.choices import Choices
from gematlas.app.views.names import ViewError
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import locate_physical, physical_address_of
from gematlas.atlas_data.util.text import as_typed
from gematlas.atlas_data.util.typed_numbers import parse_address
from gematlas.atlas_data.util.units import LINE, MIB, PAGE, format_bytes

NEIGHBOURHOOD = 128 * MIB
"""The aligned range around an address that is searched for lines of its L2 set."""
UNIT_NAMES = {"sm": "SM", "slice": "slice", "fbp": "FBP"}
_L2_PARTS = {"partition": "partition", "fbp": "FBP", "slice": "slice", "set": "set"}


class Space(StrEnum):
    """What the selected address counts from."""

    OFFSET = "offset"
    PHYSICAL = "physical"
    VIRTUAL = "virtual"

    @property
    def label(self) -> str:
        return "Offset" if self is Space.OFFSET else f"{self.capitalize()} address"


class Unit(NamedTuple):
    kind: str = ""
    """A key of `UNIT_NAMES`, or empty if no unit is selected."""
    number: int = -1

    @property
    def word(self) -> str:
        return f"{self.kind}{self.number}" if self.kind else ""

    def __str__(self) -> str:
        return f"{UNIT_NAMES[self.kind]} {self.number}"


def selected_unit(choices: Choices, **counts: int) -> Unit:
    """Returns the selected unit if it is among `counts`, such as `sm=132`. It may be one of another card."""
    text = as_typed(choices.value("unit")).lower()
    parts = re.fullmatch(r"(sm|slice|fbp) ?([0-9]{1,6})", text)
    if text and not parts:
        raise ViewError(f"{text} is not a unit. Write sm5, slice12 or fbp3.")
    return Unit(parts[1], int(parts[2])) if parts and int(parts[2]) < counts.get(parts[1], 0) else Unit()


def offer_units(choices: Choices, label: str, nothing: str, **counts: int) -> Unit:
    """Offers the units as a list, so that the keyboard reaches them, and returns the selected one."""
    selected = selected_unit(choices, **counts)
    units = [Unit(kind, number) for kind, count in counts.items() for number in range(count)]
    choices.list_values(label, "unit", {"": nothing} | {u.word: str(u) for u in units}, selected.word)
    return selected


def space_named(text: str) -> Space:
    try:
        return Space(as_typed(text).lower() or Space.OFFSET)
    except ValueError:
        raise ViewError(f"{text} is not a kind of address. Write offset, physical or virtual.") from None


def selected_space(choices: Choices) -> Space:
    return space_named(choices.value("space"))


def selected_place(atlas: Atlas, choices: Choices) -> "Place | None":
    text, space = choices.value("address"), selected_space(choices)
    return Place(atlas, parse_address(text), space) if text else None


def select_address(address: int, space: Space = Space.OFFSET) -> dict[str, str]:
    """Returns the values that select an address. Bits that were flipped in the last one are cleared."""
    return {"address": f"0x{address:X}", "space": "" if space is Space.OFFSET else space.value, "flip": ""}


def physical_pages(atlas: Atlas) -> PageMap | None:
    """Returns the slice hash over physical memory from address 0. Pages outside its range are unknown."""
    if (frames := atlas.l2.sets.frames) is None:
        return None
    numbers = np.arange(frames.known.stop)
    pages = frames.pages(numbers)
    return PageMap(pages.hash, np.where(numbers >= frames.known.start, pages.keys, -1), pages.phases)


@dataclass(frozen=True)
class Place:
    """An address and where it lies in the caches. Every part that is unknown is -1."""

    atlas: Atlas
    address: int
    space: Space = Space.OFFSET

    @property
    def line(self) -> int:
        return self.address - self.address % LINE

    @property
    def name(self) -> str:
        return f"{self.space.label} 0x{self.address:X}"

    @cached_property
    def physical(self) -> int:
        if self.space is Space.OFFSET:
            return int(physical_address_of(self.atlas, [self.address])[0])
        return self.address if self.space is Space.PHYSICAL else -1

    @cached_property
    def offset(self) -> int:
        """The offset in the probed buffer."""
        if self.space is not Space.PHYSICAL or self.atlas.l2.pages is None:
            return self.address if self.space is Space.OFFSET else -1
        starts = physical_address_of(self.atlas, np.arange(0, self.atlas.l2.size, PAGE))
        pages = np.flatnonzero(starts >> PAGE_BITS == self.address >> PAGE_BITS)
        return int(pages[0]) * PAGE + self.address % PAGE if len(pages) else -1

    @cached_property
    def l2(self) -> dict[str, int]:
        """The partition, FBP, slice and set."""
        if self.space is Space.OFFSET and self.atlas.has_map(schema.LINE_SLICE):
            location = self.atlas.l2.locate([self.address])
        elif self.space is Space.PHYSICAL and self.atlas.l2.sets.frames:
            location = locate_physical(self.atlas, [self.address])
        else:
            return dict.fromkeys(_L2_PARTS, -1)
        return {name: int(part[0]) for name, part in location._asdict().items()}

    @cached_property
    def l1(self) -> dict[str, int]:
        """The slice and set of the same number, taken as a virtual address."""
        if not self.atlas.knows(schema.L1_INDEX_BITS):
            return {"slice": -1, "set": -1}
        return {name: int(part[0]) for name, part in self.atlas.l1.locate([self.address])._asdict().items()}

    @cached_property
    def slice_lines(self) -> tuple[NDArray[np.int64], NDArray[np.int16]]:
        """The lines of the same L2 slice in the neighbourhood, and their sets."""
        is_physical = self.space is Space.PHYSICAL
        pages = physical_pages(self.atlas) if is_physical else self.atlas.l2.pages
        if pages is None or self.l2["set"] < 0:
            return np.empty(0, np.int64), np.empty(0, np.int16)
        start = self.address - self.address % NEIGHBOURHOOD
        lines = pages.lines(self.l2["slice"], start, min(start + NEIGHBOURHOOD, pages.size))
        return lines, locate_physical(self.atlas, lines).set if is_physical else self.atlas.l2.sets.locate(
            lines
        )

    @property
    def l2_conflicts(self) -> NDArray[np.int64]:
        lines, sets = self.slice_lines
        return np.asarray(lines[(sets == self.l2["set"]) & (lines != self.line)])

    def l1_conflicts(self, count: int) -> NDArray[np.int64]:
        if self.l1["set"] < 0:
            return np.empty(0, np.int64)
        index = self.atlas.l1.index
        size = index.period << count.bit_length()
        starts = self.line - self.line % size + np.arange(0, size, index.period)
        lines = np.unique(index.moved(starts, index(np.array(self.line))))
        return np.asarray(lines[lines != self.line][:count])

    @property
    def why_not_in_l2(self) -> str:
        """A sentence that says why the L2 slice is unknown."""
        atlas, frames = self.atlas, self.atlas.l2.sets.frames
        if self.space is Space.VIRTUAL:
            return "L2 is indexed by the physical address, which a virtual address does not give."
        if self.space is Space.PHYSICAL and frames is None:
            return "This atlas does not know physical addresses, only offsets in the probed buffer."
        if self.space is Space.PHYSICAL and frames is not None:
            first, stop = frames.known.start * PAGE, frames.known.stop * PAGE
            return f"The hash is known for physical addresses from 0x{first:X} to 0x{stop - 1:X}."
        if not atlas.has_map(schema.LINE_SLICE):
            return "This atlas has no slice map yet."
        if self.address >= atlas.l2.size:
            return f"Only offsets in the first {format_bytes(atlas.l2.size)} of the probed buffer are known."
        return "The probe could not place this part of its buffer."

    @property
    def answer(self) -> str:
        """Where the address lies, in the cache that its kind of address indexes."""
        if self.space is Space.VIRTUAL:
            known = self.l1["set"] >= 0
            return f"L1 slice {self.l1['slice']}, set {self.l1['set']}" if known else "not located in L1"
        parts = [f"{name} {self.l2[key]}" for key, name in _L2_PARTS.items() if self.l2[key] >= 0]
        if not parts:
            return "not located in L2"
        translated = self.space is Space.OFFSET and self.physical >= 0
        return "L2 " + ", ".join(parts) + f" (physical address 0x{self.physical:X})" * translated

    def __str__(self) -> str:
        return f"{self.name}: {self.answer}"
