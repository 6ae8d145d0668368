"""The compiled steps of L1: a sectored, write-through cache with more tags than room for data.

`sets`, `tags` and `lines` have a row for every set of every SM. `occupancy` counts the lines in each slice.
"""

from collections.abc import MutableSequence, Sequence

from gematlas.atlas_data.cache.cache_rules import L1Effect
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.replacement.dispatch import EMPTY, find_victim, on_evict, on_hit
from gematlas.engine.caches.compiled import step
from gematlas.engine.caches.records import CacheSet, Lines, Request, Settings
from gematlas.engine.caches.set_steps import (
    Tags,
    empty_way,
    every_way,
    fill,
    find_way,
    first_sector,
    invalidate,
    lowest_priority,
    next_random,
    valid_sectors,
    widen,
)

# Numba cannot combine the members of an IntFlag.
FILLS, PROMOTES, DROPS = int(L1Effect.FILLS), int(L1Effect.PROMOTES), int(L1Effect.DROPS)
CLEARS, EVICT_FIRST, EVICT_LAST = int(L1Effect.CLEARS), int(L1Effect.FIRST), int(L1Effect.LAST)


@step
def evict_one(cache: Settings, cache_set: CacheSet, tags: Tags, lines: Lines) -> None:
    invalidate(cache, cache_set, tags, lines, find_victim(cache, lines, cache_set.valid, next_random(cache)))


@step
def set_to_evict_from(cache: Settings, sets: Sequence[CacheSet], index: int) -> int:
    """Picks the set that gives up a line when set `index` has a free tag but its slice has no room.

    It is the first other set of the slice that holds a line, from a random start, or else the set itself.
    """
    count, start = cache.sets_per_slice, next_random(cache)
    first = index - index % count
    for tried in range(count - 1):
        other = first + (index + 1 + (start + tried) % (count - 1)) % count
        if sets[other].valid:
            return int(other)
    return index


@step
def clear_sm(
    cache: Settings,
    sets: Sequence[CacheSet],
    tags: Sequence[Tags],
    lines: Sequence[Lines],
    occupancy: MutableSequence[int],
    sm: int,
) -> None:
    for index in range(sm * cache.sets_per_sm, (sm + 1) * cache.sets_per_sm):
        while sets[index].valid:
            evict_one(cache, sets[index], tags[index], lines[index])
            occupancy[index // cache.sets_per_slice] -= 1


@step
def access(
    cache: Settings,
    all_sets: Sequence[CacheSet],
    all_tags: Sequence[Tags],
    all_lines: Sequence[Lines],
    occupancy: MutableSequence[int],
    request: Request,
) -> None:
    """Looks a request up, and takes the sectors that a load finds out of those that go on to L2."""
    effect, index = request.l1_effect, int(request.l1_set)
    cache_set, tags, lines = all_sets[index], all_tags[index], all_lines[index]
    tag, shift = request.address >> cache.line_shift, first_sector(cache, request.address)
    wanted, way = int(request.sectors) << shift, find_way(tags, tag)
    if way >= 0 and effect & DROPS:
        invalidate(cache, cache_set, tags, lines, way)
        occupancy[index // cache.sets_per_slice] -= 1
        return
    if way >= 0 and effect & PROMOTES:
        if request.op == Op.STORE:
            request.l1_hits = request.sectors  # The card's counters take a store's tag hit for a hit.
        else:
            request.l1_hits = (wanted & valid_sectors(lines, way)) >> shift
            request.l2_sectors &= ~request.l1_hits
        on_hit(cache, lines, way)
    if way < 0 and effect & FILLS and cache.lines_per_slice:
        way = empty_way(cache, cache_set)
        if way < 0:
            way = find_victim(cache, lines, lowest_priority(cache_set, every_way(cache)), next_random(cache))
            on_evict(cache, lines, way)
        if tags[way] == EMPTY:
            l1_slice = index // cache.sets_per_slice
            if occupancy[l1_slice] < cache.lines_per_slice:
                occupancy[l1_slice] += 1
            else:
                other = set_to_evict_from(cache, all_sets, index)
                evict_one(cache, all_sets[other], all_tags[other], all_lines[other])
        fill(cache, cache_set, tags, lines, way, tag)
        if effect & EVICT_FIRST:
            cache_set.evict_first |= 1 << way
        elif effect & EVICT_LAST:
            cache_set.evict_last |= 1 << way
    if way >= 0:
        lines[way].sectors |= widen(
            wanted, cache.store_sectors if request.op == Op.STORE else cache.fill_sectors
        )
