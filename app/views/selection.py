"""What is selected, and where it lives. Every view reads the same selection."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.app.views.choices import Choices
from gematlas.app.views.names import ViewError
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.text import as_typed
from gematlas.atlas_data.util.typed_numbers import parse_address
from gematlas.atlas_data.util.units import LINE, MIB

NEIGHBOURHOOD = 128 * MIB
"""The aligned range around an address in which its L2 conflicts are sought."""


def selected_unit(choices: Choices, sms: int, slices: int) -> tuple[str, int]:
    """`sm` or `slice` with its number, or nothing. A unit that only another card has counts as nothing."""
    text = as_typed(choices.value("unit")).lower()
    unit = re.fullmatch(r"(sm|slice) ?([0-9]{1,6})", text)
    if text and not unit:
        raise ViewError(f"{text} is no unit. Write sm5 or slice12.")
    return (
        (unit[1], int(unit[2])) if unit and int(unit[2]) < (sms if unit[1] == "sm" else slices) else ("", -1)
    )


def selected_place(atlas: Atlas, choices: Choices) -> "Place | None":
    text = choices.value("address")
    return Place(atlas, parse_address(text)) if text else None


def select_address(address: int) -> dict[str, str]:
    return {"address": f"0x{address:X}"}


@dataclass(frozen=True)
class Place:
    """One number, which L2 takes as an offset in the probed buffer and L1 as a virtual address."""

    atlas: Atlas
    address: int

    @property
    def line(self) -> int:
        return self.address - self.address % LINE

    @cached_property
    def l2(self) -> dict[str, int]:
        """Partition, FBP, slice and set; -1 is unknown."""
        if not self.atlas.has_map("slices", "line_slice"):
            return dict.fromkeys(("partition", "fbp", "slice", "set"), -1)
        return {name: int(part[0]) for name, part in self.atlas.l2.locate([self.address])._asdict().items()}

    @cached_property
    def l1(self) -> dict[str, int]:
        if not self.atlas.knows("l1.index_bits"):
            return {"slice": -1, "set": -1}
        return {name: int(part[0]) for name, part in self.atlas.l1.locate([self.address])._asdict().items()}

    @cached_property
    def slice_lines(self) -> tuple[NDArray[np.int64], NDArray[np.int16]]:
        """The lines of its L2 slice in its neighbourhood, and their sets."""
        pages, start = self.atlas.l2.pages, self.address - self.address % NEIGHBOURHOOD
        if pages is None or self.l2["set"] < 0:
            return np.empty(0, np.int64), np.empty(0, np.int16)
        lines = pages.lines(self.l2["slice"], start, min(start + NEIGHBOURHOOD, pages.size))
        return lines, self.atlas.l2.sets.locate(lines)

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

    def __str__(self) -> str:
        names = {"partition": "partition", "fbp": "FBP", "slice": "slice", "set": "L2 set"}
        parts = [f"{name} {self.l2[key]}" for key, name in names.items() if self.l2[key] >= 0]
        parts = parts or ["not located in L2"]
        if self.l1["set"] >= 0:
            parts.append(f"L1 slice {self.l1['slice']}, set {self.l1['set']}")
        return f"0x{self.address:X}: {', '.join(parts)}"
