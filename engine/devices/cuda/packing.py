"""Lays access programs out as kernels/program.cu reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.devices.limits import shared_needed
from gematlas.engine.devices.program import Program

_WORD = 4
_JOB_WORDS = 12


@dataclass
class Wave:
    """The programs of one launch, each on SMs of its own."""

    jobs: NDArray[np.uint32]
    carve_out: int | None
    shared_bytes: int = 0


@dataclass
class Packed:
    waves: list[Wave] = field(default_factory=list)
    result_ends: list[int] = field(default_factory=list)
    _pieces: list[NDArray[np.uint32]] = field(default_factory=lambda: [np.zeros(_JOB_WORDS, np.uint32)])
    _length: int = _JOB_WORDS
    _tables: dict[int, tuple[int, int, bool]] = field(default_factory=dict)

    @property
    def words(self) -> NDArray[np.uint32]:
        return np.concatenate(self._pieces)

    def _append(self, words: NDArray[np.uint32]) -> int:
        position = self._length
        padding = -len(words) % 4  # jobs are read 16 bytes at a time
        self._pieces += [words, np.zeros(padding, np.uint32)]
        self._length += len(words) + padding
        return position

    def _table(self, table: NDArray[np.int64]) -> tuple[int, int, bool]:
        if id(table) not in self._tables:
            entries = np.asarray(table, np.int64) // _WORD
            wide = bool((entries >> 32).any())
            words = entries.view(np.uint32) if wide else entries.astype(np.uint32)
            self._tables[id(table)] = (self._append(words), len(words), wide)
        return self._tables[id(table)]

    def add(self, program: Program, room: int) -> tuple[int, int]:
        """Gives the position of the program's job and the shared memory that it takes."""
        table, table_words, wide = self._table(program.table)
        timed = program.timed_accesses
        needed = shared_needed(len(program.steps), timed)
        staged = needed + 4 * table_words <= room
        op, sm, pace, first, count, stride = np.array(program.steps, np.int64).reshape(-1, 6).T
        columns = (
            np.where(stride, first // _WORD, first),
            count,
            stride // _WORD,
            sm | op << 16 | pace << 24,
        )
        steps = self._append(np.stack(columns, 1).astype(np.uint32).ravel())
        results = self.result_ends[-1] if self.result_ends else 0
        self.result_ends.append(results + timed)
        job = np.zeros(_JOB_WORDS, np.uint32)
        job[:7] = (steps, len(program.steps), table, table_words, wide, staged, results)
        return self._append(job), needed + 4 * table_words * staged


def pack(programs: Sequence[Program], rooms: Sequence[int], sms: int, concurrent: bool) -> Packed:
    """`rooms` holds the shared memory that each program may take."""
    packed = Packed()
    for program, room in zip(programs, rooms, strict=True):
        position, shared_bytes = packed.add(program, room)
        actors = list(program.sms)
        last = packed.waves[-1] if concurrent and packed.waves else None
        if last is None or last.carve_out != program.carve_out or last.jobs[actors].any():
            last = Wave(np.zeros(sms, np.uint32), program.carve_out)
            packed.waves.append(last)
        last.jobs[actors] = position
        last.shared_bytes = max(last.shared_bytes, shared_bytes)
    return packed
