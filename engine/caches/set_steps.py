"""The compiled steps that L1 and L2 share. Each works on one set."""

from collections.abc import MutableSequence

from gematlas.atlas_data.cache.replacement.dispatch import EMPTY, on_fill, on_invalidate
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.caches.compiled import step
from gematlas.engine.caches.intrinsics import count_ones
from gematlas.engine.caches.records import CacheSet, Lines, Settings

Tags = MutableSequence[int]


@step
def next_random(cache: Settings) -> int:
    """Advances the cache's Lehmer generator (MINSTD)."""
    cache.rng = cache.rng * 48271 % 2147483647
    return int(cache.rng >> 4)


@step
def first_sector(cache: Settings, address: int) -> int:
    return int((address & (1 << cache.line_shift) - 1) // SECTOR)


@step
def widen(sectors: int, group: int) -> int:
    """Extends a mask to whole aligned groups of 1, 2, 4 or 8 sectors."""
    if group >= 2:
        sectors |= (sectors & 0x55) << 1 | (sectors & 0xAA) >> 1
    if group >= 4:
        sectors |= (sectors & 0x33) << 2 | (sectors & 0xCC) >> 2
    if group >= 8 and sectors:
        sectors = 0xFF
    return sectors


@step
def find_way(tags: Tags, tag: int) -> int:
    """Returns the way that has this tag, or -1."""
    found = 0
    for way in range(len(tags)):  # Without an early exit, the compiler compares several tags at once.
        found += way + 1 if tags[way] == tag else 0
    return found - 1


@step
def valid_sectors(lines: Lines, way: int) -> int:
    """Returns no sectors for way -1: that is the head of the recency stack, which holds no line."""
    return int(lines[way].sectors)


@step
def every_way(cache: Settings) -> int:
    return int((1 << cache.ways) - 1)


@step
def empty_way(cache: Settings, cache_set: CacheSet) -> int:
    """Returns the lowest empty way, or -1 if the policy has to choose a victim."""
    if cache_set.valid == every_way(cache) or cache.ignore_empty_ways:
        return -1
    return count_ones(cache_set.valid & ~(cache_set.valid + 1))


@step
def lowest_priority(cache_set: CacheSet, ways: int) -> int:
    """Narrows these ways to those with the lowest eviction priority among them."""
    if ways & cache_set.evict_first:
        return int(ways & (cache_set.evict_first | ~cache_set.valid))
    if ways & cache_set.valid & ~cache_set.evict_last:
        return int(ways & ~cache_set.evict_last)
    return int(ways)


@step
def clear_way(cache_set: CacheSet, lines: Lines, way: int) -> None:
    others = ~(1 << way)
    cache_set.valid &= others
    cache_set.evict_first &= others
    cache_set.evict_last &= others
    cache_set.dirty &= others
    cache_set.copies &= others
    lines[way].sectors = lines[way].dirty_sectors = 0


@step
def invalidate(cache: Settings, cache_set: CacheSet, tags: Tags, lines: Lines, way: int) -> None:
    clear_way(cache_set, lines, way)
    tags[way] = EMPTY
    on_invalidate(cache, lines, way)


@step
def fill(cache: Settings, cache_set: CacheSet, tags: Tags, lines: Lines, way: int, tag: int) -> None:
    """Gives a way to a new line, which has no valid sector yet."""
    clear_way(cache_set, lines, way)
    tags[way] = tag
    cache_set.valid |= 1 << way
    on_fill(cache, lines, way)
