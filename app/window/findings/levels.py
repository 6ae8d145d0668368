"""The levels of the memory hierarchy, and the findings that describe each one in the overview."""

from dataclasses import dataclass
from typing import Any

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.schema import CacheKeys, Key

Entry = Key[Any] | str
"""A finding, or a fixed text. An empty text means that the column does not apply to the level."""

CACHE_HEADINGS = ("Shared by", "Size", "Line", "Slices", "Sets", "Ways", "Policy", "Latency", "Bandwidth")
TLB_HEADINGS = ("Reach", "Entries", "Entry size", "Miss penalty")


@dataclass(frozen=True)
class Link:
    text: str
    page: str
    words: tuple[str, ...] = ()
    """The view's choices, as `render` takes them."""


@dataclass(frozen=True)
class Level:
    name: str
    entries: tuple[Entry, ...]
    """One for each heading of its table."""
    links: tuple[Link, ...]
    continues: bool = False
    """Whether it is another way to reach the level above it, such as a far hit."""


def _without_sets(scope: Entry, size: Entry, latency: Entry, bandwidth: Entry = "") -> tuple[Entry, ...]:
    return scope, size, "", "", "", "", "", latency, bandwidth


def _cache(scope: Entry, keys: CacheKeys, bandwidth: Entry = "") -> tuple[Entry, ...]:
    geometry = keys.bytes, keys.line_bytes, keys.slices or "", keys.sets, keys.ways
    return scope, *geometry, keys.policy, keys.latency, bandwidth


def _cache_links(keys: CacheKeys) -> tuple[Link, ...]:
    return Link("Set map", "sets", (keys.name,)), Link("Evictions", "evictions", (keys.name,))


def _constant_cache(name: str, keys: CacheKeys) -> Level:
    scope = schema.key_named(f"{keys.name}.shared_by")
    return Level(name, _cache(scope, keys), _cache_links(keys))


def cache_levels(atlas: Atlas) -> list[Level]:
    """Lists the data path from the SM outwards, and then the constant and instruction caches."""
    s = schema
    curves = (Link("Latency curves", "curves", ("footprint",)),)
    matrix = (Link("Latency matrix", "matrix"),)
    code = (Link("Latency curves", "curves", ("icache",)),)
    shared = _without_sets("SM", s.CARD_SHARED_BYTES, s.SHARED_LATENCY, s.SHARED_READ_BANDWIDTH)
    far_hit = _without_sets("", "", s.L2_LATENCY_FAR, s.LINK_PARTITION_BANDWIDTH)
    dram = _without_sets("card", s.CARD_MEMORY_BYTES, s.DRAM_LATENCY_NEAR, s.DRAM_READ_BANDWIDTH)
    levels = [
        Level("Shared memory", shared, (Link("Topology", "topology"),)),
        Level("L1", _cache("SM", s.L1_CACHE, s.L1_READ_BANDWIDTH), _cache_links(s.L1_CACHE)),
        Level("L2", _cache("card", s.L2_CACHE, s.L2_READ_BANDWIDTH), _cache_links(s.L2_CACHE)),
        Level("copy of a far line", _without_sets("", "", s.L2_LATENCY_COPY), matrix, continues=True),
        Level("far partition", far_hit, matrix, continues=True),
        Level("DRAM", dram, curves),
        Level("far partition", _without_sets("", "", s.DRAM_LATENCY_FAR), curves, continues=True),
        _constant_cache("Constant L0", s.CONST_L0),
        _constant_cache("Constant L1", s.CONST_L1),
        _constant_cache("GCC", s.GCC),
        Level("Instruction L0", _without_sets("sub-partition", s.ICACHE_L0_USABLE_BYTES, ""), code),
        Level("Instruction L1", _without_sets(s.ICACHE_L1_SHARED_BY, s.ICACHE_L1_BYTES, ""), code),
    ]
    has_far_lines = atlas.value_or(s.L2_PARTITIONS, 2) > 1
    return [level for level in levels if has_far_lines or not level.continues]


def tlb_levels(atlas: Atlas) -> list[Level]:
    families = schema.TLB_REACH, schema.TLB_ENTRIES, schema.TLB_ENTRY_BYTES, schema.TLB_MISS_CYCLES
    link = Link("Latency curves", "curves", ("tlb",))
    return [
        Level(f"L{level} TLB", tuple(family(level) for family in families), (link,))
        for level in range(1, atlas.value_or(schema.TLB_LEVELS, 0) + 1)
    ]


def missing_probes(atlas: Atlas) -> list[str]:
    """Lists the probes that would fill the overview's gaps."""
    entries = [entry for level in cache_levels(atlas) for entry in level.entries]
    keys = [entry for entry in (*entries, schema.TLB_LEVELS) if isinstance(entry, Key)]
    return list(dict.fromkeys(key.probe for key in keys if key.probe and not atlas.is_current(key.probe)))
