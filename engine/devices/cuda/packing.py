"""Lays access programs out as kernels/program.cu reads them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.card import Card
from gematlas.engine.devices import limits
from gematlas.engine.devices.batch import Batch, Ints, starts_of

_WORD_BYTES = 4
_JOB_WORDS, _STEP_WORDS = 12, 4


@dataclass
class Wave:
    """The programs of one launch, each on SMs of its own."""

    jobs: NDArray[np.uint32]
    """For each SM, the position of its job among the words, or 0 if it has none."""
    carve_out: int | None
    shared_bytes: int = 0


class Packed(NamedTuple):
    words: NDArray[np.uint32]
    """An empty job, then every program's job, then all steps, and then all tables."""
    waves: list[Wave]
    result_ends: Ints


def pack(batch: Batch, card: Card, concurrent: bool) -> Packed:
    table_words = limits.table_words(batch)
    wide = table_words > np.diff(batch.table_starts)
    # The kernel reads 16 bytes at a time, so every table starts on such a boundary.
    table_places = starts_of(table_words + -table_words % 4)
    steps_start = _JOB_WORDS * (1 + len(batch))
    tables_start = steps_start + _STEP_WORDS * len(batch.op)
    words = np.zeros(tables_start + table_places[-1], np.uint32)

    shared_bytes, staged = limits.shared_use(card, batch)
    result_starts = starts_of(batch.timed_accesses)
    job_fields = (
        steps_start + _STEP_WORDS * batch.step_starts[:-1],
        np.diff(batch.step_starts),
        tables_start + table_places[batch.table],
        table_words[batch.table],
        wide[batch.table],
        staged,
        result_starts[:-1],
    )
    words[_JOB_WORDS:steps_start].reshape(-1, _JOB_WORDS)[:, : len(job_fields)] = np.stack(job_fields, 1)
    step_fields = (
        np.where(batch.stride, batch.first // _WORD_BYTES, batch.first),
        batch.count,
        batch.stride // _WORD_BYTES,
        batch.sm | batch.op << 16 | batch.pace << 24,
    )
    words[steps_start:tables_start] = np.stack(step_fields, 1).ravel()

    entries, starts = batch.entries // _WORD_BYTES, batch.table_starts.tolist()
    for number, place in enumerate((tables_start + table_places[:-1]).tolist()):
        table = entries[starts[number] : starts[number + 1]]
        words[place : place + table_words[number]] = table.view(np.uint32) if wide[number] else table
    return Packed(words, _waves(batch, card.sms, shared_bytes.tolist(), concurrent), result_starts[1:])


def _waves(batch: Batch, sms: int, shared_bytes: list[int], concurrent: bool) -> list[Wave]:
    waves: list[Wave] = []
    busy: set[int] = set()
    for number, (used, carve_out) in enumerate(zip(batch.sms_by_program(), batch.carve_outs, strict=True)):
        if not (concurrent and waves and waves[-1].carve_out == carve_out and busy.isdisjoint(used)):
            waves.append(Wave(np.zeros(sms, np.uint32), carve_out))
            busy.clear()
        busy.update(used)
        waves[-1].jobs[list(set(used))] = _JOB_WORDS * (1 + number)
        waves[-1].shared_bytes = max(waves[-1].shared_bytes, shared_bytes[number])
    return waves
