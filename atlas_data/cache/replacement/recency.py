"""Policies that keep only a recency stack: LRU, FIFO, LIP and MRU."""

from gematlas.atlas_data.cache.replacement.stack import move_to_rank, oldest, rank_of
from gematlas.atlas_data.cache.replacement.state import Parameters, SetState, contains


def on_hit(policy: Parameters, state: SetState, way: int) -> None:
    rank = 0 if policy.promote_ranks >= policy.ways else max(rank_of(state, way) - policy.promote_ranks, 0)
    move_to_rank(state, way, rank)


def on_fill(policy: Parameters, state: SetState, way: int) -> None:
    move_to_rank(state, way, policy.insert_rank)


def find_victim(policy: Parameters, state: SetState, eligible: int) -> int:
    """Returns the eligible way nearest to the victim's rank, and the newer of two that are equally near."""
    way, victim, victim_distance = oldest(state), -1, policy.ways
    for rank in range(policy.ways - 1, -1, -1):
        if contains(eligible, way):
            if rank <= policy.victim_rank:
                return way if policy.victim_rank - rank <= victim_distance else victim
            victim, victim_distance = way, rank - policy.victim_rank
        way = int(state[way].newer)
    return victim
