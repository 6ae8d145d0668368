"""A trace of accesses to one set, with what a device did, and its replay under a policy."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, AnySm, line_name, parse
from gematlas.atlas_data.model.policy_trials import Trace

HIT, MISS = "hit", "miss"


def sequence_text(accesses: Sequence[Access]) -> str:
    """Writes accesses without the marks that ask for a report, so that a device reports all of them."""
    return " ".join(str(access._replace(timed=False, expected=None)) for access in accesses)


def tag_name(tag: int) -> str:
    """Names a line by its tag: twice its number, plus 1 if its home is the far set."""
    return line_name(tag // 2) + "'" * (tag % 2)


@dataclass(frozen=True)
class AccessTrace:
    title: str
    accesses: Sequence[Access]
    observed: Sequence[str] | None = None
    """The device's outcomes, in the words of `gematlas replay`. That of a store or a discard is empty."""
    device: str = ""
    simulated: bool = False
    cycles: Sequence[int | None] = ()
    warm_up: int = 0
    """How many accesses are not scored, because the device's set did not start empty."""

    @staticmethod
    def stored(atlas: Atlas, trace: Trace) -> "AccessTrace":
        observed = None if trace.hits is None else [HIT if hit else MISS for hit in trace.hits]
        accesses, card = [Access(int(line)) for line in trace.lines], atlas.card
        return AccessTrace(trace.title, accesses, observed, card.title, card.simulated, (), trace.settle)

    @staticmethod
    def typed(text: str, observation: str, cache: str) -> "AccessTrace":
        """`observation` is the output of `gematlas replay --json`. That of another trace is ignored."""
        accesses, run = parse(text), json.loads(observation or "{}")
        rows = run.get("accesses", [])
        if run.get("cache") != cache or " ".join(row["access"] for row in rows) != sequence_text(accesses):
            return AccessTrace("A typed sequence", accesses)
        return AccessTrace(
            "A typed sequence",
            accesses,
            [row["device"] or "" for row in rows],
            run["device"],
            run["device"].endswith(("(simulated)", "(simulated, hypothetical)")),
            [row["cycles"] for row in rows],
            0 if run["starts_empty"] else len(rows),
        )

    @cached_property
    def only_near_loads(self) -> bool:
        return all(a.op is Op.LOAD and a.sm == AnySm.NEAR and not a.mirrored for a in self.accesses)

    @cached_property
    def tags(self) -> NDArray[np.int64]:
        return np.array([2 * access.line + access.mirrored for access in self.accesses])

    @property
    def is_scored(self) -> bool:
        return self.observed is not None and self.warm_up < len(self.accesses)

    @property
    def device_kind(self) -> str:
        return "Not run" if self.observed is None else "Twin" if self.simulated else "Card"


@dataclass(frozen=True)
class ReplayResult:
    """What one policy predicts for a trace."""

    trace: AccessTrace
    policy: Policy
    outcomes: Sequence[str]
    contents: NDArray[np.int64]
    """Access × set × way: the tag in each way after the access, or -1 for an empty way."""

    @staticmethod
    def of(atlas: Atlas, cache: str, trace: AccessTrace, policy: Policy) -> "ReplayResult":
        if trace.only_near_loads:
            hits, lines = policy.trace(access.line for access in trace.accesses)
            contents = np.where(lines >= 0, 2 * lines, -1)[:, None]
            return ReplayResult(trace, policy, [HIT if hit else MISS for hit in hits], contents)
        # The twin's caches are slow to import, and most traces do not need them.
        from gematlas.engine.run.replay import Replay

        results, contents = Replay(atlas, cache, trace.accesses).trace(policy)
        return ReplayResult(trace, policy, [result.value for result in results], contents)

    @cached_property
    def mispredicted(self) -> list[int]:
        """The scored accesses on which the device had another outcome."""
        observed = self.trace.observed
        return [] if observed is None else self.differences(observed, self.trace.warm_up)

    @cached_property
    def ways_drawn(self) -> list[int]:
        """How many ways of each set are drawn. Of two sets, the ways that stay empty are left out."""
        used = self.contents.max(axis=0) >= 0
        if len(used) == 1:
            return [self.policy.ways]
        return [int(np.flatnonzero(ways).max(initial=0)) + 1 for ways in used]

    @cached_property
    def victims(self) -> dict[int, list[tuple[int, int]]]:
        """For each access that removes lines, the set and the way of each."""
        before, after = self.contents[:-1], self.contents[1:]
        victims: dict[int, list[tuple[int, int]]] = {}
        for earlier, set_, way in np.argwhere((before >= 0) & (before != after)).tolist():
            victims.setdefault(earlier + 1, []).append((set_, way))
        return victims

    def differences(self, outcomes: Sequence[str], start: int = 0) -> list[int]:
        return [at for at in range(start, len(outcomes)) if outcomes[at] != self.outcomes[at]]

    def victim_names(self, at: int) -> str:
        return " ".join(tag_name(int(self.contents[at - 1, *place])) for place in self.victims.get(at, []))

    def explain(self, at: int) -> str:
        """Says what an access does, and gives the history of each line that it removes."""
        clauses, tags = [f"{self.policy.name}: {self.outcomes[at] or 'no outcome'}"], self.trace.tags
        for set_, way in self.victims.get(at, []):
            tag = int(self.contents[at - 1, set_, way])
            others = np.flatnonzero(self.contents[:at, set_, way] != tag)
            filled = int(others[-1]) + 1 if len(others) else 0
            is_copy = tag % 2 != set_
            verb = "evicts" if self.contents[at, set_, way] >= 0 else "drops"
            history = f"filled at access {filled + 1}"
            # With two sets, the coherence table decides which accesses count as a use.
            if self.trace.only_near_loads:
                used = int(np.flatnonzero(tags[:at] == tag)[-1])
                since = len(set(tags[used + 1 : at]))
                history += f", last used at {used + 1}, {since} other line{'s' * (since != 1)} since"
            clauses.append(f"it {verb} {'the copy of ' * is_copy}{tag_name(tag)} from way {way} ({history})")
        return "; ".join(clauses) + "."
