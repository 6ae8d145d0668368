"""Keeps every launch under a second, so that a display's watchdog ends none.

Latency maps and contention are split into short launches. A program, a walk or a stream cannot be split:
each launch starts with empty caches. So one that could take too long is refused before it starts.
"""

from gematlas.atlas_data.model.card import Card
from gematlas.engine.devices.constant_walk import Walk
from gematlas.engine.devices.device import Stream, UnsupportedError
from gematlas.engine.devices.program import Pace, Program

LONGEST_SECONDS = 0.9

# Worst cases, in SM cycles: every access misses, in a far partition.
_ACCESS = 1500
_PER_ACCESS = {Pace.TIMED: _ACCESS, Pace.SERIAL: _ACCESS, Pace.TIMED_BULK: _ACCESS // 8, Pace.BULK: 16}
_CHANGE_OF_TURN = 4000
_BYTES_PER_CYCLE_OF_AN_SM, _BYTES_PER_CYCLE_OF_A_SLICE = 4, 16


def check_program(card: Card, program: Program) -> None:
    _check(card, sum(_CHANGE_OF_TURN + step.count * _PER_ACCESS[step.pace] for step in program.steps))


def check_walk(card: Card, walk: Walk) -> None:
    _check(card, sum(_CHANGE_OF_TURN + len(turn.accesses) * _ACCESS for turn in walk))


def check_stream(card: Card, stream: Stream) -> None:
    rate = _BYTES_PER_CYCLE_OF_AN_SM * len(stream.sms)
    if stream.lines is not None:
        rate = min(rate, _BYTES_PER_CYCLE_OF_A_SLICE)
    _check(card, stream.footprint * (stream.warm + stream.passes) // rate)


def _check(card: Card, cycles: int) -> None:
    seconds = cycles / (1e6 * card.sm_clock_mhz)
    if seconds > LONGEST_SECONDS:
        raise UnsupportedError(
            f"one launch could take {seconds:.1f} s, and none may take over 1 s: ask for fewer accesses"
        )
