"""Recovers every warp's instructions from a launch's events. docs/methods/tracing.md has the method."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.traces.format import MAX_WARP_INSTRUCTIONS, TraceError
from gematlas.atlas_data.traces.instructions.branches import Alternating, Chooser, Counted, Longest
from gematlas.atlas_data.traces.instructions.edge_counts import edge_counts
from gematlas.atlas_data.traces.instructions.flow import Flow
from gematlas.atlas_data.traces.instructions.model import WARP_LANES, Events, Paths, Recording, WarpPath
from gematlas.atlas_data.traces.instructions.waits import at_first_polls
from gematlas.atlas_data.traces.instructions.walk import Walk
from gematlas.atlas_data.traces.kernel import Numbers

TOLERANCE = 0.02
"""A total that is further than this from the counters' is called approximate."""
_VARIANTS = 32
"""Warps with equal events get at most this many different paths."""
_PASSES, _CLOSE_ENOUGH = 5, 0.01


class TooManyInstructionsError(TraceError):
    """Its message is a clause about the launch."""


class _Attempt(NamedTuple):
    of_warp: list[WarpPath]
    executions: Numbers
    gaps: int

    @property
    def total(self) -> int:
        return int(self.executions.sum())


def recover_paths(recording: Recording) -> Paths:
    if (counted := recording.executions) is not None and counted.sum() > MAX_WARP_INSTRUCTIONS:
        raise TooManyInstructionsError(
            f"it ran {counted.sum():,} warp instructions, and the limit is {MAX_WARP_INSTRUCTIONS:,}"
        )
    events = at_first_polls(recording.code, recording.events())
    flow = Flow(recording.code, np.bincount(events.instruction, minlength=len(recording.code)), counted)
    warps = _Warps(flow, events, int(np.prod(recording.block)))
    attempt, notes = _guessed(warps) if counted is None else _fitted(warps, flow, counted)
    if attempt.gaps:
        notes.append(f"The code has no way to {attempt.gaps:,} of its events, so the paths jump there.")
    return Paths(events, attempt.of_warp, attempt.total, tuple(notes))


class _Warps:
    """A launch's warps, in classes of equal events."""

    def __init__(self, flow: Flow, events: Events, threads: int) -> None:
        self._flow, self._events = flow, events
        in_block = [(1 << min(WARP_LANES, threads - first)) - 1 for first in range(0, threads, WARP_LANES)]
        self._starts: list[int] = events.warp_starts.tolist()
        both = events.instruction.astype(np.int64) << 32 | events.mask
        classes = defaultdict(list)
        for warp, (start, stop) in enumerate(zip(self._starts, self._starts[1:], strict=False)):
            classes[in_block[warp % len(in_block)], both[start:stop].tobytes()].append(warp)
        self._classes = [(lanes, warps) for (lanes, _), warps in classes.items()]

    def walk(self, chooser: Chooser) -> _Attempt:
        of_warp: dict[int, WarpPath] = {}
        executions, gaps = np.zeros(len(self._flow.code), np.int64), 0
        for lanes, warps in self._classes:
            own = slice(self._starts[warps[0]], self._starts[warps[0] + 1])
            instructions, masks = self._events.instruction[own].tolist(), self._events.mask[own].tolist()
            known: dict[bytes, WarpPath] = {}
            waiting = [warps[first::_VARIANTS] for first in range(min(_VARIANTS, len(warps)))]
            while waiting:
                some, choices = waiting.pop(), chooser.choices
                chooser.weight = len(some)
                walk = Walk(self._flow, chooser, lanes, instructions, masks)
                path = walk.path()
                path = known.setdefault(path.instruction.tobytes() + path.mask.tobytes(), path)
                of_warp.update(dict.fromkeys(some, path))
                np.add.at(executions, path.instruction, len(some))
                gaps += walk.gaps * len(some)
                if chooser.choices == choices and len(waiting) > 1:
                    waiting = [[warp for rest in waiting for warp in rest]]  # The events decide everything.
        return _Attempt([of_warp[warp] for warp in range(len(of_warp))], executions, gaps)


def _fitted(warps: _Warps, flow: Flow, counted: Numbers) -> tuple[_Attempt, list[str]]:
    """Each pass learns from the earlier ones. The one that is closest to each instruction's count is kept."""
    edges, total = edge_counts(flow, counted), max(1, int(counted.sum()))

    def error(attempt: _Attempt) -> float:
        return float(np.abs(attempt.executions - counted).sum()) / total

    choosers: list[Chooser] = [Counted(edges, counted, [])]
    best = warps.walk(choosers[0])
    while error(best) > _CLOSE_ENOUGH and choosers[0].choices and len(choosers) < _PASSES:
        choosers.append(Counted(edges, counted, choosers))
        best = min(best, warps.walk(choosers[-1]), key=error)
    if abs(excess := best.total / total - 1) > TOLERANCE:
        comparison = f"{abs(excess):.1%} {'more' if excess > 0 else 'fewer'}"
        return best, [f"Its paths have {comparison} instructions than the card ran."]
    # Errors can cancel in the total. An instruction in the wrong place is both a surplus and a lack.
    if (misplaced := error(best) / 2) > TOLERANCE:
        return best, [f"Its total is right, but {misplaced:.1%} of its instructions are not those that ran."]
    return best, []


def _guessed(warps: _Warps) -> tuple[_Attempt, list[str]]:
    attempt, notes = warps.walk(chooser := Alternating()), []
    if branches := len(chooser.open_visits):
        totals = attempt.total, warps.walk(Chooser()).total, warps.walk(Longest()).total
        notes.append(
            f"Without counters, the ways of {branches:,} of its branches are guessed. Taking the shorter or "
            f"the longer way at each gives it from {min(totals):,} to {max(totals):,} instructions."
        )
    if loops := len(chooser.loop_exits):
        notes.append(
            f"Without counters, it is unknown how often {loops:,} of its branches repeat a loop that raises "
            "no event. None does here, so it may have many times as many instructions."
        )
    return attempt, notes
