"""The programs of one call as arrays. A probe runs thousands, too many to check one by one."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.devices.program import Pace, Program, Step

Ints = NDArray[np.int64]


class Batch:
    """`op`, `sm`, `pace`, `first`, `count` and `stride` hold the fields of every step, in program order."""

    def __init__(self, programs: Sequence[Program]) -> None:
        self.carve_outs = [program.carve_out for program in programs]
        self.step_starts = starts_of([len(program.steps) for program in programs])
        fields = chain.from_iterable(chain.from_iterable(program.steps for program in programs))
        columns = np.fromiter(fields, np.int64).reshape(-1, len(Step._fields)).T.copy()
        self.op, self.sm, self.pace, self.first, self.count, self.stride = columns
        self.program: Ints = np.repeat(np.arange(len(programs)), np.diff(self.step_starts))
        """The program of each step."""
        self.timed: NDArray[np.bool_] = (self.pace == Pace.TIMED) | (self.pace == Pace.TIMED_BULK)
        self.timed_accesses = self.total(self.count * self.timed)

        tables = {id(program.table): program.table for program in programs}
        numbers = {key: number for number, key in enumerate(tables)}
        self.table: Ints = np.array([numbers[id(program.table)] for program in programs], np.int64)
        """The number of each program's table."""
        self.table_starts = starts_of([len(table) for table in tables.values()])
        self.entries: Ints = np.concatenate(
            [np.empty(0, np.int64), *tables.values()], dtype=np.int64, casting="unsafe"
        )
        """All tables, each of them once."""

    def __len__(self) -> int:
        return len(self.carve_outs)

    def total(self, values: NDArray[np.integer] | NDArray[np.bool_]) -> Ints:
        """Sums a value of each step over each program."""
        return np.diff(starts_of(values)[self.step_starts])

    def sms_by_program(self) -> list[list[int]]:
        sms, starts = self.sm.tolist(), self.step_starts.tolist()
        return [sms[starts[number] : starts[number + 1]] for number in range(len(self))]

    def offsets(self, steps: slice) -> Ints:
        """Returns the byte offset of every access of these steps."""
        first, count, stride = self.first[steps], self.count[steps], self.stride[steps]
        listed = stride == 0
        first = first + listed * self.table_starts[self.table[self.program[steps]]]
        stride, starts = stride + listed, starts_of(count)
        places = np.repeat(first - stride * starts[:-1], count)
        if listed.all():
            return np.asarray(self.entries.take(places + np.arange(starts[-1])))
        places += np.repeat(stride, count) * np.arange(starts[-1])
        in_table = np.repeat(listed, count)
        places[in_table] = self.entries.take(places[in_table])
        return np.asarray(places)


def starts_of(lengths: Sequence[int] | NDArray[np.integer] | NDArray[np.bool_]) -> Ints:
    """Returns where each of some consecutive pieces starts, followed by where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = np.cumsum(lengths)
    return starts
