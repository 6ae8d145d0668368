"""Hands each event of a cache set to the family of its policy."""

from collections.abc import MutableSequence

from gematlas.atlas_data.cache.replacement import mru_bits, random_victim, recency, rrip, segmented, tree_plru
from gematlas.atlas_data.cache.replacement.stack import move_to_rank
from gematlas.atlas_data.cache.replacement.state import ALL_WAYS, Family, Parameters, SetState

EMPTY = -1
"""The tag of a way that holds no line."""


def on_hit(policy: Parameters, state: SetState, way: int) -> None:
    if policy.family == Family.RECENCY:
        recency.on_hit(policy, state, way)
    elif policy.family == Family.SEGMENTED:
        segmented.on_hit(policy, state, way)
    elif policy.family == Family.RRIP:
        rrip.on_hit(policy, state, way)
    else:
        on_fill(policy, state, way)


def on_fill(policy: Parameters, state: SetState, way: int) -> None:
    if policy.family == Family.RECENCY:
        recency.on_fill(policy, state, way)
    elif policy.family == Family.SEGMENTED:
        segmented.on_fill(state, way)
    elif policy.family == Family.RRIP:
        rrip.on_fill(policy, state, way)
    elif policy.family == Family.TREE:
        tree_plru.on_access(policy, state, way)
    elif policy.family == Family.MRU_BITS:
        mru_bits.on_access(policy, state, way)
    else:
        random_victim.on_access(state, way)


def find_victim(policy: Parameters, state: SetState, eligible: int, random: int) -> int:
    """Returns the way to evict among the `eligible` ones, and changes nothing."""
    if policy.family == Family.RECENCY:
        return recency.find_victim(policy, state, eligible)
    if policy.family == Family.SEGMENTED:
        return segmented.find_victim(policy, state, eligible)
    if policy.family == Family.RRIP:
        return rrip.find_victim(policy, state, eligible)
    if policy.family == Family.TREE:
        return tree_plru.find_victim(policy, state, eligible)
    if policy.family == Family.MRU_BITS:
        return mru_bits.find_victim(policy, state, eligible)
    return random_victim.find_victim(policy, state, eligible, random)


def on_evict(policy: Parameters, state: SetState, victim: int) -> None:
    if policy.family == Family.RRIP:
        rrip.on_evict(policy, state, victim)


def on_invalidate(policy: Parameters, state: SetState, way: int) -> None:
    """Forgets a line that leaves without another taking its place."""
    if policy.family == Family.RECENCY or policy.family == Family.SEGMENTED:
        move_to_rank(state, way, policy.ways - 1)
    state[way].protected = state[way].recently_used = False
    state[way].rrpv = 0


def load(policy: Parameters, state: SetState, tags: MutableSequence[int], line: int, random: int) -> bool:
    """Runs one load through a set, and returns whether it hit."""
    victim = -1
    for way in range(policy.ways):
        if tags[way] == line:
            on_hit(policy, state, way)
            return True
        if victim < 0 and tags[way] == EMPTY and not policy.ignore_empty_ways:
            victim = way
    if victim < 0:
        victim = find_victim(policy, state, int(ALL_WAYS), random)
        on_evict(policy, state, victim)
    tags[victim] = line
    on_fill(policy, state, victim)
    return False
