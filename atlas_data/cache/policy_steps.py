"""What each family of replacement policies does on a hit, a fill and an eviction.

These are plain functions over integer arrays, in the subset of Python that Numba compiles. An atlas calls
them as they are, and the engine compiles the very same ones for the twin and for inference.

A `code` is a family and three parameters. A `state` has two rows: a queue of the ways, in which rank 0 is
the newest, and a mark for each way, whose meaning the family gives. Sets of ways are bit masks.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
State = NDArray[np.integer]

QUEUE, MARK = 0, 1
EMPTY = -1
ALL_WAYS = -1


class Family(IntEnum):
    RECENCY = 0
    """Parameters: the rank of a new line; the ranks that a hit climbs; the rank that is evicted."""
    SEGMENTED = 1
    """Parameters: protected ways; whether a hit on a protected line also demotes. Mark: protected."""
    TREE = 2
    """Parameter: whether empty ways wait their turn. Mark w: the side to evict of the split before way w."""
    MRU_BITS = 3
    """Mark: recently used."""
    RRIP = 4
    """Parameters: the greatest age; a new line's age; what a hit takes off. Mark: age."""
    RANDOM = 5
    """Parameter: whether the newest line is spared."""


def on_hit(code: Ints, state: State, way: int) -> None:
    family = code[0]
    if family == Family.RECENCY:
        move(state, way, max(rank_of(state, way) - code[2], 0) if code[2] < state.shape[1] else 0)
    elif family == Family.SEGMENTED:
        protect(state, way, code[1], code[2])
    elif family == Family.RRIP:
        state[MARK, way] = max(state[MARK, way] - code[3], 0)
    else:
        on_fill(code, state, way)


def on_fill(code: Ints, state: State, way: int) -> None:
    family = code[0]
    if family == Family.RECENCY:
        move(state, way, code[1])
    elif family == Family.TREE:
        point_away(state, way)
    elif family == Family.MRU_BITS:
        state[MARK, way] = 1
        if marked(state) == state.shape[1]:
            for other in range(state.shape[1]):
                state[MARK, other] = other == way
    elif family == Family.RRIP:
        state[MARK, way] = code[2]
    else:
        state[MARK, way] = 0
        move(state, way, 0)


def on_drop(code: Ints, state: State, way: int) -> None:
    """The line left without another taking its place."""
    if code[0] == Family.RECENCY or code[0] == Family.SEGMENTED:
        move(state, way, state.shape[1] - 1)
    if code[0] != Family.TREE:
        state[MARK, way] = 0


def free_way(code: Ints, tags: Ints) -> int:
    """The empty way that a miss takes, or -1 if the policy has to choose."""
    if code[0] != Family.TREE or not code[1]:
        for way in range(len(tags)):
            if tags[way] == EMPTY:
                return way
    return -1


def victim(code: Ints, state: State, eligible: int, roll: int) -> int:
    """The way to evict among those `eligible`. Only random policies look at `roll`."""
    family, ways = code[0], state.shape[1]
    if family == Family.TREE:
        return follow_tree(state, eligible)
    best, best_score = -1, -(1 << 40)
    for rank in range(ways - 1, -1, -1):
        way, settled = int(state[QUEUE, rank]), False
        if not among(eligible, way):
            continue
        mark = state[MARK, way]
        if family == Family.RECENCY:
            score, settled = -abs(rank - code[3]), rank <= code[3]
        elif family == Family.SEGMENTED:
            score, settled = rank - ways if mark else rank, not mark
        elif family == Family.MRU_BITS:
            score = 0 if mark else 1
        elif family == Family.RRIP:
            score = int(mark)
        elif code[1]:
            score = -ways if rank == 0 else -((rank + roll) % max(ways - 1, 1))
        else:
            score = -((way + roll) % ways)
        if score >= best_score:
            best, best_score = way, score
        if settled:
            break
    return best


def on_evict(code: Ints, state: State, way: int) -> None:
    """A miss has chosen this way. RRIP gets there by ageing all lines."""
    if code[0] == Family.RRIP:
        years = code[1] - state[MARK, way]
        for other in range(state.shape[1]):
            state[MARK, other] = min(state[MARK, other] + years, code[1])


def access(code: Ints, state: State, tags: Ints, line: int, roll: int) -> bool:
    """One load in one set."""
    for way in range(len(tags)):
        if tags[way] == line:
            on_hit(code, state, way)
            return True
    way = free_way(code, tags)
    if way < 0:
        way = victim(code, state, ALL_WAYS, roll)
        on_evict(code, state, way)
    tags[way] = line
    on_fill(code, state, way)
    return False


def among(ways: int, way: int) -> bool:
    """The sign stands for all ways from 63 up, so `ALL_WAYS` fits a set of any size."""
    return ways >> min(way, 63) & 1 != 0


def rank_of(state: State, way: int) -> int:
    rank = state.shape[1] - 1
    while state[QUEUE, rank] != way:
        rank -= 1
    return int(rank)


def move(state: State, way: int, rank: int) -> None:
    before = rank_of(state, way)
    passed = state[QUEUE, rank : before + 1]
    for place in range(len(passed)):
        passed[place], way = way, int(passed[place])
    if before < rank:
        for place in range(before, rank):
            state[QUEUE, place] = state[QUEUE, place + 1]
        state[QUEUE, rank] = way


def marked(state: State) -> int:
    count = 0
    for way in range(state.shape[1]):
        count += int(state[MARK, way])
    return count


def protect(state: State, way: int, protected_ways: int, always_demotes: int) -> None:
    if marked(state) >= protected_ways and (always_demotes or not state[MARK, way]):
        rank = state.shape[1] - 1
        while rank > 0 and not state[MARK, state[QUEUE, rank]]:
            rank -= 1
        oldest = int(state[QUEUE, rank])
        state[MARK, oldest] = 0
        move(state, oldest, 0)
    state[MARK, way] = 1
    move(state, way, 0)


def point_away(state: State, way: int) -> None:
    low, high = 0, state.shape[1]
    while high - low > 1:
        split = (low + high) // 2
        state[MARK, split] = way < split
        low, high = (low, split) if way < split else (split, high)


def follow_tree(state: State, eligible: int) -> int:
    low, high = 0, state.shape[1]
    while high - low > 1:
        split = (low + high) // 2
        left = right = eligible == ALL_WAYS
        if eligible != ALL_WAYS:
            left, right = (
                (eligible & (1 << split) - 1) >> low != 0,
                (eligible & (1 << high) - 1) >> split != 0,
            )
        low, high = (split, high) if right and (state[MARK, split] or not left) else (low, split)
    return int(low)


STEPS = (
    on_hit,
    on_fill,
    on_drop,
    on_evict,
    free_way,
    victim,
    access,
    among,
    rank_of,
    move,
    marked,
    protect,
    point_away,
    follow_tree,
)
"""Every function above, for the engine to compile."""
