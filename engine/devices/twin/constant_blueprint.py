"""How a twin's constant and instruction caches behave."""

from dataclasses import dataclass

from gematlas.atlas_data.cache.policies import Policy


@dataclass(frozen=True)
class Level:
    line_bytes: int
    sets: int
    policy: Policy
    miss_cycles: float
    """How much longer an access takes if the next level serves it."""
    shared_by: str = "SM"
    """SM, TPC, GPC or card."""
    per_sm: int = 1
    """Caches in an SM, to which its warps go in turn."""
    masks: tuple[int, ...] | None = None
    """An XOR index; by default the line's number modulo the sets."""
    kernel_constants: tuple[int, ...] = ()
    """Offsets in another bank that the kernel has read into this cache before its walk starts."""


@dataclass(frozen=True)
class Queue:
    """The small instruction cache nearest to a warp, as one set that is first in, first out."""

    lines: int
    miss_cycles: float
    per_sm: int


@dataclass(frozen=True)
class ConstantBlueprint:
    """Cycles leave out `overhead`."""

    l0: Level
    l1: Level
    gcc: Level | None
    """The cache behind both, and behind the instruction cache. Without it, every miss goes to L2."""
    instructions: Level | None
    overhead: float
    immediate_cycles: float | None
    """None if instructions take no constants as operands."""
    uniform_cycles: float
    indexed_cycles: float
    uniform_shares_l0: bool = True
    """If not, ULDC has a cache of its own, shaped like L0."""
    instruction_queue: Queue | None = None
    call_cycles: float = 100
    code_offset: int = 0
    """Where the code starts, counted from the end of the bank."""
    prefetch_bytes: int = 0
    """Code that is fetched beyond the last instruction run."""
