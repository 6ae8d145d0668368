"""Chooses a branch's way where more than one leads to a warp's next event."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gematlas.atlas_data.traces.instructions.flow import Edge
from gematlas.atlas_data.traces.kernel import Numbers


class Chooser:
    """Takes the shortest way. It also counts what the events decided and what they left open."""

    def __init__(self) -> None:
        self.weight = 1
        """How many warps the present walk stands for."""
        self.choices = self.rounds = 0
        self.visits: Counter[int] = Counter()
        self.open_visits: Counter[int] = Counter()
        """Those with several ways that are no loop. `decided` has the ways taken at the others."""
        self.decided: Counter[Edge] = Counter()
        self.loop_exits: Counter[int] = Counter()
        """How often a warp could have gone round a loop without an event, and did not."""
        self.loop_rounds: Counter[int] = Counter()

    def choose(
        self, branch: int, ways: Sequence[int], loops: Sequence[int], others: Sequence[int]
    ) -> list[int]:
        """Returns the way of most lanes, followed by any that more lanes take.

        `ways` lead on, the shortest first, and `loops` come back to the branch. Lanes that have another
        event ahead may take `others`.
        """
        self.visits[branch] += self.weight
        self.choices += len(ways) > 1 or bool(loops)
        if loops and self._loops_again(branch):
            self.loop_rounds[branch] += self.weight
            self.rounds += 1
            return [loops[0]]
        if loops:
            self.loop_exits[branch] += self.weight
        if len(ways) > 1:
            self.open_visits[branch] += self.weight
            return self._pick(branch, ways)
        for way in {*ways, *others}:
            self.decided[branch, way] += self.weight
        return [*ways]

    def _loops_again(self, branch: int) -> bool:
        return False

    def _pick(self, branch: int, ways: Sequence[int]) -> list[int]:
        return [ways[0]]


class Longest(Chooser):
    def _pick(self, branch: int, ways: Sequence[int]) -> list[int]:
        return [ways[-1]]


class Alternating(Chooser):
    def __init__(self) -> None:
        super().__init__()
        self._taken: Counter[Edge] = Counter()

    def _pick(self, branch: int, ways: Sequence[int]) -> list[int]:
        way = min(ways, key=lambda way: self._taken[branch, way])
        self._taken[branch, way] += self.weight
        return [way]


class Counted(Chooser):
    """Takes each way as often as the counters say, spread evenly over the warps.

    `earlier` are the choosers of earlier passes over the launch, which show what the events decide. The
    first pass goes round no loop without an event, so the visits that it lacks are those loops' rounds.
    """

    def __init__(self, edges: Mapping[Edge, int], executions: Numbers, earlier: Sequence[Chooser]) -> None:
        super().__init__()
        first, last = (earlier[0], earlier[-1]) if earlier else (Chooser(), Chooser())
        self._shares = {edge: max(0, count - last.decided[edge]) for edge, count in edges.items()}
        self._totals: Counter[int] = Counter()
        for (branch, _), share in self._shares.items():
            self._totals[branch] += share
        self._open = {
            branch: int(executions[branch]) - last.visits[branch] + last.open_visits[branch]
            for branch in self._totals
        }
        self._rounds: dict[int, float] = {}
        for branch in last.loop_exits:
            lacking = max(0, int(executions[branch]) - first.visits[branch])
            # Several branches of one loop share its rounds.
            own = last.loop_rounds[branch] / max(1, last.visits[branch] - first.visits[branch])
            self._rounds[branch] = lacking * min(1, own or 1)
        self._exits = last.loop_exits
        self._owed: dict[Edge, float] = defaultdict(float)

    def _loops_again(self, branch: int) -> bool:
        done = min(1, (self.loop_exits[branch] + self.weight) / max(1, self._exits[branch]))
        return self.loop_rounds[branch] + self.weight / 2 <= self._rounds.get(branch, 0) * done

    def _pick(self, branch: int, ways: Sequence[int]) -> list[int]:
        owed, weight = self._owed, self.weight
        total = sum(self._shares[branch, way] for way in ways)
        # If a branch's ways ran more often than the branch, its lanes diverged that often.
        per_visit = min(len(ways), max(1, self._totals[branch] / max(1, self._open[branch])))
        for way in ways:
            owed[branch, way] += weight * min(1, per_visit * self._shares[branch, way] / max(1, total))
        first, *others = sorted(ways, key=lambda way: -owed[branch, way])
        chosen = [first, *(way for way in others if per_visit > 1 and owed[branch, way] > weight / 2)]
        for way in chosen:
            owed[branch, way] -= weight * bool(total)
        return sorted(chosen, key=lambda way: -self._shares[branch, way])
