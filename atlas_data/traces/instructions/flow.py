"""A kernel's control flow, and which ways through it raise no event."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from gematlas.atlas_data.traces.instructions.model import SassInstruction
from gematlas.atlas_data.traces.kernel import Numbers

Edge = tuple[int, int]
"""A block's last instruction, and a block that follows it."""

MEETINGS = ("BSYNC", "WARPSYNC")
"""Lanes that went different ways wait for one another at these."""
POLL = "SYNCS.PHASECHK"
"""It tests an mbarrier, and raises an event only if it succeeds."""
JUMPS = ("BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "CALL")
_ENDS = ("EXIT", "BPT", "KILL")
_CONTROL = (*JUMPS, *MEETINGS, *_ENDS, "RET", "BSSY")
_ACCESSES = ("LDG", "STG", "LDS", "STS", "LD", "ST", "LDSM", "STSM", "LDGSTS", "ATOMG", "ATOMS", "REDG")
_ALWAYS_PATCHED = (*_ACCESSES, "EXIT", "CALL", "RET", "SHFL")
_PATCHED_BY_FORM = ("BAR", "HGMMA")
"""If one of these raised an event, so would all that have its modifiers."""
_CONDITION = re.compile(r"!?U?P\d")


class Flow:
    """A basic block is named by its first instruction.

    `raised` counts each instruction's events, and `executions`, if known, how often warps ran it.
    """

    def __init__(self, code: Sequence[SassInstruction], raised: Numbers, executions: Numbers | None) -> None:
        self.code, self.mnemonics = code, [one.mnemonic for one in code]
        self._returns = tuple(
            at + 1
            for at, mnemonic in enumerate(self.mnemonics[:-1])
            if mnemonic == "CALL" and code[at].targets
        )
        controls = [at for at, mnemonic in enumerate(self.mnemonics) if mnemonic in _CONTROL]
        targets = {target for at in controls if self.mnemonics[at] in JUMPS for target in code[at].targets}
        self.blocks = sorted({0, *targets, *(at + 1 for at in controls)} - {len(code)})
        lengths = np.diff([*self.blocks, len(code)])
        self.first: list[int] = np.repeat(self.blocks, lengths).tolist()
        self.last: list[int] = np.repeat(lengths.cumsum(dtype=np.int64) - 1, lengths).tolist()
        """The first and the last instruction of each instruction's block."""
        ran = np.ones(len(code), bool) if executions is None else (executions > 0) | (raised > 0)
        self.successors = {
            last: tuple(one for one in self._following(last) if one < len(code) and ran[one])
            for last in dict.fromkeys(self.last)
        }
        self.predecessors: dict[int, list[int]] = {block: [] for block in self.blocks}
        for last, successors in self.successors.items():
            for block in successors if ran[last] else ():
                self.predecessors[block].append(last)
        seen = {code[at].opcode for at in np.flatnonzero(raised) if self.mnemonics[at] in _PATCHED_BY_FORM}
        self.conditional = [_is_conditional(one) or one.opcode.startswith(POLL) for one in code]
        unconditional = np.logical_not(self.conditional)
        expected = np.array([one.opcode in seen or one.mnemonic in _ALWAYS_PATCHED for one in code])
        if executions is not None:
            # One that has no guard and ran without ever raising an event was not patched after all.
            expected &= ~(ran & unconditional)
        self.patched = (raised > 0) | expected
        """Whether an instruction raises an event when a lane executes it."""
        certain = self.patched & unconditional
        always = certain if executions is None else certain | (raised > 0) & (raised >= executions)
        self.for_lane = Distances(self, np.flatnonzero(certain).tolist())
        """A lane passes a predicated instruction without an event."""
        self.for_warp = Distances(self, np.flatnonzero(always).tolist())
        """A warp does not, if the counters say that it raised an event every time."""

    def _following(self, at: int) -> tuple[int, ...]:
        one, mnemonic = self.code[at], self.mnemonics[at]
        if mnemonic == "RET":
            away = self._returns
        elif mnemonic in _ENDS:
            away = ()
        elif mnemonic in JUMPS and one.targets:
            away = one.targets
        else:
            return (at + 1,)
        return tuple(dict.fromkeys((at + 1, *away) if _is_conditional(one) else away))


def _is_conditional(one: SassInstruction) -> bool:
    """A branch or an exit can also have a predicate as its first operand."""
    second = one.mnemonic in _CONTROL and _CONDITION.match(one.operands)
    return bool(one.predicate not in ("", "@PT") or second or one.opcode in ("BRA.DIV", "BRA.CONV"))


class Distances:
    """Counts the instructions on the shortest way that passes none of the `obstacles`."""

    def __init__(self, flow: Flow, obstacles: list[int]) -> None:
        self._flow, self._obstacles = flow, obstacles
        self._to: dict[int, dict[int, int]] = {}
        self._ways: dict[tuple[int, int], tuple[list[int], list[int]]] = {}

    def to(self, goal: int) -> dict[int, int]:
        """By block. One that has no such way to the goal is absent."""
        if goal not in self._to:
            flow, found = self._flow, self._to.setdefault(goal, {})
            queue = [(goal - flow.first[goal], flow.first[goal])] * self._clear(flow.first[goal], goal)
            while queue:
                distance, block = heapq.heappop(queue)
                if block not in found:
                    found[block] = distance
                    for last in flow.predecessors[block]:
                        if self._clear(first := flow.first[last], last + 1):
                            heapq.heappush(queue, (distance + last + 1 - first, first))
        return self._to[goal]

    def ways(self, at: int, goal: int) -> tuple[list[int], list[int]]:
        """The blocks after `at` that lead to the goal, the nearest first.

        Those whose shortest way comes back to `at` are loops, and make a second list.
        """
        if (at, goal) not in self._ways:
            far = self.to(goal)
            ways = sorted((way for way in self._flow.successors[at] if way in far), key=far.__getitem__)
            loops = [way for way in ways[1:] if self.to(at).get(way) == far[way] - far[ways[0]] - 1]
            self._ways[at, goal] = [way for way in ways if way not in loops], loops
        return self._ways[at, goal]

    def leads(self, start: int, goal: int) -> bool:
        """Whether there is such a way. The start may lie within a block."""
        last = self._flow.last[start]
        if start <= goal <= last:
            return self._clear(start, goal)
        return self._clear(start, last + 1) and any(
            one in self.to(goal) for one in self._flow.successors[last]
        )

    def _clear(self, start: int, stop: int) -> bool:
        return bisect_left(self._obstacles, start) == bisect_left(self._obstacles, stop)
