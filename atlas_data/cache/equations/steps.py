"""A hash as a list of steps, each of which applies one operation to the address `a` or to earlier steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.int64]

ADDRESS = "a"
UNKNOWN = -1


class AddressKind(StrEnum):
    """What the address of a hash counts from."""

    PHYSICAL = "physical address"
    VIRTUAL = "virtual address"
    OFFSET = "offset in the probed buffer"
    CONSTANT = "offset in the constant bank"


def bits_of(mask: int) -> list[int]:
    """Returns the positions of the bits that are set, lowest first."""
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


@dataclass(frozen=True)
class Xor:
    """One bit: the XOR of some bits of the address or of earlier steps."""

    masks: Mapping[str, int]
    """The bits that are taken from each operand."""
    inverted: bool = False

    @property
    def operands(self) -> tuple[str, ...]:
        return tuple(self.masks)

    def evaluate(self, values: Mapping[str, Numbers]) -> Numbers:
        ones = sum(np.bitwise_count(values[name] & mask) for name, mask in self.masks.items())
        return np.asarray((ones + self.inverted) & 1, np.int64)

    def text(self) -> str:
        bits = [f"{name}{bit}" for name, mask in self.masks.items() for bit in bits_of(mask)]
        return " ^ ".join(["1"] * self.inverted + bits) or "0"

    def with_numbers(self, values: Mapping[str, int]) -> str:
        bits = [str(values[name] >> bit & 1) for name, mask in self.masks.items() for bit in bits_of(mask)]
        return " ^ ".join(["1"] * self.inverted + bits) or "0"


@dataclass(frozen=True)
class Sum:
    """A weighted sum of earlier steps, plus a constant."""

    weights: Mapping[str, int]
    constant: int = 0

    @property
    def operands(self) -> tuple[str, ...]:
        return tuple(self.weights)

    def evaluate(self, values: Mapping[str, Numbers]) -> Numbers:
        return np.asarray(sum(weight * values[name] for name, weight in self.weights.items()) + self.constant)

    def text(self) -> str:
        return self.with_numbers({name: name for name in self.weights})

    def with_numbers(self, values: Mapping[str, object], times: str = "*") -> str:
        terms = [
            f"{values[name]}" if weight == 1 else f"{weight}{times}{values[name]}"
            for name, weight in self.weights.items()
        ]
        return " + ".join(terms + [str(self.constant)] * (self.constant != 0)) or "0"


@dataclass(frozen=True)
class Shift:
    """An operand without its lowest bits."""

    operand: str
    bits: int

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.operand,)

    def evaluate(self, values: Mapping[str, Numbers]) -> Numbers:
        return values[self.operand] >> self.bits

    def text(self) -> str:
        return f"{self.operand} >> {self.bits}"

    def with_numbers(self, values: Mapping[str, int]) -> str:
        value = values[self.operand]
        return f"0x{value:X} >> {self.bits}" if self.operand == ADDRESS else f"{value} >> {self.bits}"


@dataclass(frozen=True)
class Division:
    """The remainder (`mod`) or the quotient (`div`) of a division of whole numbers."""

    operand: str
    divisor: int
    remainder: bool

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.operand,)

    def evaluate(self, values: Mapping[str, Numbers]) -> Numbers:
        return values[self.operand] % self.divisor if self.remainder else values[self.operand] // self.divisor

    def text(self) -> str:
        return f"{self.operand} {'mod' if self.remainder else 'div'} {self.divisor}"

    def with_numbers(self, values: Mapping[str, int]) -> str:
        quotient, remainder = divmod(values[self.operand], self.divisor)
        return f"{values[self.operand]} ÷ {self.divisor} is {quotient}, remainder {remainder}"


@dataclass(frozen=True, eq=False)
class Lookup:
    """A cell of a table. A cell that holds -1 is unknown."""

    name: str
    table: Numbers
    operands: tuple[str, ...]
    """The step that gives the index along each axis of the table."""

    def evaluate(self, values: Mapping[str, Numbers]) -> Numbers:
        return np.asarray(self.table[tuple(values[name] for name in self.operands)])

    def text(self) -> str:
        return self.with_numbers({name: name for name in self.operands})

    def with_numbers(self, values: Mapping[str, object]) -> str:
        return self.name + "".join(f"[{values[name]}]" for name in self.operands)

    def table_text(self) -> list[str]:
        """Returns the table as one line for each row."""
        if self.table.ndim == 1:
            return [f"{self.name} = {' '.join(map(str, self.table.tolist()))}"]
        return [f"{self.name}[{i}] = {' '.join(map(str, row))}" for i, row in enumerate(self.table.tolist())]


Operation = Xor | Sum | Shift | Division | Lookup


class Step(NamedTuple):
    name: str
    operation: Operation
    meaning: str
    """What the value is, such as "Row of the table"."""

    def text(self) -> str:
        return f"{self.name} = {self.operation.text()}"


class WorkedStep(NamedTuple):
    """A step applied to one address."""

    step: Step
    value: int
    """It is -1 if the step is unknown for this address."""
    working: str
    """The operation with numbers in place of names, or nothing if an operand is unknown."""


@dataclass(frozen=True, eq=False)
class Equations:
    """All that is needed to get from an address to its place in one cache."""

    title: str
    address: AddressKind
    known: range
    """The addresses for which the equations hold."""
    scope: str
    """Sentences that say what the address is, and for which addresses the equations hold."""
    steps: tuple[Step, ...]
    """In the order in which they are evaluated."""
    results: Mapping[str, str]
    """The steps that give the answers, each with the name of its function in exported code."""

    @property
    def address_bits(self) -> int:
        """How many bits the highest known address has."""
        return max(self.known.stop - 1, 0).bit_length()

    @property
    def xors(self) -> dict[str, Xor]:
        return {step.name: step.operation for step in self.steps if isinstance(step.operation, Xor)}

    @property
    def lookups(self) -> list[Lookup]:
        return [step.operation for step in self.steps if isinstance(step.operation, Lookup)]

    def text(self) -> list[str]:
        """Returns the steps and then the tables. `a12` is bit 12 of `a`, and `^` is XOR."""
        tables = [line for lookup in self.lookups for line in lookup.table_text()]
        return [step.text() for step in self.steps] + tables

    def evaluate(self, addresses: ArrayLike) -> dict[str, Numbers]:
        """Returns the value of every step at each address, with -1 where it is unknown."""
        given = np.asarray(addresses, np.int64)
        inside = (given >= self.known.start) & (given < self.known.stop)
        values = {ADDRESS: np.where(inside, given, UNKNOWN)}
        for name, operation, _ in self.steps:
            known = inside
            for operand in operation.operands:
                known = known & (values[operand] >= 0)
            operands = {operand: np.maximum(values[operand], 0) for operand in operation.operands}
            values[name] = np.where(known, operation.evaluate(operands), UNKNOWN)
        return values

    def walk(self, address: int) -> dict[str, WorkedStep]:
        """Applies each step to one address, and shows the working."""
        arrays = self.evaluate(address if address in self.known else UNKNOWN)
        values = {name: int(value) for name, value in arrays.items()}
        worked = {}
        for step in self.steps:
            known = all(values[name] >= 0 for name in (ADDRESS, *step.operation.operands))
            working = step.operation.with_numbers(values) if known else ""
            worked[step.name] = WorkedStep(step, values[step.name], working)
        return worked
