"""What an SM can do to an address."""

from enum import IntEnum


class Op(IntEnum):
    """kernels/access.cu holds the same numbers."""

    LOAD = 0
    """A load that passes L1 by and is served by L2."""
    LOAD_L1 = 1
    ATOMIC = 2
    """An atomic add of zero: it is served at the home slice, and changes no data."""
    STORE = 3
    DISCARD = 4
    """Drops the line from L2 without writing it back."""
    EVICT_FIRST = 5
    EVICT_LAST = 6
    SHARED = 7
    """A shared-memory load; the address is ignored."""
    CONTROL = 8
    """Two shared-memory loads, the second waiting for the first: against SHARED, it gives the overhead."""

    @property
    def controls_cache(self) -> bool:
        """Older cards lack these."""
        return self in (Op.DISCARD, Op.EVICT_FIRST, Op.EVICT_LAST)
