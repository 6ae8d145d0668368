"""The cache rules that an atlas has measured."""

from dataclasses import replace

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules
from gematlas.atlas_data.model.atlas import Atlas

RULE_FINDINGS = {
    "l2.line_bytes": "l2_line_bytes",
    "l2.sector_bytes": "l2_sector_bytes",
    "l2.fill_bytes": "l2_fill_bytes",
    "l2.evict_first.obeyed": "evict_first",
    "l2.evict_last.ways": "evict_last_ways",
    "l2.dirty.reprieve": "dirty_reprieve",
    "l2.dirty.ways": "dirty_ways",
    "l2.copy.ways": "copy_ways",
    "l2.copy.needs_home": "copy_needs_home",
    "l2.copy.needs_whole_fill": "copy_needs_whole_fill",
    "l2.coherence.far_atomic.one_sector": "far_atomic_one_sector",
}
"""The field of `Rules` that each finding sets."""


def known_rules(atlas: Atlas) -> Rules:
    """A rule that the atlas lacks keeps its plain default."""
    rules = Rules(**{field: atlas.value(key) for key, field in RULE_FINDINGS.items() if atlas.knows(key)})
    if atlas.has_map("coherence", "table"):
        table = atlas.map("coherence", "table").tolist()
        rules = replace(rules, coherence=tuple((Effect(table[c][0]), Effect(table[c][1])) for c in Case))
    return rules
