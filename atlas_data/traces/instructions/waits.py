"""Keeps the tracer's own slowness out of waits on mbarriers.

A wait is a first poll and a loop of further polls, and only the poll that succeeds raises an event. Which one
does so depends on timing. So the event is moved to the first poll, and the counters say how many follow.
"""

from collections.abc import Iterator

import numpy as np

from gematlas.atlas_data.traces.instructions.flow import POLL, Flow
from gematlas.atlas_data.traces.instructions.model import Events, SassInstruction


def at_first_polls(code: tuple[SassInstruction, ...], events: Events) -> Events:
    polled = np.flatnonzero(np.array([one.opcode.startswith(POLL) for one in code])[events.instruction])
    if not len(polled):
        return events
    flow = Flow(code, np.bincount(events.instruction, minlength=len(code)), None)
    starts = np.where(np.isin(polled, events.warp_starts), 0, events.instruction[polled - 1] + 1)
    pairs, inverse = np.unique(starts * np.int64(len(code)) + events.instruction[polled], return_inverse=True)
    instruction = events.instruction.copy()
    firsts = [_first_poll(flow, *divmod(pair, len(code))) for pair in pairs.tolist()]
    instruction[polled] = np.array(firsts)[inverse]
    return events._replace(instruction=instruction)


def _first_poll(flow: Flow, start: int, poll: int) -> int:
    """The earliest poll since `start` whose failure leads to this one. They all write the same predicate."""
    result, first = _first_operand(flow.code[poll]), None
    for at in _shortest_way(flow, start, poll):
        one = flow.code[at]
        tested = {one.predicate.lstrip("@!"), _first_operand(one) if one.targets else ""}
        if first is not None and result in tested and (one.targets or at == poll):
            return first
        if first is None and one.opcode.startswith(POLL) and _first_operand(one) == result:
            first = at
    return poll


def _shortest_way(flow: Flow, at: int, goal: int) -> Iterator[int]:
    if at >= len(flow.code) or not flow.for_lane.leads(at, goal):
        return
    while not at <= goal <= flow.last[at]:
        yield from range(at, flow.last[at] + 1)
        at = flow.for_lane.ways(flow.last[at], goal)[0][0]
    yield from range(at, goal + 1)


def _first_operand(one: SassInstruction) -> str:
    return one.operands.partition(",")[0].lstrip("!")
