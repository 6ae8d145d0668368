"""The recording of a launch's instructions: its machine code, its warps' events and the card's counters.

An *event* is one execution, by one warp, of an instruction for which the Sanitizer API calls us. `paths.py`
recovers the instructions between a warp's events.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WARP_LANES = 32
ALL_LANES = (1 << WARP_LANES) - 1
INSTRUCTION_BYTES = 16


class SassInstruction(NamedTuple):
    """One line of the disassembly. Instruction i of a kernel has the address 16 × i."""

    predicate: str
    """Such as `@!P0`, or empty."""
    opcode: str
    """With its modifiers, as in `LDG.E.128.CONSTANT`."""
    operands: str
    """As nvdisasm prints them."""
    targets: tuple[int, ...] = ()
    """The numbers of the instructions that it may branch to or call."""

    @property
    def mnemonic(self) -> str:
        return self.opcode.partition(".")[0]


class Events(NamedTuple):
    """A launch's events, sorted by block and warp, and each warp's in the order of execution."""

    warp_starts: NDArray[np.int64]
    """Where each warp's events begin, and where the last end. Warps are numbered block by block."""
    instruction: NDArray[np.int32]
    mask: NDArray[np.uint32]
    """The lanes that executed it with a true predicate."""
    address: NDArray[np.int64]
    """Of the first of those lanes: a virtual address, or an offset in shared or local memory.

    An `LDGSTS` has its source, and a TMA load or an mbarrier instruction has its mbarrier's.
    """
    layout: NDArray[np.int32]
    """A row of `layouts`, or -1 if the event has no address."""
    layouts: NDArray[np.int64]
    """Layout × lane: each lane's address less `address`. A lane outside the mask has 0."""


class Counters(NamedTuple):
    """What Nsight Compute counted for the launch, in a run of its own with flushed caches."""

    cycles: float
    """`gpc__cycles_elapsed.max`."""
    clock_mhz: float
    dram_read_bytes: float
    dram_write_bytes: float
    l1_hit_sectors: float
    """Of global and local loads, as is the next."""
    l1_miss_sectors: float
    l2_read_sectors: float
    """Those that SMs ask of L2."""
    warp_instructions: float
    """`smsp__inst_executed.sum`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording:
    architecture: int
    """As in 90 for sm_90."""
    block: tuple[int, int, int]
    registers: int
    """Of one thread."""
    code: tuple[SassInstruction, ...]
    events: Callable[[], Events]
    """Reads them from the file, which must still be open."""
    counters: Counters | None = None
    executions: NDArray[np.int64] | None = None
    """How many times warps executed each instruction, by Nsight Compute's `inst_executed`."""
    label: str = ""
    """The operator of the study that made this launch."""


@dataclass(frozen=True, eq=False)
class WarpPath:
    """The instructions that a warp issued, in order. Warps with equal paths share one object."""

    instruction: NDArray[np.int32]
    mask: NDArray[np.uint32]
    """The lanes that reached it. If it raised an event, they are the event's lanes.

    A predicated instruction that would have raised an event and did not has no lanes. An access that is not
    patched, such as a register spill, has lanes and no event.
    """
    event: NDArray[np.int32]
    """Which of the warp's events it raised, counted from the warp's first, or -1."""


@dataclass(frozen=True, eq=False)
class Paths:
    """Every warp's path. Each lane that a warp has ends in an `EXIT` whose mask holds it."""

    events: Events
    of_warp: list[WarpPath]
    instructions: int
    """Their total."""
    notes: tuple[str, ...] = ()
    """Sentences on how certain the paths are, which every export must repeat."""
