"""A sequence of accesses to one set: what a device did with it, and what a policy makes of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, Side, line_name, parse
from gematlas.atlas_data.model.policy_trials import Trace

HIT, MISS = "hit", "miss"


def spelled(accesses: Sequence[Access]) -> str:
    """Without the marks that ask for a report, so that a device reports every access."""
    return " ".join(str(access._replace(timed=False, expected=None)) for access in accesses)


def held_name(held: int) -> str:
    """A way holds twice a line's number, plus 1 for a line that is at home in the far set."""
    return line_name(held // 2) + "'" * (held % 2)


@dataclass(frozen=True)
class Story:
    title: str
    accesses: Sequence[Access]
    seen: Sequence[str] | None = None
    """The device's outcomes, in the words of `gematlas replay`; empty for a store or a discard."""
    device: str = ""
    simulated: bool = False
    cycles: Sequence[int | None] = ()
    settle: int = 0
    """This many accesses are not scored, because the device's set did not start empty."""

    @staticmethod
    def stored(atlas: Atlas, trace: Trace) -> "Story":
        seen = None if trace.hits is None else [HIT if hit else MISS for hit in trace.hits]
        accesses = [Access(int(line)) for line in trace.lines]
        return Story(trace.title, accesses, seen, atlas.card.title, atlas.card.simulated, (), trace.settle)

    @staticmethod
    def typed(text: str, observation: str, cache: str) -> "Story":
        """`observation` is what `gematlas replay --json` printed. It counts only for this sequence."""
        accesses, run = parse(text), json.loads(observation or "{}")
        rows = run.get("accesses", [])
        if run.get("cache") != cache or " ".join(row["access"] for row in rows) != spelled(accesses):
            return Story("A typed sequence", accesses)
        return Story(
            "A typed sequence",
            accesses,
            [row["device"] or "" for row in rows],
            run["device"],
            run["device"].endswith("(simulated)"),
            [row["cycles"] for row in rows],
            0 if run["starts_empty"] else len(rows),
        )

    @property
    def plain(self) -> bool:
        return all(a.op is Op.LOAD and a.sm == Side.NEAR and not a.mirrored for a in self.accesses)

    @property
    def held(self) -> NDArray[np.int64]:
        return np.array([2 * access.line + access.mirrored for access in self.accesses])


@dataclass(frozen=True)
class Telling:
    """The story under one policy."""

    story: Story
    policy: Policy
    outcomes: Sequence[str]
    contents: NDArray[np.int64]
    """Access × set × way: what is held after the access, as `held_name` reads it; -1 is nothing."""

    @staticmethod
    def of(atlas: Atlas, cache: str, story: Story, policy: Policy) -> "Telling":
        if story.plain:
            hits, lines = policy.trace(access.line for access in story.accesses)
            contents = np.where(lines >= 0, 2 * lines, -1)[:, None]
            return Telling(story, policy, [HIT if hit else MISS for hit in hits], contents)
        # The twin's caches are slow to import, and most sequences do without them.
        from gematlas.engine.run.replay import Replay

        results, contents = Replay(atlas, cache, story.accesses).trace(policy)
        return Telling(story, policy, [result.value for result in results], contents)

    @property
    def wrong(self) -> list[int]:
        """The scored accesses on which the device did otherwise."""
        return [] if self.story.seen is None else self.differences(self.story.seen, self.story.settle)

    @property
    def ways_drawn(self) -> list[int]:
        """For each set. Two sets are tall, so their ways that stay empty throughout are left out."""
        used = self.contents.max(axis=0) >= 0
        if len(used) == 1:
            return [self.policy.ways]
        return [int(np.flatnonzero(ways).max(initial=0)) + 1 for ways in used]

    def differences(self, outcomes: Sequence[str], start: int = 0) -> list[int]:
        return [at for at in range(start, len(outcomes)) if outcomes[at] != self.outcomes[at]]

    def gone(self, at: int) -> list[tuple[int, int]]:
        """The set and the way of each line that this access removes."""
        before = self.contents[max(at - 1, 0)]
        return [
            (int(side), int(way)) for side, way in np.argwhere((before >= 0) & (before != self.contents[at]))
        ]

    def explain(self, at: int) -> str:
        sentences = [f"{self.policy.name}: {self.outcomes[at] or 'no outcome'}"]
        for side, way in self.gone(at):
            held = int(self.contents[at - 1, side, way])
            others = np.flatnonzero(self.contents[:at, side, way] != held)
            filled = int(others[-1]) + 1 if len(others) else 0
            copy = held % 2 != side
            verb = "evicts" if self.contents[at, side, way] >= 0 else "drops"
            history = f"filled at access {filled + 1}"
            # With two sets, which accesses count as a use is the coherence table's to say.
            if self.story.plain:
                used = int(np.flatnonzero(self.story.held[:at] == held)[-1])
                since = len(set(self.story.held[used + 1 : at]))
                history += f", last used at {used + 1}, {since} other line{'s' * (since != 1)} since"
            sentences.append(f"it {verb} {'the copy of ' * copy}{held_name(held)} from way {way} ({history})")
        return "; ".join(sentences) + "."
