"""The library of replacement policies. docs/methods/replacement.md describes each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache import policy_steps
from gematlas.atlas_data.cache.policy_steps import EMPTY, Family, Ints
from gematlas.atlas_data.util.errors import GemAtlasError

_AGE_BITS = (2, 3)
_ROLLS = 1 << 30


class PolicyError(GemAtlasError):
    """A policy does not exist, or not with this many ways."""


@dataclass(frozen=True)
class Policy:
    """One member of a family. The library has the usual ones, and a twin takes any."""

    name: str
    ways: int
    family: Family
    parameters: tuple[int, int, int] = (0, 0, 0)
    summary: str = ""

    @property
    def deterministic(self) -> bool:
        return self.family is not Family.RANDOM

    @property
    def fills_empty_ways(self) -> bool:
        return self.family is not Family.TREE or not self.parameters[0]

    @property
    def code(self) -> Ints:
        return np.array([self.family, *self.parameters], np.int64)

    def empty_state(self) -> Ints:
        return np.stack([np.arange(self.ways), np.zeros(self.ways)]).astype(np.int64)

    def trace(self, lines: Iterable[int], seed: int = 0) -> tuple[NDArray[np.bool_], Ints]:
        """From an empty set: whether each load hits, and the line in each way after it (-1: none)."""
        code, state = self.code, self.empty_state()
        tags = np.full(self.ways, EMPTY, np.int64)
        rng = np.random.default_rng(seed)
        hits, contents = [], []
        for line in lines:
            if not isinstance(line, int | np.integer) or not 0 <= line < 1 << 63:
                raise PolicyError(f"Lines are whole numbers from 0 up, and {line!r} is not.")
            roll = 0 if self.deterministic else int(rng.integers(_ROLLS))
            hits.append(policy_steps.access(code, state, tags, int(line), roll))
            contents.append(tags.copy())
        return np.array(hits, np.bool_), np.array(contents, np.int64).reshape(-1, self.ways)

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Whether each load hits, from an empty set."""
        if not self.deterministic:
            raise PolicyError(f"Replacement is {self.name}, so single hits and misses cannot be predicted.")
        return self.trace(lines)[0]


def recency(name: str, ways: int, *, enters: int, climbs: int, leaves: int, summary: str = "") -> Policy:
    """A queue, newest first: a line `enters` at one rank, `climbs` on a hit and `leaves` from another."""
    return Policy(name, ways, Family.RECENCY, (enters, climbs, leaves), summary)


@cache
def library(ways: int) -> tuple[Policy, ...]:
    """The candidates for a set of this many ways. Of two that behave alike, the plainer comes first."""
    if ways < 1:
        raise PolicyError(f"A set has at least one way, not {ways}.")
    last = ways - 1
    return (
        recency("lru", ways, enters=0, climbs=ways, leaves=last, summary="Least recently used"),
        recency("fifo", ways, enters=0, climbs=0, leaves=last, summary="First in, first out"),
        Policy("tree-plru", ways, Family.TREE, (0, 0, 0), "Tree pseudo-LRU; empty ways fill first"),
        Policy(
            "tree-plru-blind", ways, Family.TREE, (1, 0, 0), "Tree pseudo-LRU; empty ways wait their turn"
        ),
        Policy("mru-bits", ways, Family.MRU_BITS, (0, 0, 0), "One bit a way, cleared as the last one is set"),
        Policy("nru", ways, Family.RRIP, (1, 0, 1), "One bit a way, cleared when a miss finds all set"),
        recency("lip", ways, enters=last, climbs=ways, leaves=last, summary="LRU; new lines enter as oldest"),
        recency("mru", ways, enters=0, climbs=ways, leaves=0, summary="Most recently used"),
        *_segmented(ways),
        *_rrip(ways),
        Policy("random", ways, Family.RANDOM, (0, 0, 0), "Any line, at random"),
        Policy("random-not-mru", ways, Family.RANDOM, (1, 0, 0), "Any line but the newest, at random"),
    )


def policy_named(name: str, ways: int) -> Policy:
    policies = {policy.name: policy for policy in library(ways)}
    if name.lower() not in policies:
        raise PolicyError(f"There is no policy {name} for {ways} ways. There are: {', '.join(policies)}.")
    return policies[name.lower()]


def _segmented(ways: int) -> Iterable[Policy]:
    for protected in range(1, ways):
        summary = f"Segmented LRU that protects {protected} of {ways} ways"
        yield Policy(f"slru-{protected}", ways, Family.SEGMENTED, (protected, 0, 0), summary)
        if protected > 1:
            summary += "; every hit on a full protected segment first demotes its oldest line"
            yield Policy(f"slru-{protected}-demote", ways, Family.SEGMENTED, (protected, 1, 0), summary)


def _rrip(ways: int) -> Iterable[Policy]:
    for bits in _AGE_BITS:
        oldest = (1 << bits) - 1
        for age in sorted({0, 1, oldest - 1, oldest}):
            for priority, gain, hit in (("hp", oldest, "resets it"), ("fp", 1, "takes one off")):
                summary = f"RRIP with {bits}-bit ages; a new line has age {age}, and a hit {hit}"
                yield Policy(f"rrip{bits}-{priority}-{age}", ways, Family.RRIP, (oldest, age, gain), summary)
