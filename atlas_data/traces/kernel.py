"""One launch of a kernel, as the requests that its blocks make to global and local memory.

A request is what one warp's instruction asks of one 128 B line. A trace file and a pattern both give a
`Kernel`, so the traffic model does not know which of the two it is replaying.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.instructions.model import Recording
from gematlas.atlas_data.util.units import LINE

Numbers = NDArray[np.int64]


class Access(IntEnum):
    """What an instruction does. Trace files store these numbers."""

    LOAD = 0
    STORE = 1
    ATOMIC = 2
    """An atomic or a reduction. L2 performs it."""
    ASYNC_COPY = 3
    """`cp.async` from global to shared memory."""
    TMA_LOAD = 4
    """A tensor or bulk copy from global to shared memory. It does not use L1."""
    TMA_STORE = 5
    LOCAL_LOAD = 6
    LOCAL_STORE = 7
    PREFETCH = 8
    """A prefetch into L2."""


class EvictionPriority(IntEnum):
    """An instruction's hint to L2. Trace files store these numbers."""

    NORMAL = 0
    FIRST = 1
    LAST = 2


@dataclass(frozen=True)
class Instruction:
    pc: int
    """Bytes from the start of the kernel's code."""
    text: str
    """The SASS opcode, such as `LDG.E.128.CONSTANT`, or a pattern's name for the access."""
    access: Access
    operator: Operator = Operator.LD_CA
    """The PTX cache operator that behaves as this instruction does in L1."""
    priority: EvictionPriority = EvictionPriority.NORMAL
    source: str = ""
    """`file:line`, if the cubin has it."""
    estimated: bool = False
    """Its addresses were worked out, not recorded."""


@dataclass(frozen=True)
class Allocation:
    name: str
    start: int
    """A virtual address."""
    size: int
    pitch: int = 0
    """Bytes from one row to the next, if it is known to hold an array with rows."""

    def holds(self, lines: Numbers) -> NDArray[np.bool_]:
        return (lines >= self.start // LINE) & (lines * LINE < self.start + self.size)


class Requests(NamedTuple):
    """Arrays of one length, with an entry for each request."""

    line: Numbers
    """The virtual address divided by 128."""
    sectors: NDArray[np.uint8]
    """Bit i is set if the request touches the line's 32 B sector i. A pattern's idle turn has none."""
    used: NDArray[np.uint8]
    """How many bytes of the line it reads or writes, from 1 to 128."""
    instruction: NDArray[np.uint16]
    """An index into `Kernel.instructions`."""
    warp: NDArray[np.uint8]
    """Counted within the block."""
    tick: NDArray[np.int32]
    """When it was recorded: its place in the whole launch, in steps of a few thousand. Patterns give 0."""


class RequestSource(Protocol):
    def read(self, blocks: Numbers, starts: Numbers, stops: Numbers) -> Requests:
        """Requests `starts[i]` up to `stops[i]` of block `blocks[i]`, for each i in turn, joined.

        A block's requests are in the order in which it issued them. Several threads may call this at once.
        A call costs about a millisecond, so ask for tens of thousands of requests or more.
        """


@dataclass(frozen=True, eq=False)
class Pages:
    """Where the 2 MiB pages that a kernel touched lay in the memory of the card that ran it."""

    card_identity: str
    virtual: Numbers
    """Page numbers, ascending."""
    physical: Numbers


@dataclass(frozen=True, eq=False, kw_only=True)
class Launch:
    """All that is known of a launch besides its requests."""

    name: str
    grid: tuple[int, int, int]
    threads: int
    """In one block."""
    resident: int
    """How many blocks one SM holds at a time."""
    shared_bytes: int
    """Of one block. With `resident`, it decides how much of the SM's storage is left for L1."""
    instructions: tuple[Instruction, ...]
    allocations: tuple[Allocation, ...]
    """In the order of their addresses, and without overlap."""
    cluster: int = 1
    """Blocks in a cluster. They run in one GPC at the same time."""
    pages: Pages | None = None
    notes: tuple[str, ...] = ()
    """Sentences on what was estimated, which every result must repeat."""
    missing: tuple[str, ...] = ()
    """Sentences on accesses that are absent. A result from such a kernel is incomplete."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel(Launch):
    block_requests: Numbers
    """How many requests each block makes. Block (x, y, z) has the number x + X * (y + Y * z)."""
    source: RequestSource
    block_sm: Numbers | None = None
    """In a trace, the SM that ran each block, or -1 if it made no request."""
    block_partition: Numbers | None = None
    """The L2 partition on whose SMs each block must run. Only advice sets it, and not for clusters."""
    recording: Recording | None = None
    """It is there if the launch was traced with `--instructions`."""


def joined_ranges(starts: Numbers, counts: Numbers) -> Numbers:
    """The numbers of the ranges that have these starts and lengths, one range after another."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts))
