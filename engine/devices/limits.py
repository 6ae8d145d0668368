"""The limits on one launch, which the CUDA device and the twin both enforce.

A launch must end within a second, or a display's watchdog may kill it. Latency maps and contention tests are
split into short launches. A program, a walk or a stream cannot be split, because every launch starts with
empty L1 and constant caches. One that could take too long is therefore refused before it starts.

A program also keeps its steps and its results in shared memory, so that they take no line of L2.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.devices.batch import Batch, Ints
from gematlas.engine.devices.cold_pairs import PAUSE_STEP_CYCLES, PairJob
from gematlas.engine.devices.constant_walk import Walk
from gematlas.engine.devices.device import Stream, UnsupportedError
from gematlas.engine.devices.program import Pace

N = TypeVar("N", int, Ints)

MAX_LAUNCH_SECONDS = 0.9
"""This leaves a tenth of the watchdog's second for the launch itself."""

# These are worst cases in SM cycles, in which every access misses in a far partition.
_MISS_CYCLES = 1500
_PACE_CYCLES = {
    Pace.TIMED: _MISS_CYCLES,
    Pace.SERIAL: _MISS_CYCLES,
    Pace.TIMED_BULK: _MISS_CYCLES // 8,
    Pace.BULK: 16,
}
_ACCESS_CYCLES = np.array([_PACE_CYCLES[pace] for pace in Pace])
_HANDOVER_CYCLES = 4000
_SM_BYTES_PER_CYCLE, _SLICE_BYTES_PER_CYCLE = 4, 16

# kernels/program.cu lays out its shared memory with these sizes.
_SINK_BYTES, _STEP_BYTES, _RESULT_BYTES = 16, 16, 2
_TABLE_ENTRY_BYTES = 4


def shared_room(card: Card, carve_out: int | None) -> int:
    """Returns the shared memory that a block may ask for. The driver keeps part of each carve-out."""
    if carve_out is None:
        return card.shared_bytes_per_block
    reserved = card.shared_bytes_per_sm - card.shared_bytes_per_block
    return max(0, min(carve_out, card.shared_bytes_per_sm) - reserved)


def shared_needed(steps: N, timed_accesses: N, table_entries: N | int = 0) -> N:
    """Returns the shared memory that a program takes. A table that does not fit is read through L2."""
    fixed = _SINK_BYTES + _STEP_BYTES * steps + _RESULT_BYTES * timed_accesses
    return fixed + _TABLE_ENTRY_BYTES * table_entries


def table_words(batch: Batch) -> Ints:
    """Returns the size of each table in words. One with an offset of 16 GiB or more takes two an entry."""
    wide = np.diff(np.searchsorted(np.flatnonzero(batch.entries >> 34), batch.table_starts)) > 0
    return np.asarray(np.diff(batch.table_starts) * (1 + wide))


def shared_use(card: Card, batch: Batch) -> tuple[Ints, NDArray[np.bool_]]:
    """Returns the shared memory that each program takes, and whether its table fits there."""
    steps, words = np.diff(batch.step_starts), table_words(batch)[batch.table]
    staged = shared_needed(steps, batch.timed_accesses, words) <= _rooms(card, batch)
    return shared_needed(steps, batch.timed_accesses, words * staged), staged


def check_batch(card: Card, batch: Batch) -> None:
    """Raises UnsupportedError if a program needs too much shared memory or could run for too long."""
    steps, timed = np.diff(batch.step_starts), batch.timed_accesses
    needed, room = shared_needed(steps, timed), _rooms(card, batch)
    for at in np.flatnonzero(needed > room):
        raise UnsupportedError(
            f"a program of {steps[at]} steps and {timed[at]} timed accesses needs "
            f"{format_bytes(int(needed[at]))} of shared memory, and there is {format_bytes(int(room[at]))}"
        )
    cycles = batch.total(_HANDOVER_CYCLES + batch.count * _ACCESS_CYCLES[batch.pace])
    _check_duration(card, int(cycles.max(initial=0)))


def _rooms(card: Card, batch: Batch) -> Ints:
    rooms = {carve_out: shared_room(card, carve_out) for carve_out in set(batch.carve_outs)}
    return np.array([rooms[carve_out] for carve_out in batch.carve_outs], np.int64)


def check_walk(card: Card, walk: Walk) -> None:
    _check_duration(card, sum(_HANDOVER_CYCLES + len(turn.accesses) * _MISS_CYCLES for turn in walk))


def check_pair_job(card: Card, job: PairJob, repeats: int) -> None:
    # Discarding the lines takes about as long as missing them.
    cycles = 2 * _MISS_CYCLES + PAUSE_STEP_CYCLES * np.broadcast_to(job.pauses, len(job.pairs))
    _check_duration(card, repeats * int(cycles.sum()))


def check_stream(card: Card, stream: Stream) -> None:
    rate = _SM_BYTES_PER_CYCLE * len(stream.sms)
    if stream.lines is not None:
        rate = min(rate, _SLICE_BYTES_PER_CYCLE)
    _check_duration(card, stream.footprint * (stream.warm + stream.passes) // rate)


def _check_duration(card: Card, cycles: int) -> None:
    seconds = cycles / (1e6 * card.sm_clock_mhz)
    if seconds > MAX_LAUNCH_SECONDS:
        raise UnsupportedError(
            f"one launch could take {seconds:.1f} s, and none may take over 1 s: ask for fewer accesses"
        )
