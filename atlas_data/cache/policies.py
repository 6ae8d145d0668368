"""The library of replacement policies. docs/methods/replacement.md describes each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.replacement.dispatch import EMPTY, load
from gematlas.atlas_data.cache.replacement.stack import empty_set
from gematlas.atlas_data.cache.replacement.state import Family, Parameters
from gematlas.atlas_data.util.errors import GemAtlasError

_RRPV_BITS = (2, 3)
"""The widths of RRPV in the library: those that the RRIP paper evaluates and processors use."""
_RANDOM_RANGE = 1 << 30
_PARAMETER_ORDER = {
    Family.RECENCY: ("insert_rank", "promote_ranks", "victim_rank"),
    Family.SEGMENTED: ("protected_ways", "always_demote"),
    Family.TREE: ("ignore_empty_ways",),
    Family.MRU_BITS: (),
    Family.RRIP: ("max_rrpv", "insert_rrpv", "hit_decrement"),
    Family.RANDOM: ("spare_newest",),
}


class PolicyError(GemAtlasError):
    """A policy does not exist, or not with this many ways."""


@dataclass(frozen=True, init=False)
class Policy(Parameters):
    """A named member of a family. The library has the usual ones, and a twin takes any."""

    name: str
    summary: str

    def __init__(
        self,
        name: str,
        ways: int,
        family: Family,
        parameters: Sequence[int] = (),
        summary: str = "",
        **named: Any,
    ) -> None:
        """Takes the family's parameters by name, or as `parameters` in the order of `_PARAMETER_ORDER`."""
        by_position: dict[str, Any] = dict(zip(_PARAMETER_ORDER[family], parameters, strict=False))
        super().__init__(family=Family(family), ways=ways, **by_position | named)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "summary", summary)

    @property
    def deterministic(self) -> bool:
        return self.family is not Family.RANDOM

    @property
    def fills_empty_ways(self) -> bool:
        return not self.ignore_empty_ways

    @property
    def parameters(self) -> tuple[int, ...]:
        """The family's parameters in order, padded with zeros to three."""
        return (*(int(getattr(self, name)) for name in _PARAMETER_ORDER[self.family]), 0, 0, 0)[:3]

    @property
    def code(self) -> NDArray[np.int64]:
        """The family and its parameters, as the simulator plug-in reads them."""
        return np.array([self.family, *self.parameters], np.int64)

    def empty_state(self) -> NDArray[np.int64]:
        return np.stack([np.arange(self.ways), np.zeros(self.ways)]).astype(np.int64)

    def trace(self, lines: Iterable[int], seed: int = 0) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """From an empty set, returns whether each load hits, and each way's line after it (-1 for none)."""
        state, tags = empty_set(self.ways), [EMPTY] * self.ways
        rng = np.random.default_rng(seed)
        hits, contents = [], []
        for line in lines:
            if not isinstance(line, int | np.integer) or not 0 <= line < 1 << 63:
                raise PolicyError(f"Lines are whole numbers from 0 up, and {line!r} is not.")
            random = 0 if self.deterministic else int(rng.integers(_RANDOM_RANGE))
            hits.append(load(self, state, tags, int(line), random))
            contents.append(tags.copy())
        return np.array(hits, np.bool_), np.array(contents, np.int64).reshape(-1, self.ways)

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Returns whether each load hits, from an empty set."""
        if not self.deterministic:
            raise PolicyError(f"Replacement is {self.name}, so single hits and misses cannot be predicted.")
        return self.trace(lines)[0]


def recency(name: str, ways: int, *, enters: int, climbs: int, leaves: int, summary: str = "") -> Policy:
    """Makes a recency policy from its `insert_rank`, `promote_ranks` and `victim_rank`, in that order."""
    member = partial(Policy, family=Family.RECENCY, ways=ways)
    return member(name, summary=summary, insert_rank=enters, promote_ranks=climbs, victim_rank=leaves)


@cache
def library(ways: int) -> tuple[Policy, ...]:
    """Returns the candidates for a set of this many ways. Of two that behave alike, the simpler is first."""
    if ways < 1:
        raise PolicyError(f"A set has at least one way, not {ways}.")
    last = ways - 1
    stack, tree, mru_bits, rrip, random = (
        partial(Policy, family=family, ways=ways)
        for family in (Family.RECENCY, Family.TREE, Family.MRU_BITS, Family.RRIP, Family.RANDOM)
    )
    return (
        stack("lru", summary="Least recently used", insert_rank=0, promote_ranks=ways, victim_rank=last),
        stack("fifo", summary="First in, first out", insert_rank=0, promote_ranks=0, victim_rank=last),
        tree("tree-plru", summary="Tree pseudo-LRU; empty ways fill first"),
        tree(
            "tree-plru-blind", summary="Tree pseudo-LRU; empty ways wait their turn", ignore_empty_ways=True
        ),
        mru_bits("mru-bits", summary="One bit a way, cleared as the last one is set"),
        rrip("nru", summary="One bit a way, cleared when a miss finds all set", max_rrpv=1, hit_decrement=1),
        stack(
            "lip",
            summary="LRU; new lines enter as oldest",
            insert_rank=last,
            promote_ranks=ways,
            victim_rank=last,
        ),
        stack("mru", summary="Most recently used", insert_rank=0, promote_ranks=ways, victim_rank=0),
        *_segmented(ways),
        *_rrip(ways),
        random("random", summary="Any line, at random"),
        random("random-not-mru", summary="Any line but the newest, at random", spare_newest=True),
    )


def policy_named(name: str, ways: int) -> Policy:
    policies = {policy.name: policy for policy in library(ways)}
    if name.lower() not in policies:
        raise PolicyError(f"There is no policy {name} for {ways} ways. There are: {', '.join(policies)}.")
    return policies[name.lower()]


def _segmented(ways: int) -> Iterable[Policy]:
    for protected in range(1, ways):
        member = partial(Policy, family=Family.SEGMENTED, ways=ways, protected_ways=protected)
        summary = f"Segmented LRU that protects {protected} of {ways} ways"
        yield member(f"slru-{protected}", summary=summary)
        if protected > 1:
            summary += "; every hit on a full protected segment first demotes its oldest line"
            yield member(f"slru-{protected}-demote", summary=summary, always_demote=True)


def _rrip(ways: int) -> Iterable[Policy]:
    """Yields RRIP with hit priority (hp) and with frequency priority (fp)."""
    for bits in _RRPV_BITS:
        max_rrpv = (1 << bits) - 1
        for rrpv in sorted({0, 1, max_rrpv - 1, max_rrpv}):
            member = partial(Policy, family=Family.RRIP, ways=ways, max_rrpv=max_rrpv, insert_rrpv=rrpv)
            for priority, decrement, hit in (("hp", max_rrpv, "resets it"), ("fp", 1, "takes one off")):
                summary = f"RRIP with {bits}-bit ages; a new line has age {rrpv}, and a hit {hit}"
                yield member(f"rrip{bits}-{priority}-{rrpv}", summary=summary, hit_decrement=decrement)
