"""The cache rules that an atlas has measured."""

from dataclasses import replace
from typing import Any

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas

RULE_FINDINGS: dict[schema.Key[Any], str] = {
    schema.L2_LINE_BYTES: "l2_line_bytes",
    schema.L2_SECTOR_BYTES: "l2_sector_bytes",
    schema.L2_FILL_BYTES: "l2_fill_bytes",
    schema.L2_EVICT_FIRST_OBEYED: "evict_first",
    schema.L2_EVICT_LAST_WAYS: "evict_last_ways",
    schema.L2_CLEAN_FIRST: "dirty_reprieve",
    schema.L2_DIRTY_WAYS: "dirty_ways",
    schema.L2_COPY_WAYS: "copy_ways",
    schema.L2_COPY_NEEDS_HOME: "copy_needs_home",
    schema.L2_COPY_NEEDS_WHOLE_FILL: "copy_needs_whole_fill",
    schema.L2_FAR_ATOMIC_ONE_SECTOR: "far_atomic_one_sector",
}
"""The field of `Rules` that each finding sets."""


def known_rules(atlas: Atlas) -> Rules:
    """Returns the atlas's rules. A rule that it lacks keeps its default."""
    rules = Rules(**{field: atlas.value(key) for key, field in RULE_FINDINGS.items() if atlas.knows(key)})
    if atlas.has_map(schema.COHERENCE_TABLE):
        table = atlas.map(schema.COHERENCE_TABLE).tolist()
        rules = replace(rules, coherence=tuple((Effect(table[c][0]), Effect(table[c][1])) for c in Case))
    return rules
