"""Follows one warp through the code, from each of its events to the next."""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.traces.instructions.branches import Chooser
from gematlas.atlas_data.traces.instructions.flow import MEETINGS, Flow
from gematlas.atlas_data.traces.instructions.model import WarpPath

_MAX_NESTING = 32


@dataclass(eq=False, slots=True)
class _Group:
    """Lanes that run together."""

    lanes: int
    at: int
    """The instruction that they execute next."""
    returns: tuple[int, ...] = ()


class Walk:
    """Lanes move only when an event or a meeting needs them. Until then they wait where they diverged."""

    def __init__(
        self, flow: Flow, chooser: Chooser, lanes: int, instructions: list[int], masks: list[int]
    ) -> None:
        self._flow, self._chooser, self._instructions, self._masks = flow, chooser, instructions, masks
        self._groups = [_Group(lanes, 0)]
        self._barriers: dict[str, int] = {}
        """The lanes that each convergence barrier waits for."""
        self._upcoming = {-1: lanes}
        """Lanes by their next event. Entries before the present event are out of date."""
        self._runs: list[tuple[int, int, int, int]] = []
        """Consecutive instructions: the first, how many, their lanes, and the event of the first."""
        self._passed: dict[int, tuple[int, int]] = {}
        """For each branch, the event ahead and the chooser's count of rounds when it was last passed."""
        self._event = 0
        self.gaps = 0
        """How many events the code has no way to."""
        for self._event, (instruction, mask) in enumerate(zip(instructions, masks, strict=True)):
            self._raise(instruction, mask)
        if left := sum(group.lanes for group in self._groups):
            self.gaps += 1
            self._runs += [(flow.mnemonics.index("EXIT"), 1, left, -2)] if "EXIT" in flow.mnemonics else []

    def path(self) -> WarpPath:
        first, count, lanes, event = np.array(self._runs, np.int64).reshape(-1, 4).T
        instruction = np.arange(count.sum()) + np.repeat(first - count.cumsum() + count, count)
        mask, event = np.repeat(lanes, count), np.repeat(event, count)
        mask[self._flow.patched[instruction] & (event == -1)] = 0
        return WarpPath(instruction.astype(np.int32), mask.astype(np.uint32), event.clip(-1).astype(np.int32))

    def _raise(self, instruction: int, mask: int) -> None:
        flow, group = self._flow, self._gather(mask, instruction)
        self._runs.append((instruction, 1, mask, self._event))
        mnemonic, idle = flow.mnemonics[instruction], group.lanes & ~mask
        if idle and mnemonic in ("CALL", "RET"):
            self._split(group, idle, instruction + flow.conditional[instruction])
        elif idle and not flow.conditional[instruction]:
            self._split(group, idle, instruction)
        if mnemonic == "EXIT":
            group.lanes &= ~mask
            if not group.lanes:
                self._groups.remove(group)
        group.at = min(instruction + 1, len(flow.code) - 1)
        if mnemonic == "CALL" and (targets := flow.code[instruction].targets):
            group.at, group.returns = targets[0], (*group.returns[-_MAX_NESTING:], group.at)
        elif mnemonic == "RET" and group.returns:
            group.at, group.returns = group.returns[-1], group.returns[:-1]

    def _gather(self, lanes: int, goal: int, nesting: int = 0) -> _Group:
        """Brings lanes to an instruction, and returns their group."""
        if len(self._groups) == 1:
            # Most events follow the one before in a straight line.
            group = self._groups[0]
            if group.at <= goal <= self._flow.last[group.at] and group.lanes & lanes:
                self._run(group, goal)
                return group
        while True:
            needed = [group for group in self._groups if group.lanes & lanes]
            if not needed:
                self.gaps += 1
                self._groups.append(_Group(lanes, goal))
            elif behind := [group for group in needed if group.at != goal]:
                self._step(min(behind, key=lambda group: group.at), needed, lanes, goal, nesting)
            else:
                for other in needed[1:]:
                    self._merge(needed[0], other)
                return needed[0]

    def _step(self, group: _Group, needed: list[_Group], lanes: int, goal: int, nesting: int) -> None:
        """Runs a group to the goal or through the rest of its block."""
        flow, last = self._flow, self._flow.last[group.at]
        if flow.mnemonics[group.at] not in MEETINGS:
            for other in needed:
                if other is not group and (other.at, other.returns) == (group.at, group.returns):
                    self._merge(group, other)
        if group.at <= goal <= last:
            self._run(group, goal)
            return
        ways, loops = flow.for_warp.ways(last, goal)
        if not ways:
            ways, loops = flow.for_lane.ways(last, goal)
        if not ways:
            self.gaps += 1
            group.at = goal
            return
        self._run(group, last + 1)
        if len(flow.successors[last]) > 1:
            self._branch(group, last, ways, loops, lanes)
            return
        group.at = ways[0]
        if flow.mnemonics[last] == "BSSY":
            self._barriers[flow.code[last].operands.partition(",")[0]] = group.lanes
        elif flow.mnemonics[last] in MEETINGS and len(self._groups) > 1 and nesting < _MAX_NESTING:
            self._meet(group, last, nesting)

    def _branch(self, group: _Group, at: int, ways: list[int], loops: list[int], lanes: int) -> None:
        """Lanes that are not needed yet go along, unless that cuts them off from their own next event."""
        others = [
            (some, self._own_ways(at, some, goal) or ways)
            for some, goal in self._next_events(group.lanes & ~lanes)
        ]
        if self._circles(at):
            ways = ways[:1]
        ways = [way for way in ways if all(way in own for _, own in others)] or ways
        chosen = self._chooser.choose(at, ways, loops, [own[0] for _, own in others if ways[0] not in own])
        leaving: dict[int, int] = {}
        for some, own in others:
            if chosen[0] not in own and chosen[0] not in loops:
                leaving[own[0]] = leaving.get(own[0], 0) | some
        # Which lanes diverge between two events is unknown, so one lane stands for them.
        staying = group.lanes & lanes
        for way in chosen[1:]:
            if way not in leaving and staying & (staying - 1):
                leaving[way] = staying & -staying
                staying &= staying - 1
        for way, some in leaving.items():
            self._split(group, some, way)
        group.at = chosen[0]

    def _circles(self, at: int) -> bool:
        """Whether lanes have come back here although no loop was chosen. Only shortest ways surely end."""
        before, self._passed[at] = self._passed.get(at), (self._event, self._chooser.rounds)
        return before == self._passed[at]

    def _own_ways(self, at: int, lanes: int, goal: int) -> list[int]:
        """The ways to some lanes' next event. They take a loop only if they must."""
        ways, loops = self._flow.for_lane.ways(at, goal)
        later = goal == self._instructions[self._event] and not lanes & self._masks[self._event]
        # They raise the present event in a later round, so they must pass it by in this one.
        return loops if later and loops and not self._flow.conditional[goal] else ways

    def _meet(self, group: _Group, at: int, nesting: int) -> None:
        """Brings along the lanes that the group waits for, if they have no event to raise on the way."""
        flow, leads = self._flow, self._flow.for_lane.leads
        awaited = self._barriers.pop(flow.code[at].operands, 0) if flow.mnemonics[at] == "BSYNC" else -1
        self._groups.remove(group)
        for other in [one for one in self._groups if one.lanes & awaited and one.at == at + 1]:
            self._merge(group, other)
        while late := [
            other
            for other in self._groups
            if other.lanes & awaited
            and leads(other.at, at)
            and all(leads(at, goal) for _, goal in self._next_events(other.lanes))
        ]:
            other = self._gather(min(late, key=lambda one: one.at).lanes, at, nesting + 1)
            self._run(other, at + 1)
            self._merge(group, other)
        self._groups.append(group)

    def _next_events(self, lanes: int) -> list[tuple[int, int]]:
        """Returns the lanes in sets, each with the instruction of its next event."""
        if not lanes:
            return []
        upcoming, event = self._upcoming, self._event
        stale = sum(upcoming.pop(past) for past in [one for one in upcoming if one < event])
        while stale and event < len(self._masks):
            if some := stale & self._masks[event]:
                upcoming[event] = upcoming.get(event, 0) | some
                stale ^= some
            event += 1
        return [(some & lanes, self._instructions[at]) for at, some in upcoming.items() if some & lanes]

    def _run(self, group: _Group, stop: int) -> None:
        if stop > group.at:
            self._runs.append((group.at, stop - group.at, group.lanes, -1))
        group.at = stop

    def _split(self, group: _Group, lanes: int, at: int) -> _Group:
        group.lanes &= ~lanes
        self._groups.append(_Group(lanes, min(at, len(self._flow.code) - 1), group.returns))
        return self._groups[-1]

    def _merge(self, group: _Group, other: _Group) -> None:
        group.lanes |= other.lanes
        self._groups.remove(other)
