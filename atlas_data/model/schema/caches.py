"""The findings that every cache has, as one group of keys."""

from dataclasses import dataclass
from typing import NamedTuple

from gematlas.atlas_data.model.schema.domains import (
    MAX_LIST_LENGTH,
    MAX_SETS,
    MAX_WAYS,
    PERCENT,
    TEXT,
    reals,
    texts,
    whole,
)
from gematlas.atlas_data.model.schema.keys import Key, MapKey, Section
from gematlas.atlas_data.util.units import KIB

SET_COUNT = whole(1, MAX_SETS)
WAY_COUNT = whole(1, MAX_WAYS)
BLOCK_SIZE = whole(1, 64 * KIB)
"""The size of a line, a sector or a fill."""


class PolicyKeys(NamedTuple):
    """What the search for a replacement policy gives."""

    best: Key[str]
    whole_sequences: Key[float]
    alike: Key[list[str]]
    candidates: MapKey
    agreement: MapKey


@dataclass(frozen=True, kw_only=True)
class CacheKeys:
    """The keys of one cache, for code that treats all caches alike."""

    name: str
    """The prefix of its keys, such as "const.l1"."""
    label: str
    bytes: Key[int]
    line_bytes: Key[int]
    sets: Key[int]
    """The sets of one slice."""
    ways: Key[int]
    latency: Key[float]
    search: PolicyKeys
    slices: Key[int] | None = None
    sector_bytes: Key[int] | None = None

    @property
    def policy(self) -> Key[str]:
        return self.search.best


def policy_keys(section: Section, cache: str, label: str) -> PolicyKeys:
    """Declares the results of the policy search for one cache."""
    return PolicyKeys(
        section.key(
            f"{cache}.policy",
            TEXT,
            "",
            f"{label} replacement policy",
            "The policy that chooses which line of a set to evict.",
        ),
        section.key(
            f"{cache}.policy.whole_sequences",
            PERCENT,
            "%",
            f"{label} sequences predicted exactly",
            "The share of held-out access sequences that the policy predicts without an error.",
        ),
        section.key(
            f"{cache}.policy.alike",
            texts(),
            "",
            f"{label} policies that fit equally",
            "Other policies that no experiment could tell from the chosen one.",
        ),
        section.map(
            f"{cache}.candidates",
            texts(),
            "policy",
            "",
            f"{label} candidate policies",
            "The policies that were tried, best first.",
        ),
        section.map(
            f"{cache}.agreement",
            reals(MAX_LIST_LENGTH),
            "policy",
            "",
            f"{label} candidate scores",
            "The share of accesses that each candidate policy predicts.",
        ),
    )
