"""The compiled state machine behind `Caches`.

A cache is two arrays: its `setup`, one number a setting, and its `sets`, set × field × way. Records would
read better, but Numba passes them member by member, which triples both compile time and run time.
"""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache_rules import Case, Effect, L1Effect, Served
from gematlas.atlas_data.operations import Op
from gematlas.atlas_data.policy_steps import EMPTY, Ints, free_way, on_drop, on_evict, on_fill, on_hit, victim
from gematlas.atlas_data.units import SECTOR
from gematlas.engine.compiled import loop, step

# Fields of a way. The policy's state comes first.
ELIGIBLE, TAG, SECTORS, SHELTER, DIRTY, IS_COPY, NEXT_COPY, FIELDS = range(2, 10)
FIRST, NORMAL, LAST = range(3)
# Settings. The policy's code comes first, and L2's coherence table last.
LINE_SHIFT, SECTOR_BYTES, FILL_BYTES, DICE = range(4, 8)
SETS_PER_SM, SETS_PER_SLICE, LINES_PER_SLICE = range(8, 11)
COPY_WAYS, COPY_NEEDS_HOME, COPY_NEEDS_FILL, FAR_ATOMIC_BYTES = range(8, 12)
OBEYS_FIRST, LAST_WAYS, DIRTY_REPRIEVE, DIRTY_WAYS, COHERENCE = range(12, 17)

FILLS, PROMOTES, DROPS = int(Effect.FILLS), int(Effect.PROMOTES), int(Effect.DROPS)
USES = FILLS | PROMOTES
CLEARS, AS_FIRST, AS_LAST = int(L1Effect.CLEARS), int(L1Effect.FIRST), int(L1Effect.LAST)


@step
def choose(setup: Ints, ways: Ints) -> int:
    """The policy's victim among the eligible ways of one set."""
    setup[DICE] = setup[DICE] * 48271 % 2147483647
    return victim(setup, ways, ways[ELIGIBLE], setup[DICE] >> 4)


@step
def sector_mask(setup: Ints, address: int, size: int) -> int:
    """The sectors of the aligned `size` bytes around an address."""
    start = address & ((1 << setup[LINE_SHIFT]) - 1) & -size
    return int(((1 << size // SECTOR) - 1) << start // SECTOR)


@step
def find(ways: Ints, tag: int) -> int:
    for way in range(ways.shape[1]):
        if ways[TAG, way] == tag:
            return way
    return -1


@step
def holds(setup: Ints, ways: Ints, way: int, address: int) -> bool:
    return way >= 0 and ways[SECTORS, way] & sector_mask(setup, address, SECTOR) != 0


@step
def copy_slot(sets: Ints, copies: Ints, tag: int) -> int:
    """Where a line's copy is. `copies` is a hash table of slots, chained through NEXT_COPY."""
    slot, width = copies[tag % len(copies)], sets.shape[2]
    while slot >= 0 and sets[slot // width, TAG, slot % width] != tag:
        slot = sets[slot // width, NEXT_COPY, slot % width]
    return int(slot)


@step
def release(sets: Ints, copies: Ints, index: int, way: int) -> None:
    """Empties a way of L2."""
    width = sets.shape[2]
    if sets[index, IS_COPY, way]:
        bucket, slot = sets[index, TAG, way] % len(copies), index * width + way
        before = copies[bucket]
        if before == slot:
            copies[bucket] = sets[index, NEXT_COPY, way]
        else:
            while sets[before // width, NEXT_COPY, before % width] != slot:
                before = sets[before // width, NEXT_COPY, before % width]
            sets[before // width, NEXT_COPY, before % width] = sets[index, NEXT_COPY, way]
    for field in range(SECTORS, FIELDS):
        sets[index, field, way] = 0
    sets[index, TAG, way] = EMPTY


@step
def least_sheltered(ways: Ints) -> None:
    """Narrows the eligible ways by their eviction hints."""
    lowest = LAST
    for way in range(ways.shape[1]):
        if ways[ELIGIBLE, way] and ways[TAG, way] != EMPTY:
            lowest = min(lowest, ways[SHELTER, way])
    for way in range(ways.shape[1]):
        ways[ELIGIBLE, way] &= ways[SHELTER, way] <= lowest


@step
def choose_l2_way(setup: Ints, ways: Ints, is_copy: bool) -> int:
    copies = 0
    for way in range(ways.shape[1] if is_copy else 0):
        copies += ways[IS_COPY, way]
    among_copies = copies >= setup[COPY_WAYS]
    way = -1 if among_copies else free_way(setup, ways[TAG])
    if way >= 0:
        return way
    for way in range(ways.shape[1]):
        ways[ELIGIBLE, way] = ways[IS_COPY, way] if among_copies else 1
    least_sheltered(ways)
    clean = 0
    for way in range(ways.shape[1] if setup[DIRTY_REPRIEVE] else 0):
        clean += ways[ELIGIBLE, way] and not ways[DIRTY, way]
    for way in range(ways.shape[1] if clean else 0):
        ways[ELIGIBLE, way] &= not ways[DIRTY, way]
    way = choose(setup, ways)
    on_evict(setup, ways, way)
    return way


@step
def to_write_back(setup: Ints, ways: Ints) -> int:
    """The line that a look-up in this set cleans: the next victim, or the oldest of too many dirty ones."""
    dirty = 0
    for way in range(ways.shape[1]):
        ways[ELIGIBLE, way] = ways[DIRTY, way]
        dirty += ways[DIRTY, way]
    if dirty <= setup[DIRTY_WAYS]:
        if not dirty or free_way(setup, ways[TAG]) >= 0:
            return -1
        for way in range(ways.shape[1]):
            ways[ELIGIBLE, way] = 1
        least_sheltered(ways)
    return choose(setup, ways)


@step
def allocate_l2(setup: Ints, sets: Ints, copies: Ints, index: int, tag: int, is_copy: bool) -> int:
    ways, width = sets[index], sets.shape[2]
    way = choose_l2_way(setup, ways, is_copy)
    if setup[COPY_NEEDS_HOME] and ways[TAG, way] != EMPTY and not ways[IS_COPY, way]:
        slot = copy_slot(sets, copies, ways[TAG, way])
        if slot >= 0:
            release(sets, copies, slot // width, slot % width)
            on_drop(setup, sets[slot // width], slot % width)
    release(sets, copies, index, way)
    ways[TAG, way], ways[SHELTER, way] = tag, NORMAL
    if is_copy:
        ways[IS_COPY, way], ways[NEXT_COPY, way] = 1, copies[tag % len(copies)]
        copies[tag % len(copies)] = index * width + way
    on_fill(setup, ways, way)
    return way


@step
def shelter(setup: Ints, ways: Ints, way: int, op: int) -> None:
    """Applies an access's eviction hint. A line beyond the set's allowance displaces a sheltered one."""
    if op == Op.EVICT_FIRST and setup[OBEYS_FIRST]:
        ways[SHELTER, way] = FIRST
    elif op == Op.EVICT_LAST and setup[LAST_WAYS] and ways[SHELTER, way] != LAST:
        sheltered = 0
        for other in range(ways.shape[1]):
            ways[ELIGIBLE, other] = ways[SHELTER, other] == LAST
            sheltered += ways[ELIGIBLE, other]
        if sheltered >= setup[LAST_WAYS]:
            ways[SHELTER, choose(setup, ways)] = NORMAL
        ways[SHELTER, way] = LAST
    elif ways[SHELTER, way] == FIRST:
        ways[SHELTER, way] = NORMAL


@step
def access_l2(setup: Ints, sets: Ints, copies: Ints, op: int, address: int, home: int, mirror: int) -> int:
    tag, far = address >> setup[LINE_SHIFT], mirror >= 0
    index, way = home, find(sets[home], tag)
    served = Served.HOME.value if holds(setup, sets[home], way, address) else Served.DRAM.value
    size = setup[FILL_BYTES]
    if op == Op.STORE:
        case, served, size = Case.NEAR_STORE.value + far, Served.NOTHING.value, setup[SECTOR_BYTES]
    elif op == Op.DISCARD:
        case, served = Case.NEAR_DISCARD.value + far, Served.NOTHING.value
    elif op == Op.ATOMIC:
        case, size = Case.NEAR_ATOMIC.value + far, setup[FAR_ATOMIC_BYTES] if far else size
    elif far and holds(setup, sets[mirror], find(sets[mirror], tag), address):
        case, served = Case.COPY_LOAD.value, Served.COPY.value
    else:
        case = Case.NEAR_LOAD.value + far
        if far and setup[COPY_NEEDS_FILL] and sector_mask(setup, address, size) & ~sets[home, SECTORS, way]:
            served = Served.DRAM.value
    for is_copy in range(2):
        effect = setup[COHERENCE + 2 * case + is_copy]
        if is_copy and effect:
            slot = copy_slot(sets, copies, tag)
            index, way = (slot // sets.shape[2], slot % sets.shape[2]) if slot >= 0 else (mirror, -1)
        if way >= 0 and effect & DROPS:
            release(sets, copies, index, way)
            on_drop(setup, sets[index], way)
            continue
        cleaned = (
            to_write_back(setup, sets[index])
            if setup[DIRTY_REPRIEVE] and effect & USES and index >= 0
            else -1
        )
        if way >= 0 and effect & PROMOTES:
            on_hit(setup, sets[index], way)
        if way < 0 and effect & FILLS and index >= 0:
            way = allocate_l2(setup, sets, copies, index, tag, is_copy == 1)
        if cleaned >= 0:
            sets[index, DIRTY, cleaned] = 0
        if way >= 0 and effect:
            if served == Served.DRAM or not holds(setup, sets[index], way, address):
                sets[index, SECTORS, way] |= sector_mask(setup, address, size)
            if not is_copy and (op == Op.STORE or op == Op.ATOMIC):
                sets[index, DIRTY, way] = 1
            shelter(setup, sets[index], way, Op.LOAD.value if is_copy and op == Op.EVICT_LAST else op)
    return served


@step
def evict_l1(setup: Ints, ways: Ints) -> bool:
    """Evicts one line from a set of an L1, if it holds any."""
    held = 0
    for way in range(ways.shape[1]):
        ways[ELIGIBLE, way] = ways[TAG, way] != EMPTY
        held += ways[ELIGIBLE, way]
    if held:
        way = choose(setup, ways)
        ways[TAG, way] = EMPTY
        on_drop(setup, ways, way)
    return held > 0


@step
def allocate_l1(setup: Ints, sets: Ints, held: Ints, index: int, tag: int) -> int:
    ways, span = sets[index], setup[SETS_PER_SLICE]
    way = free_way(setup, ways[TAG])
    if way < 0:
        for other in range(ways.shape[1]):
            ways[ELIGIBLE, other] = 1
        least_sheltered(ways)
        way = choose(setup, ways)
        on_evict(setup, ways, way)
    if ways[TAG, way] == EMPTY and held[index // span] < setup[LINES_PER_SLICE]:
        held[index // span] += 1
    elif ways[TAG, way] == EMPTY:
        # A tag is free but the slice's data array is full: another set pays, or this one if none can.
        setup[DICE] = setup[DICE] * 48271 % 2147483647
        start = setup[DICE] >> 4
        for tried in range(span):
            distance = 1 + (start + tried) % (span - 1) if tried < span - 1 else 0
            if evict_l1(setup, sets[index // span * span + (index + distance) % span]):
                break
    ways[TAG, way], ways[SECTORS, way] = tag, 0
    on_fill(setup, ways, way)
    return way


@step
def clear_l1(setup: Ints, sets: Ints, held: Ints, first: int) -> None:
    for index in range(first, first + setup[SETS_PER_SM]):
        while evict_l1(setup, sets[index]):
            held[index // setup[SETS_PER_SLICE]] -= 1


@step
def access_l1(setup: Ints, sets: Ints, held: Ints, op: int, effect: int, address: int, index: int) -> bool:
    """Whether L1 served the access."""
    ways, tag, loads = sets[index], address >> setup[LINE_SHIFT], op != Op.STORE
    way = find(ways, tag)
    hit = loads and effect & PROMOTES != 0 and holds(setup, ways, way, address)
    if way >= 0 and effect & DROPS:
        ways[TAG, way] = EMPTY
        on_drop(setup, ways, way)
        held[index // setup[SETS_PER_SLICE]] -= 1
        return False
    if way >= 0 and effect & PROMOTES:
        on_hit(setup, ways, way)
    if way < 0 and effect & FILLS and setup[LINES_PER_SLICE]:
        way = allocate_l1(setup, sets, held, index, tag)
        ways[SHELTER, way] = FIRST if effect & AS_FIRST else LAST if effect & AS_LAST else NORMAL
    if way >= 0 and effect:
        ways[SECTORS, way] |= sector_mask(setup, address, setup[FILL_BYTES if loads else SECTOR_BYTES])
    return hit


@loop
def run(
    l1: Ints,
    l1_sets: Ints,
    l1_held: Ints,
    l2: Ints,
    l2_sets: Ints,
    copies: Ints,
    accesses: Ints,
    served: NDArray[np.uint8],
) -> None:
    """The rows of `accesses` are operations, SMs, addresses, L1 sets, home sets, copy sets and L1 effects."""
    for at in range(accesses.shape[1]):
        op, address, effect = accesses[0, at], accesses[2, at], accesses[6, at]
        index = accesses[1, at] * l1[SETS_PER_SM] + accesses[3, at]
        if effect & CLEARS:
            clear_l1(l1, l1_sets, l1_held, index - accesses[3, at])
            effect = 0
        if op == Op.SHARED or op == Op.CONTROL:
            served[at] = Served.NOTHING.value
        elif effect and access_l1(l1, l1_sets, l1_held, op, effect, address, index):
            served[at] = Served.L1.value
        else:
            served[at] = access_l2(l2, l2_sets, copies, op, address, accesses[4, at], accesses[5, at])
