"""The memory operations that a device program can issue."""

from enum import IntEnum


class Op(IntEnum):
    """An operation that can be timed. The numbers must match those in kernels/access.cu."""

    LOAD = 0
    """A load that bypasses L1 and is served by L2."""
    LOAD_L1 = 1
    ATOMIC = 2
    """An atomic add of zero: it is served at the home slice, and changes no data."""
    STORE = 3
    """Writes zeros to the whole sector."""
    DISCARD = 4
    """Drops the line from L2 without writing it back."""
    EVICT_FIRST = 5
    EVICT_LAST = 6
    SHARED = 7
    """A shared-memory load; the address is ignored."""
    CONTROL = 8
    """Two dependent shared-memory loads. Comparing them with SHARED gives the timing overhead."""

    @property
    def controls_cache(self) -> bool:
        """Whether this is a cache-control operation, which older cards lack."""
        return self in (Op.DISCARD, Op.EVICT_FIRST, Op.EVICT_LAST)


class Operator(IntEnum):
    """PTX's cache operators, which programs issue untimed. The numbers match kernels/operators.cu."""

    LD_CA = 16
    LD_CG = 17
    LD_CS = 18
    LD_LU = 19
    LD_CV = 20
    LD_NC = 21
    LD_EVICT_FIRST = 22
    LD_EVICT_LAST = 23
    LD_NO_ALLOCATE = 24
    LD_ACQUIRE = 25
    ST_WB = 26
    ST_CG = 27
    ST_CS = 28
    ST_WT = 29
    FENCE_CTA = 30
    FENCE_GPU = 31
    MARK = 32
    """A store of 1, where all others store 0."""
    PEEK = 33
    """A plain load. A timed step reports the value that it read, in place of a latency."""

    @property
    def in_l2(self) -> Op:
        """The operation as L2 sees it."""
        if self in (Operator.FENCE_CTA, Operator.FENCE_GPU):
            return Op.CONTROL
        return Op.STORE if self is Operator.MARK or self.name.startswith("ST_") else Op.LOAD
