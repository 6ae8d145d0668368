"""The lines of a trace: each distinct one is kept once, and a warp's instructions are an array of numbers."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.accel_sim.traces.addresses import NO_ADDRESS, one_address
from gematlas.atlas_data.accel_sim.traces.opcodes import NOP
from gematlas.atlas_data.traces.instructions.model import INSTRUCTION_BYTES
from gematlas.atlas_data.traces.kernel import Numbers


class Address(Enum):
    """Where a line's addresses come from, if they differ between executions."""

    EVENT = auto()
    TMA = auto()


class Line(NamedTuple):
    instruction: int
    opcode: str
    destination: int | None = None
    sources: tuple[int, ...] = ()
    address: Address | int | None = None
    immediate: int | None = None
    stands_for: str = ""
    """What the report calls the instruction, if it is lowered."""
    added: bool = False
    """It is not the first line of an instruction that the card ran."""
    caveat: str = ""

    def head(self, mask: int, pc_offset: int = 0) -> str:
        """Returns the text up to the addresses."""
        destination = "0" if self.destination is None else f"1 R{self.destination}"
        sources = "".join(f" R{source}" for source in self.sources)
        pc = self.instruction * INSTRUCTION_BYTES + pc_offset
        return f"{pc:04x} {mask:08x} {destination} {self.opcode} {len(self.sources)}{sources} "

    def text(self, mask: int) -> str:
        """Returns the whole text of a line whose address is fixed or absent."""
        address = one_address(mask, self.address) if isinstance(self.address, int) else NO_ADDRESS
        return f"{self.head(mask)}{address}{'' if self.immediate is None else f' {self.immediate}'}\n"

    def idle(self, reason: str, caveat: str = "") -> "Line":
        """Returns a line that only takes the instruction's issue slot."""
        return Line(self.instruction, NOP, None, self.sources, stands_for=reason, caveat=caveat)


class Lines:
    def __init__(self) -> None:
        self.all: list[Line] = []
        self._numbers: dict[Line, int] = {}

    def number(self, line: Line) -> int:
        if line not in self._numbers:
            self._numbers[line] = len(self.all)
            self.all.append(line)
        return self._numbers[line]


class Stream(NamedTuple):
    """One warp's lines, as arrays of one length."""

    line: Numbers
    mask: Numbers
    instruction: Numbers
    """The instruction that the line begins, or -1 for an added line."""
    slot: Numbers
    """Which of the warp's events or TMA requests belongs to it, or -1."""
    cost: Numbers
    """Roughly how many cycles of its scheduler it takes. This only decides how added lines are spread."""

    def where(self, of_instruction: NDArray[np.bool_]) -> Numbers:
        """Returns the places of the instructions that are marked, and that have lanes."""
        return np.flatnonzero(of_instruction[self.instruction] & (self.instruction >= 0) & (self.mask != 0))

    def clock(self) -> Numbers:
        """Returns the cost of all lines before each one."""
        return np.cumsum(self.cost) - self.cost

    def inserted(
        self, before: ArrayLike, line: ArrayLike, mask: ArrayLike, slot: ArrayLike = -1, cost: ArrayLike = 1
    ) -> "Stream":
        """Adds lines before these places. Lines for one place keep their order."""
        places = np.asarray(before, np.int64)
        added = (np.broadcast_to(np.asarray(a, np.int64), places.shape) for a in (line, mask, -1, slot, cost))
        return Stream(*(np.insert(old, places, new) for old, new in zip(self, added, strict=True)))
