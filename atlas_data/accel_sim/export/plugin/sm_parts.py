"""The parameters of the parts inside an SM: `l1` and `constants`."""

import numpy as np

from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.clocks import clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, assumed, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.cache.cache_rules import L1Effect
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE

_REMOVES = L1Effect.DROPS | L1Effect.CLEARS
_POSSIBLE = {
    Op.LOAD: _REMOVES,
    Op.LOAD_L1: L1Effect.USES | _REMOVES,
    Op.ATOMIC: _REMOVES,
    Operator.ST_WB: L1Effect.USES | _REMOVES,
}
"""What the simulator lets each operation do to L1. It has no eviction hints, and two operations bypass L1."""
_CAPACITY = (schema.L1_UNIFIED_BYTES, schema.L1_CARVE_OUTS, schema.L1_DEFAULT_BYTES)
_SHARING_MAPS = {"TPC": schema.SM_TPC, "GPC": schema.SM_GPC}


def l1(facts: Facts) -> Section:
    atlas, section = facts.atlas, Section("Part l1")
    values.require(facts, schema.L1_INDEX_BITS, schema.L1_SLICES, schema.L1_SETS, schema.L1_WAYS)
    values.require_usual_lines(facts, schema.L1_CACHE)
    for key in (schema.L1_SLICES, schema.L1_SETS):
        values.set_count(section, facts, key, key)
    values.set_policy(section, facts, "l1", schema.L1_CACHE)
    section.set(
        "l1.masks",
        values.masks(atlas.l1.index.masks),
        facts.cite_map(schema.L1_SET_MASKS, "the set and slice masks of l1_index"),
    )

    if facts.knows(*_CAPACITY):
        unified, default = atlas.value(schema.L1_UNIFIED_BYTES), atlas.l1.default_carve_out
        carve_outs = atlas.value(schema.L1_CARVE_OUTS)
        sources = [facts.cite(key) for key in _CAPACITY]
    else:
        unified, default = len(atlas.l1.index) * facts.count(schema.L1_WAYS) * LINE, 0
        carve_outs, sources = [0], [facts.fallback("every tag has its line of data", *_CAPACITY)] * 3
    section.set("l1.unified_bytes", unified, sources[0])
    section.set("l1.carve_outs", values.numbers(carve_outs), sources[1])
    section.set("l1.default_carve_out", default, sources[2])

    effects = {int(Op.LOAD_L1): int(L1Effect.USES)}
    source = assumed("only plain loads use L1 (l1.operators is not probed)")
    if atlas.has_map(schema.L1_OPERATOR_EFFECTS):
        codes = atlas.map(schema.L1_OPERATOR_CODES).tolist()
        effects = dict(zip(codes, atlas.map(schema.L1_OPERATOR_EFFECTS).tolist(), strict=True))
        source = facts.cite_map(schema.L1_OPERATOR_EFFECTS)
    kept = [effects.get(op, 0) & int(possible) for op, possible in _POSSIBLE.items()]
    section.set("l1.effects", values.numbers(kept), source, assumed("in the order ld.cg, ld, atom, st"))
    return section


def constants(facts: Facts) -> Section:
    section = Section("Part constants")
    for cache in (schema.CONST_L0, schema.CONST_L1):
        values.require(facts, *_required_keys(cache))
        _constant_level(section, facts, cache)
    if facts.knows(*_required_keys(schema.GCC)):
        _constant_level(section, facts, schema.GCC)
        section.limits.append("the GCC holds no instructions here, and L2 keeps what it has once read.")
    else:
        section.limits.append("the GCC is not known, so every miss costs what a hit in it would.")
    (miss, sources), hit = latencies.DRAM.total(facts), latencies.L2.total(facts)[0]
    less = calibrated(f"less {hit:.0f} cycles for an L2 hit")
    section.set("constants.dram_cycles", values.cycles(miss - hit), sources[0], *sources[1:], less)
    own = [facts.calibration.overhead(f"plugin.constant_{end}", clocks(facts)) for end in ("hit", "miss")]
    section.set("constants.pipeline_cycles", values.cycles(own), calibrated("what the load unit adds"))
    return section


def _required_keys(cache: schema.ConstantKeys) -> tuple[schema.Key[float], ...]:
    return cache.line_bytes, cache.sets, cache.ways, cache.latency, cache.miss_latency


def _constant_level(section: Section, facts: Facts, cache: schema.ConstantKeys) -> None:
    atlas, name = facts.atlas, cache.name.replace("const.", "constants.")
    values.set_count(section, facts, f"{name}.line_bytes", cache.line_bytes)
    values.set_count(section, facts, f"{name}.sets", cache.sets)
    values.set_policy(section, facts, name, cache)
    if facts.knows(masks := cache.index_masks):
        section.set(f"{name}.masks", values.masks(atlas.value(masks)), facts.cite(masks))
    else:
        section.set(f"{name}.masks", "", facts.fallback("the line's number modulo the sets", masks))
    for own, latency in (("hit_cycles", cache.latency), ("miss_cycles", cache.miss_latency)):
        section.set(f"{name}.{own}", values.cycles(facts.number(latency)), facts.cite(latency))

    scope, owners = atlas.value_or(key := cache.shared_by, "SM"), np.arange(facts.sms)
    if scope in _SHARING_MAPS:
        values.require_map(facts, _SHARING_MAPS[scope])
        owners = atlas.map(_SHARING_MAPS[scope])
    source = facts.cite(key) if facts.knows(key) else facts.fallback("each SM has its own", key)
    section.set(f"{name}.owner", values.numbers(owners * (scope != "card")), source)
    if isinstance(cache, schema.SmConstantKeys):
        values.set_rule(section, facts, f"{name}.per_sm", cache.per_sm, 1)
    else:
        section.assume(f"{name}.per_sm", 1, "all warps of an SM use the same one")
