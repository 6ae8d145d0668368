"""One address taken through the equations of a hash, before and after some of its bits are flipped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gematlas.app.views.reading import number
from gematlas.app.views.selection import Place, Space
from gematlas.atlas_data.cache.equations.steps import (
    ADDRESS,
    AddressKind,
    Equations,
    Shift,
    WorkedStep,
    bits_of,
)
from gematlas.atlas_data.model.hash_equations import offset_slice_equations
from gematlas.atlas_data.util.units import LINE

RESULTS = {"slice": "slice", "set": "set", "bank": "DRAM bank", "row": "row"}
"""The steps that say where an address goes, with their names in a sentence."""
_LINE_BITS = LINE.bit_length() - 1


@dataclass(frozen=True)
class Walk:
    equations: Equations
    start: int
    """The address `a` before any bit is flipped, or -1 if it is unknown."""
    flips: int = 0

    @staticmethod
    def of(equations: Equations, place: Place, flips: int) -> "Walk":
        """Translates the selected address into the kind of address that the equations take."""
        if equations.address is AddressKind.PHYSICAL:
            start = place.physical
            # The slice of an offset can be known on a page whose physical address is not.
            if start < 0 <= place.l2["slice"] and "slice" in equations.results:
                equations, start = offset_slice_equations(place.atlas) or equations, place.offset
        elif equations.address is AddressKind.OFFSET:
            start = place.offset
        elif equations.address is AddressKind.CONSTANT:
            start = place.address % len(equations.known)
        else:
            start = place.address
        return Walk(equations, start, flips % (1 << equations.address_bits) if start >= 0 else 0)

    @property
    def address(self) -> int:
        return self.start ^ self.flips

    @property
    def is_known(self) -> bool:
        return self.address in self.equations.known

    @cached_property
    def before(self) -> dict[str, WorkedStep]:
        return self.equations.walk(self.start)

    @cached_property
    def after(self) -> dict[str, WorkedStep]:
        return self.equations.walk(self.address) if self.flips else self.before

    def value(self, name: str) -> int:
        return self.address if name == ADDRESS else self.after[name].value

    def changed_bits(self, name: str) -> int:
        """Returns the bits of the address or of a step that the flips have changed."""
        if name == ADDRESS:
            return self.flips
        old, new = self.before[name].value, self.after[name].value
        return old ^ new if min(old, new) >= 0 else 0

    def change(self, name: str) -> str:
        """Returns a step's value, or both values if the flips have changed it."""
        old, new = self.before[name].value, self.after[name].value
        return number(old) if old == new else f"{number(old)} → {number(new)}"

    @cached_property
    def bits(self) -> range:
        """The address bits that are shown, highest first."""
        used = [bit for xor in self.equations.xors.values() for bit in bits_of(xor.masks.get(ADDRESS, 0))]
        highest = max(self.equations.address_bits - 1, *used, _LINE_BITS)
        return range(highest, min([_LINE_BITS, *used]) - 1, -1)

    @cached_property
    def single_flips(self) -> dict[int, dict[str, int]]:
        """For each address bit, the results if that bit alone is flipped."""
        addresses = [self.address ^ 1 << bit if self.is_known else -1 for bit in self.bits]
        values = self.equations.evaluate(addresses)
        return {
            bit: {name: int(values[name][index]) for name in self.equations.results}
            for index, bit in enumerate(self.bits)
        }

    def flip(self, bit: int) -> dict[str, str] | None:
        """Returns the values that flip a bit, or flip it back."""
        flips = self.flips ^ 1 << bit
        return {"flip": f"0x{flips:X}" if flips else ""} if self.start >= 0 else None

    def fed_by(self, operand: str, bit: int) -> list[str]:
        """Returns the names of the XORs and the shifts that take this bit."""
        xors = [name for name, xor in self.equations.xors.items() if xor.masks.get(operand, 0) >> bit & 1]
        return xors + [
            name
            for name, operation, _ in self.equations.steps
            if isinstance(operation, Shift) and operation.operand == operand and bit >= operation.bits
        ]

    def is_translated_from(self, place: Place) -> bool:
        return self.equations.address is AddressKind.PHYSICAL and place.space is Space.OFFSET


def results_of(walks: Sequence[Walk]) -> list[tuple[str, Walk]]:
    """Returns each of the `RESULTS` that these walks give, with the walk that gives it."""
    return [(name, walk) for name in RESULTS for walk in walks if name in walk.equations.results]
