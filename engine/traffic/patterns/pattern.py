"""What all patterns share: parameters that are read from text and written back, and limits on their size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Flag, auto
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.traces.kernel import Instruction, Kernel
from gematlas.atlas_data.util.text import as_typed, one_line
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_count, parse_size
from gematlas.atlas_data.util.units import GIB, KIB, MIB, PAGE, format_bytes
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.patterns.tiles import AddressSpace, Loop, TileRequests
from gematlas.engine.traffic.tile_orders import GROUP_ADVICE

MAX_BLOCKS = 1 << 24
"""The schedule takes about 100 B of memory for each."""
MAX_REQUESTS = 1 << 32
"""One core takes about ten minutes for so many."""

_GENERATED = "This is a pattern, so its addresses are generated and not recorded."

Value = int | str | tuple[int, ...]
V = TypeVar("V", int, str, tuple[int, int], tuple[int, int, int])


class PatternError(TrafficError):
    """The text is not a pattern, or its values describe no kernel that the card could run."""


class Symptom(Flag):
    """What is wrong with a kernel's traffic. A change is tried only if it could cure one that is present."""

    NONE = 0
    REPEATED_DRAM_READS = auto()
    REPEATED_L2_READS = auto()
    UNEVEN_LOAD = auto()
    PARTLY_USED_LINES = auto()
    FAR_TRAFFIC = auto()


@dataclass(frozen=True)
class Parameter:
    title: str
    meaning: str
    choices: tuple[str, ...] = ()
    """The words that it can be. It is empty for numbers."""
    least: int = 1
    most: int = 1 << 40
    in_bytes: bool = False
    advice: str = ""
    """A sentence that recommends the value in its braces. It is empty if the job fixes the value."""
    cures: Symptom = Symptom.NONE

    def parse(self, text: str, default: Value) -> Value:
        if isinstance(default, str):
            return text.lower()
        if isinstance(default, tuple):
            return tuple(map(parse_count, text.lower().replace("×", ",").replace("x", ",").split(",")))
        return parse_size(text) if self.in_bytes else parse_count(text)

    def format(self, value: Value) -> str:
        """Returns the value as `parse` reads it."""
        if isinstance(value, tuple):
            return ",".join(map(str, value))
        for size, unit in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
            if self.in_bytes and isinstance(value, int) and value and value % size == 0:
                return f"{value // size}{unit}"
        return str(value)

    def action(self, value: Value) -> str:
        """Returns the sentence that recommends this value."""
        if self.in_bytes and isinstance(value, int):
            return self.advice.format(format_bytes(value))
        return self.advice.format(self.format(value).replace(",", " × "))

    def check(self, name: str, value: Value, default: Value) -> None:
        if isinstance(value, str):
            if value not in self.choices:
                raise PatternError(f"`{name}` is one of {', '.join(self.choices)}, and not {value!r}.")
        elif np.shape(value) != np.shape(default):
            raise PatternError(f"`{name}` takes {np.size(default)} numbers, as in {self.format(default)}.")
        elif not all(
            self.least <= each <= self.most for each in (value if isinstance(value, tuple) else [value])
        ):
            raise PatternError(
                f"`{name}` must be from {self.least} to {self.most:,}, and not {self.format(value)}."
            )


def parameter(default: V, title: str, meaning: str, **rest: Any) -> V:
    """Declares a field of a pattern. The other arguments are those of `Parameter`."""
    return field(default=default, metadata={"parameter": Parameter(title, meaning, **rest)})


def element(default: int) -> int:
    return parameter(default, "Element size", "Bytes in one element.", most=16, in_bytes=True)


def resident(default: int) -> int:
    return parameter(default, "Resident blocks", "Blocks that one SM holds at a time.", most=32)


def group_size() -> int:
    return parameter(
        1,
        "Group size",
        "Rows of tiles that advance together. With 1, blocks go row by row.",
        advice=GROUP_ADVICE,
        cures=Symptom.REPEATED_DRAM_READS,
    )


def padding(what: str) -> int:
    return parameter(
        0,
        "Padding",
        f"Bytes left free after each {what}.",
        least=0,
        most=1 << 30,
        in_bytes=True,
        advice=f"Leave {{}} of padding after each {what}.",
        cures=Symptom.UNEVEN_LOAD | Symptom.PARTLY_USED_LINES,
    )


class Plan(NamedTuple):
    instructions: tuple[Instruction, ...]
    loops: Sequence[Loop]
    shared_bytes: int = 0
    """Of one block."""


@dataclass(frozen=True, kw_only=True)
class Pattern(ABC):
    """A kernel that is described by a few numbers, and need not have been written."""

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    resident: int

    def __post_init__(self) -> None:
        for each in fields(self):
            each.metadata["parameter"].check(each.name, getattr(self, each.name), each.default)
        self.check()
        if self.blocks > MAX_BLOCKS:
            raise PatternError(f"It has {self.blocks:,} blocks, and a pattern may have {MAX_BLOCKS:,}.")

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        ordered = sorted(fields(cls), key=lambda each: each.name == "resident")
        return {each.name: each.metadata["parameter"] for each in ordered}

    @classmethod
    def from_text(cls, values: dict[str, str]) -> Self:
        """Takes the typed values of some parameters. The others keep their defaults."""
        parameters, parsed = cls.parameters(), dict[str, Any]()
        for name, text in values.items():
            if name not in parameters:
                raise PatternError(
                    f"The pattern {cls.name} has no parameter {one_line(name)[:40]!r}. "
                    f"It has {', '.join(parameters)}."
                )
            try:
                parsed[name] = parameters[name].parse(as_typed(text), getattr(cls, name))
            except NumberError as error:
                raise PatternError(f"`{name}`: {error}") from error
        return cls(**parsed)

    def values(self) -> dict[str, str]:
        """Returns every parameter as `from_text` reads it."""
        return {name: each.format(getattr(self, name)) for name, each in self.parameters().items()}

    @property
    def text(self) -> str:
        return ":".join([self.name, *(f"{name}={value}" for name, value in self.values().items())])

    def with_value(self, name: str, value: Any) -> Self:
        return replace(self, **{name: value})

    def sweep_values(self, name: str) -> Sequence[Value]:
        """Returns values of one parameter that are worth comparing. Some may be impossible."""
        value, choices = getattr(self, name), self.parameters()[name].choices
        if name == "pad":
            return (0, 32, 128, 256, 384, 1024)
        if isinstance(value, int):
            return [value * quarters // 4 for quarters in (1, 2, 3, 4, 5, 6, 8) if value * quarters % 4 == 0]
        return choices

    def kernel(self, card: Card) -> Kernel:
        space = AddressSpace()
        plan = self.plan(space)
        source = TileRequests(plan.loops)
        if space.end - PAGE > card.memory_bytes:
            raise PatternError(
                f"Its arrays take {format_bytes(space.end - PAGE)}, and {card.title} has "
                f"{format_bytes(card.memory_bytes)}."
            )
        if self.blocks * source.per_block > MAX_REQUESTS:
            raise PatternError(
                f"It makes {self.blocks * source.per_block:,} requests, and the limit is {MAX_REQUESTS:,}."
            )
        return Kernel(
            name=self.text,
            grid=(self.blocks, 1, 1),
            threads=128,
            resident=self.resident,
            shared_bytes=plan.shared_bytes,
            instructions=plan.instructions,
            allocations=tuple(array.allocation for array in space.arrays),
            notes=(_GENERATED, *self._shared_memory_note(card, plan.shared_bytes)),
            block_requests=np.full(self.blocks, source.per_block),
            source=source,
        )

    def _shared_memory_note(self, card: Card, shared_bytes: int) -> Iterator[str]:
        if self.resident * shared_bytes > card.shared_bytes_per_sm:
            yield (
                f"The card may be unable to run it: the pattern gives an SM's resident blocks "
                f"{format_bytes(self.resident * shared_bytes)} of shared memory, and an SM has "
                f"{format_bytes(card.shared_bytes_per_sm)}."
            )

    def check(self) -> None:  # noqa: B027
        """Raises a `PatternError` if the values do not fit together."""

    @property
    @abstractmethod
    def blocks(self) -> int: ...

    @abstractmethod
    def plan(self, space: AddressSpace) -> Plan:
        """Places the arrays, and says which tiles of them a block visits."""
