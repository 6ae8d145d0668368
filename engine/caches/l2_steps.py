"""The compiled steps of L2: a sectored write-back cache whose partitions keep copies of each other's lines.

docs/methods/coherence.md and docs/methods/replacement.md explain the rules, and how each was measured.
"""

from collections.abc import Sequence

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.replacement.dispatch import find_victim, on_evict, on_hit
from gematlas.engine.caches.compiled import step
from gematlas.engine.caches.intrinsics import count_ones, unsigned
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
FILLS, PROMOTES, DROPS = int(Effect.FILLS), int(Effect.PROMOTES), int(Effect.DROPS)


@step
def choose_way(cache: Settings, cache_set: CacheSet, lines: Lines, is_copy: int) -> int:
    """Returns the way that a miss takes."""
    among_copies = is_copy and count_ones(cache_set.copies) >= cache.copy_ways
    way = -1 if among_copies else empty_way(cache, cache_set)
    if way < 0:
        eligible = lowest_priority(cache_set, cache_set.copies if among_copies else every_way(cache))
        if cache.clean_first and eligible & ~cache_set.dirty:
            eligible &= ~cache_set.dirty
        way = find_victim(cache, lines, eligible, next_random(cache))
        on_evict(cache, lines, way)
    return way


@step
def way_to_clean(cache: Settings, cache_set: CacheSet, lines: Lines) -> int:
    """Returns the way that a look-up writes back: the oldest of too many dirty ones, or the next victim."""
    eligible = cache_set.dirty
    if count_ones(eligible) <= cache.dirty_ways:
        if empty_way(cache, cache_set) >= 0:
            return -1
        eligible = lowest_priority(cache_set, every_way(cache))
    return find_victim(cache, lines, eligible, next_random(cache))


@step
def write_back(cache_set: CacheSet, lines: Lines, way: int, request: Request) -> None:
    request.written_back += count_ones(lines[way].dirty_sectors)
    lines[way].dirty_sectors = 0
    cache_set.dirty &= ~(1 << way)


@step
def apply_hint(cache: Settings, cache_set: CacheSet, lines: Lines, way: int, op: int) -> None:
    """Sets a line's eviction priority. One evict-last line too many displaces the oldest of them."""
    cache_set.evict_first &= ~(1 << way)
    if op == Op.EVICT_FIRST and cache.evict_first:
        cache_set.evict_first |= 1 << way
        cache_set.evict_last &= ~(1 << way)
    elif op == Op.EVICT_LAST and cache.evict_last_ways and not cache_set.evict_last >> way & 1:
        if count_ones(cache_set.evict_last) >= cache.evict_last_ways:
            cache_set.evict_last &= ~(
                1 << find_victim(cache, lines, cache_set.evict_last, next_random(cache))
            )
        cache_set.evict_last |= 1 << way


@step
def classify(cache: Settings, request: Request, wanted: int, at_home: int, in_copy: int) -> tuple[int, int]:
    """Notes where a request finds its sectors. Returns its row of the coherence table, and its fill size."""
    op, far = request.op, int(request.far)
    if op == Op.STORE:
        request.crossed = wanted * far
        return Case.NEAR_STORE.value + far, cache.store_sectors
    if op == Op.DISCARD:
        return Case.NEAR_DISCARD.value + far, cache.fill_sectors
    case, group, needed = Case.NEAR_LOAD.value + far, cache.fill_sectors, wanted
    if op == Op.ATOMIC:
        case, group = Case.NEAR_ATOMIC.value + far, cache.far_atomic_sectors if far else group
        request.crossed = wanted * far
    elif far:
        request.copy_misses = needed = wanted & ~in_copy
        if not needed:
            request.served = Served.COPY.value
            return Case.COPY_LOAD.value, group
        request.crossed = widen(needed, group) & ~in_copy
        if cache.copy_needs_whole_fill:
            needed = widen(needed, group)
    request.home_misses = needed & ~at_home
    request.fetched = widen(needed & ~at_home, group) & ~at_home
    request.served = Served.DRAM.value if request.fetched else Served.HOME.value
    return case, group


@step
def serve_plain_hit(
    cache: Settings,
    coherence: Sequence[Sequence[int]],
    all_sets: Sequence[CacheSet],
    all_tags: Sequence[Tags],
    all_lines: Sequence[Lines],
    request: Request,
) -> bool:
    """Does what `access` would for a load that only promotes one line, and returns whether this is one.

    Most requests of most kernels are, and this takes a third of the time.
    """
    far = int(request.far)
    # Near and far requests come at random, so arithmetic is faster here than a branch.
    index = request.home_set + far * (request.copy_set - request.home_set)
    effects = coherence[unsigned(Case.NEAR_LOAD.value + far * (Case.COPY_LOAD.value - Case.NEAR_LOAD.value))]
    if request.op != Op.LOAD or index < 0 or effects[1 - far] or effects[far] & ~FILLS != PROMOTES:
        return False
    cache_set, lines = all_sets[unsigned(index)], all_lines[unsigned(index)]
    way = find_way(all_tags[unsigned(index)], request.address >> cache.line_shift)
    if int(request.l2_sectors) << first_sector(cache, request.address) & ~valid_sectors(lines, way):
        return False
    cleaned = way_to_clean(cache, cache_set, lines) if cache_set.dirty and cache.clean_first else -1
    if cleaned >= 0:
        write_back(cache_set, lines, cleaned, request)
    on_hit(cache, lines, way)
    cache_set.evict_first &= ~(1 << way)
    request.served = Served.HOME.value + far * (Served.COPY.value - Served.HOME.value)
    request.home_way, request.copy_way = way | -far, way | far - 1
    return True


@step
def access(
    cache: Settings,
    coherence: Sequence[Sequence[int]],
    all_sets: Sequence[CacheSet],
    all_tags: Sequence[Tags],
    all_lines: Sequence[Lines],
    copy_sets: Sequence[Tags],
    request: Request,
) -> None:
    """Applies a request to the home set of its line, and then to the set of the line's copy."""
    op, home, copy = request.op, int(request.home_set), int(request.copy_set)
    tag = request.address >> cache.line_shift
    wanted = int(request.l2_sectors) << first_sector(cache, request.address)
    in_copy = 0
    copy_way = -1
    if request.far and copy >= 0:
        copy_way = find_way(all_tags[copy], tag)
        in_copy = valid_sectors(all_lines[copy], copy_way)
    way = find_way(all_tags[home], tag)
    case, group = classify(cache, request, wanted, valid_sectors(all_lines[home], way), in_copy)
    request.home_way = request.copy_way = -1
    for is_copy in range(1 + (copy >= 0)):
        effect, index = coherence[case][is_copy], copy if is_copy else home
        if not effect:
            continue
        cache_set, tags, lines = all_sets[index], all_tags[index], all_lines[index]
        if is_copy:
            way = copy_way if request.far else find_way(tags, tag)
            if way < 0 and not request.far:
                break
        if way >= 0 and effect & DROPS:
            invalidate(cache, cache_set, tags, lines, way)
            request.copy_dropped = is_copy != 0
            continue
        cleaned = -1
        if cache_set.dirty and cache.clean_first and effect & (FILLS | PROMOTES):
            cleaned = way_to_clean(cache, cache_set, lines)
        if way >= 0 and effect & PROMOTES:
            on_hit(cache, lines, way)
        if way < 0 and effect & FILLS:
            way = choose_way(cache, cache_set, lines, is_copy)
            if cache.copy_needs_home:
                other = copy_sets[index][way]
                if other >= 0 and (cache_set.valid & ~cache_set.copies) >> way & 1:
                    orphan = find_way(all_tags[other], tags[way])
                    if orphan >= 0:
                        invalidate(cache, all_sets[other], all_tags[other], all_lines[other], orphan)
                copy_sets[index][way] = copy
            write_back(cache_set, lines, way, request)
            fill(cache, cache_set, tags, lines, way, tag)
            cache_set.copies |= is_copy << way
        if cleaned >= 0:
            write_back(cache_set, lines, cleaned, request)
        if way < 0:
            continue
        # The home line is not asked for the sectors that the copy served.
        asked = int(request.copy_misses) if case == Case.FAR_LOAD else wanted
        arriving = asked & ~valid_sectors(lines, way) | int(request.fetched)
        lines[way].sectors |= widen(arriving, group)
        if is_copy:
            request.copy_way = way
        else:
            request.home_way = way
            if op == Op.STORE or op == Op.ATOMIC:
                cache_set.dirty |= 1 << way
                lines[way].dirty_sectors |= wanted
        apply_hint(cache, cache_set, lines, way, Op.LOAD.value if is_copy and op == Op.EVICT_LAST else op)
