"""Chooses a branch's way where a warp's next event can be reached by more than one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gematlas.atlas_data.traces.instructions.flow import MEETINGS, Flow
from gematlas.atlas_data.traces.kernel import Numbers

Edge = tuple[int, int]
"""A block's last instruction, and a block that follows it."""


class Chooser:
    """Takes the shortest way. It also counts what the events decided and what they left open."""

    ends_loops = False
    """Whether it knows when to leave a loop."""

    def __init__(self) -> None:
        self.weight = 1
        """How many warps the present walk stands for."""
        self.decided: Counter[Edge] = Counter()
        self.decided_visits: Counter[int] = Counter()
        self.open: set[int] = set()
        self.choices = 0

    def record(self, branch: int, ways: Sequence[int]) -> None:
        self.decided_visits[branch] += self.weight
        for way in ways:
            self.decided[branch, way] += self.weight

    def choose(
        self, branch: int, ways: Sequence[int], distances: Mapping[int, int], again: bool
    ) -> list[int]:
        """Returns the way of most lanes, followed by any that other lanes take.

        `again` says that the warp has passed the branch since its last event, so it may be in a loop.
        """
        self.open.add(branch)
        self.choices += 1
        ways = sorted(ways, key=distances.__getitem__)
        return self._pick(branch, ways if self.ends_loops or not again else ways[:1])

    def _pick(self, branch: int, ways: list[int]) -> list[int]:
        """Takes the ways in the order of their lengths."""
        return ways[:1]


class Longer(Chooser):
    """Takes the longest way that is not a loop."""

    def _pick(self, branch: int, ways: list[int]) -> list[int]:
        return _without_loops(branch, ways)[-1:]


class Alternating(Chooser):
    """Takes the ways that are not loops in turn."""

    def __init__(self) -> None:
        super().__init__()
        self._taken: Counter[Edge] = Counter()

    def _pick(self, branch: int, ways: list[int]) -> list[int]:
        way = min(_without_loops(branch, ways), key=lambda way: self._taken[branch, way])
        self._taken[branch, way] += self.weight
        return [way]


def _without_loops(branch: int, ways: list[int]) -> list[int]:
    return ways[:1] + [way for way in ways[1:] if way > branch and ways[0] > branch]


class Counted(Chooser):
    """Takes each way as often as the counters say, less the times for which events decided in `earlier`.

    If a branch's ways ran more often than the branch, its lanes diverged that often.
    """

    ends_loops = True

    def __init__(self, edges: Mapping[Edge, int], executions: Numbers, earlier: Chooser) -> None:
        super().__init__()
        left = {edge: max(0, count - earlier.decided[edge]) for edge, count in edges.items()}
        totals: Counter[int] = Counter()
        for (branch, _), count in left.items():
            totals[branch] += count
        visits = {
            branch: max(1, min(total, int(executions[branch]) - earlier.decided_visits[branch]))
            for branch, total in totals.items()
        }
        self._rates = {edge: min(1, count / visits[edge[0]]) for edge, count in left.items()}
        self._diverging = {branch for branch, total in totals.items() if total > visits[branch]}
        self._left = dict(edges)
        self._owed: dict[Edge, float] = defaultdict(float)

    def _pick(self, branch: int, ways: list[int]) -> list[int]:
        owed, weight = self._owed, self.weight
        # A way is dropped once it is used up, so no loop runs for ever.
        possible = [way for way in ways if self._left[branch, way] > 0] or ways[:1]
        for way in possible:
            owed[branch, way] += self._rates[branch, way] * weight
        first, *others = sorted(possible, key=lambda way: -owed[branch, way])
        chosen = [first]
        if branch in self._diverging:
            chosen += [way for way in others if owed[branch, way] > weight / 2]
            chosen.sort(key=lambda way: -self._rates[branch, way])
        for way in chosen:
            owed[branch, way] -= weight
            self._left[branch, way] -= weight
        return chosen


def edge_counts(flow: Flow, executions: Numbers) -> dict[Edge, int]:
    """How often warps went along each edge. The edges into a block sum to the count of its start."""
    counts: list[int] = executions.tolist()
    known = {
        (last, ways[0]): counts[last]
        for last, ways in flow.successors.items()
        if len(ways) == 1 and flow.mnemonics[last] not in (*MEETINGS, "EXIT")
    }
    into = [(counts[block], [(last, block) for last in lasts]) for block, lasts in flow.predecessors.items()]
    out_of = [(counts[last], [(last, way) for way in ways]) for last, ways in flow.successors.items()]

    def solve(sums: list[tuple[int, list[Edge]]], most_unknown: int, once: bool) -> bool:
        before = len(known)
        sums[:] = [(total, edges) for total, edges in sums if any(edge not in known for edge in edges)]
        for total, edges in sums:
            if 0 < len(unknown := [edge for edge in edges if edge not in known]) <= most_unknown:
                rest = max(0, total - sum(known.get(edge, 0) for edge in edges))
                shares = [min(counts[last], counts[way]) for last, way in unknown]
                known.update(
                    {e: rest * n // max(1, sum(shares)) for e, n in zip(unknown, shares, strict=True)}
                )
                if once:
                    break
        return len(known) > before

    del into[0]  # Warps also enter the first block at their start.
    # The edges out of a branch sum to its count only if it does not diverge, so that is the last resort.
    while solve(into, 1, False) or solve(out_of, 1, True) or solve(out_of, len(counts), True):
        pass
    return known
