"""The parameters of a replacement policy, and what it remembers about each way of a set.

Plain Python uses these classes as they are. Compiled code uses NumPy records with the same fields, whose
widths the annotations give. They are signed, since Numba makes a float of a signed and an unsigned integer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

import numpy as np

Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int64 = Annotated[int, np.int64]
Bit = Annotated[bool, np.bool_]

ALL_WAYS = -1
"""Groups of ways are bit masks. This one has every bit set."""


class Family(IntEnum):
    """The simulator plug-in reads these numbers."""

    RECENCY = 0
    SEGMENTED = 1
    TREE = 2
    MRU_BITS = 3
    RRIP = 4
    RANDOM = 5


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """Each family reads only its own parameters. Rank 0 is the most recently used position."""

    family: Annotated[Family, np.int64]
    ways: Int64
    insert_rank: Int64 = 0
    """Recency: the rank of a new line."""
    promote_ranks: Int64 = 0
    """Recency: how many ranks a hit moves a line up."""
    victim_rank: Int64 = 0
    """Recency: the rank that is evicted."""
    protected_ways: Int64 = 0
    """Segmented: the size of the protected segment."""
    always_demote: Bit = False
    """Segmented: whether even a hit on a protected line demotes one when the segment is full."""
    ignore_empty_ways: Bit = False
    """Tree: whether a miss follows the tree even while a way is empty."""
    max_rrpv: Int64 = 0
    """RRIP: the re-reference prediction value (RRPV) at which a line is evicted."""
    insert_rrpv: Int64 = 0
    """RRIP: the RRPV of a new line."""
    hit_decrement: Int64 = 0
    """RRIP: what a hit subtracts from the RRPV."""
    spare_newest: Bit = False
    """Random: whether the most recently used line is never the victim."""


@dataclass(slots=True)
class Way:
    """`older` and `newer` link the ways of a set into the recency stack."""

    older: Int16
    newer: Int16
    protected: Bit = False
    recently_used: Bit = False
    evict_right: Bit = False
    """The tree node that splits its ways just before this one points to its right half."""
    rrpv: Int8 = 0


SetState = Sequence[Way]
"""An entry for each way, and one more that is the head of the recency stack."""


def contains(ways: int, way: int) -> bool:
    """Tests a mask of ways. Its sign stands for every way from 63 up, so `ALL_WAYS` fits any set."""
    return ways >> min(way, 63) & 1 != 0
