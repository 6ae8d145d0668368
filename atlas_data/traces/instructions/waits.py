"""Keeps the tracer's own slowness out of waits on mbarriers.

A wait is a first poll and a loop of further polls, and only the poll that succeeds raises an event. Which one
does so depends on timing. So the event is moved to the first poll, and the counters say how many follow.
"""

import numpy as np

from gematlas.atlas_data.traces.instructions.flow import POLL, Flow
from gematlas.atlas_data.traces.instructions.model import Events, SassInstruction


def at_first_polls(code: tuple[SassInstruction, ...], events: Events) -> Events:
    polls = [at for at, one in enumerate(code) if one.opcode.startswith(POLL)]
    if not polls:
        return events
    raised = np.bincount(events.instruction, minlength=len(code))
    flow, first = Flow(code, raised, None), np.arange(len(code), dtype=np.int32)

    def poll_before(at: int) -> int | None:
        """The poll of the same mbarrier whose failure leads here, with no event between them."""
        start, guards = flow.first[at], {code[at].predicate}
        way = [*range(at - 1, start - 1, -1)]
        if len(entries := [last for last in flow.predecessors[start] if last != flow.last[at]]) == 1:
            way += range(entries[0], flow.first[entries[0]] - 1, -1)
            guards.add(code[entries[0]].predicate)
        for earlier in way:
            result, _, barrier = code[earlier].operands.partition(",")
            if code[earlier].opcode.startswith(POLL) and barrier == code[at].operands.partition(",")[2]:
                return earlier if guards & {f"@{result}", f"@!{result}"} else None
            if raised[earlier]:
                break
        return None

    # The polls of a retry follow one another, so each finds the first through the one before it.
    for at in polls:
        if (earlier := poll_before(at)) is not None:
            first[at] = first[earlier]
    return events._replace(instruction=first[events.instruction])
