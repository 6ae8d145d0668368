"""What caches do besides choosing a victim: the part of their behaviour that can differ between cards."""

from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag

from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.util.units import LINE, SECTOR


class Served(IntEnum):
    """Where an access found its data."""

    NOTHING = 0
    """Stores and discards wait for no data."""
    L1 = 1
    HOME = 2
    COPY = 3
    """A copy in the reader's partition."""
    DRAM = 4


class Effect(IntFlag):
    """What an access does to one of the places where its line can be."""

    NONE = 0
    FILLS = 1
    """If the line is absent, it is brought in."""
    PROMOTES = 2
    """If it is present, the policy counts a hit."""
    DROPS = 4
    USES = 3

    @property
    def title(self) -> str:
        return " and ".join(str(effect.name).lower() for effect in self) or "leaves alone"


class L1Effect(IntFlag):
    """What an operation does to its SM's L1."""

    NONE = 0
    FILLS = 1
    PROMOTES = 2
    """A present line stays, counts a hit, and serves a load."""
    DROPS = 4
    CLEARS = 8
    """All other lines are invalidated too."""
    FIRST = 16
    """The line that it fetches is the next victim."""
    LAST = 32
    """The line that it fetches is evicted only after ordinary lines."""
    USES = 3


_PLAIN_L1 = ((Op.LOAD_L1, L1Effect.USES), (Operator.PEEK, L1Effect.USES))


class Case(IntEnum):
    """The rows of the coherence table. Near is the line's home partition."""

    NEAR_LOAD = 0
    FAR_LOAD = 1
    """A far load that finds no copy."""
    NEAR_STORE = 2
    FAR_STORE = 3
    NEAR_ATOMIC = 4
    FAR_ATOMIC = 5
    NEAR_DISCARD = 6
    FAR_DISCARD = 7
    COPY_LOAD = 8
    """A far load that the copy serves."""

    @property
    def title(self) -> str:
        return "hit on the copy" if self is Case.COPY_LOAD else self.name.lower().replace("_", " ")


_PLAIN_COHERENCE = {
    Case.NEAR_LOAD: (Effect.USES, Effect.NONE),
    Case.FAR_LOAD: (Effect.USES, Effect.FILLS),
    Case.NEAR_STORE: (Effect.USES, Effect.DROPS),
    Case.FAR_STORE: (Effect.USES, Effect.PROMOTES),
    Case.NEAR_ATOMIC: (Effect.USES, Effect.DROPS),
    Case.FAR_ATOMIC: (Effect.USES, Effect.DROPS),
    Case.NEAR_DISCARD: (Effect.DROPS, Effect.DROPS),
    Case.FAR_DISCARD: (Effect.DROPS, Effect.DROPS),
    Case.COPY_LOAD: (Effect.NONE, Effect.PROMOTES),
}


@dataclass(frozen=True)
class Rules:
    l2_line_bytes: int = LINE
    l2_sector_bytes: int = SECTOR
    """The bytes that a store makes valid."""
    l2_fill_bytes: int = 2 * SECTOR
    """The bytes that a miss fetches."""
    l1_line_bytes: int = LINE
    l1_sector_bytes: int = SECTOR
    l1_fill_bytes: int = SECTOR
    l1_effects: tuple[tuple[Op | Operator, L1Effect], ...] = _PLAIN_L1
    """Operations that are not listed leave L1 alone."""
    coherence: tuple[tuple[Effect, Effect], ...] = tuple(_PLAIN_COHERENCE[case] for case in Case)
    """For each `Case`, its effect on the home line and on the copy."""
    copy_ways: int | None = None
    """The most ways of a set that copies can hold; by default all."""
    copy_needs_home: bool = False
    """Whether a copy is invalidated when its home line is evicted."""
    copy_needs_whole_fill: bool = False
    """Whether a far load misses unless the home line has every sector of a fill."""
    far_atomic_one_sector: bool = False
    """Whether a far atomic that misses fetches its own sector alone."""
    evict_first: bool = True
    """Whether a line with this hint is the next victim."""
    evict_last_ways: int = 1
    """Ways of a set in which lines with this hint outlive all others, under the default set-aside."""
    dirty_reprieve: bool = False
    """Whether clean lines are evicted first. A look-up in a full set then writes the next victim back."""
    dirty_ways: int | None = None
    """With more dirty lines than this in a set, a look-up writes the oldest back. By default, no limit."""

    def with_case(self, case: Case, home: Effect, copy: Effect) -> "Rules":
        table = list(self.coherence)
        table[case] = (home, copy)
        return replace(self, coherence=tuple(table))
