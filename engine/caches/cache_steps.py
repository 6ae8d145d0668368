"""The compiled state machine behind `Caches`.

A cache is three arrays: its `setup`, one number a setting; its `tags`, set × word; and its `states`, set ×
field × way. Records would read better, but Numba passes them member by member, which triples both compile
time and run time. `words` and `state` are one set's part of the last two.
"""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Effect, L1Effect, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policy_steps import (
    EMPTY,
    Ints,
    State,
    free_way,
    on_drop,
    on_evict,
    on_fill,
    on_hit,
    victim,
)
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.caches.compiled import loop, step
from gematlas.engine.caches.prefetch import prefetch

# A set's words start with a tag for each way. Under COPY_NEEDS_HOME, the set of each line's copy follows.
# They end in masks of ways, and in the number of an L1 set's slice.
HELD, FIRST, LAST, DIRTY, COPIES, SLICE = range(-6, 0)
# Fields of a way. The policy's state comes first.
SECTORS, FIELDS = range(2, 4)
# Settings. The policy's code comes first, and L2's coherence table last.
WAYS, LINE_SHIFT, SECTOR_BYTES, FILL_BYTES, DICE = range(4, 9)
SETS_PER_SM, SETS_PER_SLICE, LINES_PER_SLICE = range(9, 12)
COPY_WAYS, COPY_NEEDS_HOME, COPY_NEEDS_FILL, FAR_ATOMIC_BYTES = range(9, 13)
OBEYS_FIRST, LAST_WAYS, DIRTY_REPRIEVE, DIRTY_WAYS, COHERENCE = range(13, 18)
# Rows of the accesses.
OP, SM, ADDRESS, L1_SET, HOME_SET, COPY_SET, IS_FAR, L1_EFFECT, ROWS = range(9)

FILLS, PROMOTES, DROPS = int(Effect.FILLS), int(Effect.PROMOTES), int(Effect.DROPS)
USES = FILLS | PROMOTES
CLEARS, AS_FIRST, AS_LAST = int(L1Effect.CLEARS), int(L1Effect.FIRST), int(L1Effect.LAST)
AHEAD = 6
"""Accesses by which sets are prefetched: all of them together outgrow the processor's caches."""
HOST_LINE = 64


@step
def count(ways: int) -> int:
    found = 0
    while ways:
        ways &= ways - 1
        found += 1
    return found


@step
def roll(setup: Ints) -> int:
    setup[DICE] = setup[DICE] * 48271 % 2147483647
    return int(setup[DICE] >> 4)


@step
def sector_mask(setup: Ints, address: int, size: int) -> int:
    """The sectors of the aligned `size` bytes around an address."""
    start = address & ((1 << setup[LINE_SHIFT]) - 1) & -size
    return int(((1 << size // SECTOR) - 1) << start // SECTOR)


@step
def find(setup: Ints, words: Ints, tag: int) -> int:
    found = 0
    for way in range(setup[WAYS]):  # With no early exit, the loop takes several tags at once.
        found += way + 1 if words[way] == tag else 0
    return found - 1


@step
def lacks(setup: Ints, state: State, way: int, address: int, size: int) -> bool:
    wanted = sector_mask(setup, address, size)
    return way < 0 or wanted & int(state[SECTORS, way]) != wanted


@step
def every_way(setup: Ints) -> int:
    return int((1 << setup[WAYS]) - 1)


@step
def empty_way(setup: Ints, words: Ints) -> int:
    """The one that a miss takes, or -1 if the policy has to choose."""
    return -1 if words[HELD] == every_way(setup) else free_way(setup, words[: setup[WAYS]])


@step
def least_sheltered(words: Ints, ways: int) -> int:
    """Narrows these ways by the eviction hints of their lines."""
    if ways & words[FIRST]:
        return int(ways & (words[FIRST] | ~words[HELD]))
    return int(ways & ~words[LAST]) if ways & words[HELD] & ~words[LAST] else ways


@step
def release(words: Ints, way: int) -> None:
    words[way] = EMPTY
    for mask in range(HELD, SLICE):
        words[mask] &= ~(1 << way)


@step
def drop(setup: Ints, words: Ints, state: State, way: int) -> None:
    release(words, way)
    on_drop(setup, state, way)


@step
def fill(setup: Ints, words: Ints, state: State, way: int, tag: int) -> None:
    release(words, way)
    words[way], state[SECTORS, way] = tag, 0
    words[HELD] |= 1 << way
    on_fill(setup, state, way)


@step
def choose_l2_way(setup: Ints, words: Ints, state: State, is_copy: bool) -> int:
    among_copies = is_copy and count(words[COPIES]) >= setup[COPY_WAYS]
    way = -1 if among_copies else empty_way(setup, words)
    if way < 0:
        ways = least_sheltered(words, words[COPIES] if among_copies else every_way(setup))
        if setup[DIRTY_REPRIEVE] and ways & ~words[DIRTY]:
            ways &= ~words[DIRTY]
        way = victim(setup, state, ways, roll(setup))
        on_evict(setup, state, way)
    return way


@step
def to_write_back(setup: Ints, words: Ints, state: State) -> int:
    """The line that a look-up in this set cleans: the next victim, or the oldest of too many dirty ones."""
    ways = words[DIRTY]
    if count(ways) <= setup[DIRTY_WAYS]:
        if empty_way(setup, words) >= 0:
            return -1
        ways = least_sheltered(words, every_way(setup))
    return victim(setup, state, ways, roll(setup))


@step
def drop_copy(setup: Ints, tags: Ints, states: State, index: int, tag: int) -> None:
    way = find(setup, tags[index], tag) if index >= 0 else -1
    if way >= 0:
        drop(setup, tags[index], states[index], way)


@step
def shelter(setup: Ints, words: Ints, state: State, way: int, op: int) -> None:
    """Applies an access's eviction hint. A line beyond the set's allowance displaces a sheltered one."""
    words[FIRST] &= ~(1 << way)
    if op == Op.EVICT_FIRST and setup[OBEYS_FIRST]:
        words[FIRST] |= 1 << way
        words[LAST] &= ~(1 << way)
    elif op == Op.EVICT_LAST and setup[LAST_WAYS] and not words[LAST] >> way & 1:
        if count(words[LAST]) >= setup[LAST_WAYS]:
            words[LAST] &= ~(1 << victim(setup, state, words[LAST], roll(setup)))
        words[LAST] |= 1 << way


@step
def seeks_copy(op: int, far: int) -> int:
    """Whether an access is likely to need the set of its line's copy."""
    return far | (Op.ATOMIC.value <= op <= Op.DISCARD.value)


@step
def access_l2(
    setup: Ints, tags: Ints, states: State, op: int, address: int, home: int, mirror: int, far: int
) -> int:
    tag = address >> setup[LINE_SHIFT]
    way = find(setup, tags[home], tag)
    copy = find(setup, tags[mirror], tag) if seeks_copy(op, far) and mirror >= 0 else -1
    served = Served.DRAM.value if lacks(setup, states[home], way, address, SECTOR) else Served.HOME.value
    size = setup[FILL_BYTES]
    if op == Op.STORE:
        case, served, size = Case.NEAR_STORE.value + far, Served.NOTHING.value, setup[SECTOR_BYTES]
    elif op == Op.DISCARD:
        case, served = Case.NEAR_DISCARD.value + far, Served.NOTHING.value
    elif op == Op.ATOMIC:
        case, size = Case.NEAR_ATOMIC.value + far, setup[FAR_ATOMIC_BYTES] if far else size
    elif far and not lacks(setup, states[mirror], copy, address, SECTOR):
        case, served = Case.COPY_LOAD.value, Served.COPY.value
    else:
        case = Case.NEAR_LOAD.value + far
        if far and setup[COPY_NEEDS_FILL] and lacks(setup, states[home], way, address, size):
            served = Served.DRAM.value
    for is_copy in range(1 + (mirror >= 0)):
        effect, index = setup[COHERENCE + 2 * case + is_copy], mirror if is_copy else home
        if not effect:
            continue
        words, state = tags[index], states[index]
        if is_copy:
            way = copy if seeks_copy(op, far) else find(setup, words, tag)
            if way < 0 and not far:
                break
        if way >= 0 and effect & DROPS:
            drop(setup, words, state, way)
            continue
        cleans = setup[DIRTY_REPRIEVE] and effect & USES and words[DIRTY]
        cleaned = to_write_back(setup, words, state) if cleans else -1
        if way >= 0 and effect & PROMOTES:
            on_hit(setup, state, way)
        if way < 0 and effect & FILLS:
            way = choose_l2_way(setup, words, state, is_copy == 1)
            if setup[COPY_NEEDS_HOME]:
                if (words[HELD] & ~words[COPIES]) >> way & 1:
                    drop_copy(setup, tags, states, words[setup[WAYS] + way], words[way])
                words[setup[WAYS] + way] = mirror
            fill(setup, words, state, way, tag)
            words[COPIES] |= is_copy << way
        if cleaned >= 0:
            words[DIRTY] &= ~(1 << cleaned)
        if way >= 0:
            if served == Served.DRAM or lacks(setup, state, way, address, SECTOR):
                state[SECTORS, way] |= sector_mask(setup, address, size)
            if not is_copy and (op == Op.STORE or op == Op.ATOMIC):
                words[DIRTY] |= 1 << way
            shelter(setup, words, state, way, Op.LOAD.value if is_copy and op == Op.EVICT_LAST else op)
    return served


@step
def evict_l1(setup: Ints, words: Ints, state: State) -> None:
    drop(setup, words, state, victim(setup, state, words[HELD], roll(setup)))


@step
def choose_l1_way(setup: Ints, tags: Ints, states: State, held: Ints, index: int) -> int:
    words, span = tags[index], setup[SETS_PER_SLICE]
    way = empty_way(setup, words)
    if way < 0:
        way = victim(setup, states[index], least_sheltered(words, every_way(setup)), roll(setup))
        on_evict(setup, states[index], way)
    if words[way] == EMPTY and held[words[SLICE]] < setup[LINES_PER_SLICE]:
        held[words[SLICE]] += 1
    elif words[way] == EMPTY:
        # A tag is free but the slice's data array is full: another set pays, or this one if none can.
        start = roll(setup)
        for tried in range(span):
            distance = 1 + (start + tried) % (span - 1) if tried < span - 1 else 0
            other = words[SLICE] * span + (index + distance) % span
            if tags[other, HELD]:
                evict_l1(setup, tags[other], states[other])
                break
    return way


@step
def clear_l1(setup: Ints, tags: Ints, states: State, held: Ints, first: int) -> None:
    for index in range(first, first + setup[SETS_PER_SM]):
        while tags[index, HELD]:
            evict_l1(setup, tags[index], states[index])
            held[tags[index, SLICE]] -= 1


@step
def access_l1(
    setup: Ints, tags: Ints, states: State, held: Ints, op: int, effect: int, address: int, index: int
) -> bool:
    """Whether L1 served the access."""
    words, state, tag, loads = tags[index], states[index], address >> setup[LINE_SHIFT], op != Op.STORE
    way = find(setup, words, tag)
    hit = loads and effect & PROMOTES != 0 and not lacks(setup, state, way, address, SECTOR)
    if way >= 0 and effect & DROPS:
        drop(setup, words, state, way)
        held[words[SLICE]] -= 1
        return False
    if way >= 0 and effect & PROMOTES:
        on_hit(setup, state, way)
    if way < 0 and effect & FILLS and setup[LINES_PER_SLICE]:
        way = choose_l1_way(setup, tags, states, held, index)
        fill(setup, words, state, way, tag)
        if effect & (AS_FIRST | AS_LAST):
            words[FIRST if effect & AS_FIRST else LAST] |= 1 << way
    if way >= 0:
        state[SECTORS, way] |= sector_mask(setup, address, setup[FILL_BYTES if loads else SECTOR_BYTES])
    return hit


@step
def prefetch_set(tags: Ints, states: State, index: int) -> None:
    for byte in range(0, tags.strides[0], HOST_LINE):
        prefetch(tags[index], byte)
    prefetch(tags[index], tags.strides[0] - 1)
    prefetch(states[index], 0)
    prefetch(states[index], states.strides[0] - 1)


@loop
def run(
    l1: Ints,
    l1_tags: Ints,
    l1_states: State,
    l1_held: Ints,
    l2: Ints,
    l2_tags: Ints,
    l2_states: State,
    accesses: Ints,
    served: NDArray[np.uint8],
) -> None:
    for at in range(len(served)):
        ahead = min(at + AHEAD, len(served) - 1)
        if accesses[L1_EFFECT, ahead]:
            prefetch_set(l1_tags, l1_states, accesses[SM, ahead] * l1[SETS_PER_SM] + accesses[L1_SET, ahead])
        prefetch_set(l2_tags, l2_states, accesses[HOME_SET, ahead])
        if seeks_copy(accesses[OP, ahead], accesses[IS_FAR, ahead]):
            prefetch_set(l2_tags, l2_states, accesses[COPY_SET, ahead])
        op, address, effect = accesses[OP, at], accesses[ADDRESS, at], accesses[L1_EFFECT, at]
        first = accesses[SM, at] * l1[SETS_PER_SM]
        index = first + accesses[L1_SET, at]
        if effect & CLEARS:
            clear_l1(l1, l1_tags, l1_states, l1_held, first)
            effect = 0
        if op == Op.SHARED or op == Op.CONTROL:
            served[at] = Served.NOTHING.value
        elif effect and access_l1(l1, l1_tags, l1_states, l1_held, op, effect, address, index):
            served[at] = Served.L1.value
        else:
            home, mirror, far = accesses[HOME_SET, at], accesses[COPY_SET, at], accesses[IS_FAR, at]
            served[at] = access_l2(l2, l2_tags, l2_states, op, address, home, mirror, far)
