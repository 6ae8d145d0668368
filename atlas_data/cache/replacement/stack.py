"""The recency stack of a set: a circular doubly linked list, so that an LRU update takes constant time.

The head is the entry after the last way. Its `older` is the newest way, and its `newer` is the oldest.
"""

from gematlas.atlas_data.cache.replacement.state import SetState, Way


def empty_set(ways: int) -> list[Way]:
    """Returns the state of an empty set, in which way 0 counts as the newest."""
    return [Way(older=(way + 1) % (ways + 1), newer=(way - 1) % (ways + 1)) for way in range(ways + 1)]


def oldest(state: SetState) -> int:
    return int(state[len(state) - 1].newer)


def rank_of(state: SetState, way: int) -> int:
    rank, newer = 0, state[way].newer
    while newer != len(state) - 1:
        rank, newer = rank + 1, state[newer].newer
    return rank


def move_to_rank(state: SetState, way: int, rank: int) -> None:
    moved, head = state[way], len(state) - 1
    state[moved.newer].older = moved.older
    state[moved.older].newer = moved.newer
    newer = head
    if rank == head - 1:
        newer = state[head].newer
    else:
        for _ in range(rank):
            newer = state[newer].older
    moved.newer, moved.older = newer, state[newer].older
    state[moved.older].newer = way
    state[newer].older = way
