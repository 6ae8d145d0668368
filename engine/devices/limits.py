"""The limits on one launch, which the CUDA device and the twin both enforce.

A launch must end within a second, or a display's watchdog may kill it. Latency maps and contention tests are
split into short launches. A program, a walk or a stream cannot be split, because every launch starts with
empty L1 and constant caches. One that could take too long is therefore refused before it starts.

A program also keeps its steps and its results in shared memory, so that they take no line of L2.
"""

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.devices.constant_walk import Walk
from gematlas.engine.devices.device import Stream, UnsupportedError
from gematlas.engine.devices.program import Pace, Program

MAX_LAUNCH_SECONDS = 0.9

# These are worst cases in SM cycles, in which every access misses in a far partition.
_MISS_CYCLES = 1500
_ACCESS_CYCLES = {
    Pace.TIMED: _MISS_CYCLES,
    Pace.SERIAL: _MISS_CYCLES,
    Pace.TIMED_BULK: _MISS_CYCLES // 8,
    Pace.BULK: 16,
}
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


def shared_needed(steps: int, timed_accesses: int, table_entries: int = 0) -> int:
    """Returns the shared memory that a program takes. A table that does not fit is read through L2."""
    fixed = _SINK_BYTES + _STEP_BYTES * steps + _RESULT_BYTES * timed_accesses
    return fixed + _TABLE_ENTRY_BYTES * table_entries


def table_fits(card: Card, program: Program) -> bool:
    """Tells whether the program's table fits in shared memory, where reading it disturbs no cache."""
    # Offsets of 16 GiB and more take two entries each.
    entries = len(program.table) * (1 + bool(program.table.max(initial=0) >> 34))
    needed = shared_needed(len(program.steps), program.timed_accesses, entries)
    return needed <= shared_room(card, program.carve_out)


def check_program(card: Card, program: Program) -> None:
    """Raises UnsupportedError if the program needs too much shared memory or could run for too long."""
    steps, timed = len(program.steps), program.timed_accesses
    needed, room = shared_needed(steps, timed), shared_room(card, program.carve_out)
    if needed > room:
        raise UnsupportedError(
            f"a program of {steps} steps and {timed} timed accesses needs {format_bytes(needed)} "
            f"of shared memory, and there is {format_bytes(room)}"
        )
    accesses = sum(step.count * _ACCESS_CYCLES[step.pace] for step in program.steps)
    _check_duration(card, steps * _HANDOVER_CYCLES + accesses)


def check_walk(card: Card, walk: Walk) -> None:
    _check_duration(card, sum(_HANDOVER_CYCLES + len(turn.accesses) * _MISS_CYCLES for turn in walk))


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
