"""Access programs: ordered memory operations that a card and a twin run alike."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.operations import Op, Operator


class Pace(IntEnum):
    """How the accesses of one step are issued. kernels/program.cu holds the same numbers."""

    TIMED = 0
    """One at a time, in order, each with its latency reported. Stores and discards report 0."""
    SERIAL = 1
    """One at a time, in order."""
    BULK = 2
    """By all threads of the SM at once: fast, and only roughly in order."""
    TIMED_BULK = 3
    """Eight at a time, each with its latency reported: enough to tell a hit from a miss."""


class Step(NamedTuple):
    """`count` accesses by one SM. A step starts when the one before it has finished."""

    op: Op | Operator
    sm: int
    pace: Pace
    first: int
    """An index into the program's table or, with a stride, a byte offset."""
    count: int  # type: ignore[assignment]
    stride: int = 0
    """Bytes between accesses, or 0 to take consecutive entries of the table."""

    @property
    def timed(self) -> bool:
        return self.pace in (Pace.TIMED, Pace.TIMED_BULK)


@dataclass
class Program:
    """Steps over a table of byte offsets in a buffer, each a multiple of 4.

    A program starts with empty L1 caches, while L2 keeps what earlier programs left. Programs that share
    one table object upload it once.
    """

    table: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    steps: list[Step] = field(default_factory=list)
    carve_out: int | None = None
    """Bytes of shared memory that each SM is to set aside; by default, what the program needs."""

    def over(
        self, op: Op | Operator, sm: int, pace: Pace, start: int = 0, stop: int | None = None
    ) -> "Program":
        """Adds a step over `table[start:stop]`."""
        stop = len(self.table) if stop is None else stop
        if stop > start:
            self.steps.append(Step(op, int(sm), pace, int(start), int(stop - start)))
        return self

    def then(self, op: Op | Operator, sm: int, pace: Pace, offsets: ArrayLike) -> "Program":
        """Adds a step over new offsets."""
        start = len(self.table)
        self.table = np.concatenate([self.table, np.atleast_1d(np.asarray(offsets, np.int64))])
        return self.over(op, sm, pace, start)

    def sweep(self, op: Op, sm: int, pace: Pace, offset: int, count: int, stride: int) -> "Program":
        """Adds a step over evenly spaced offsets below 16 GiB, which need no room in the table."""
        if count > 0:
            self.steps.append(Step(op, int(sm), pace, int(offset), int(count), int(stride)))
        return self

    @property
    def sms(self) -> set[int]:
        return {step.sm for step in self.steps}

    @property
    def timed_accesses(self) -> int:
        return sum(step.count for step in self.steps if step.timed)
