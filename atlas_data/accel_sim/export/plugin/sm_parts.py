"""The parameters of the parts inside an SM: `l1` and `constants`."""

import numpy as np

from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.clocks import clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, assumed, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.cache.cache_rules import L1Effect
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.util.units import LINE

_REMOVES = L1Effect.DROPS | L1Effect.CLEARS
_POSSIBLE = {
    Op.LOAD: _REMOVES,
    Op.LOAD_L1: L1Effect.USES | _REMOVES,
    Op.ATOMIC: _REMOVES,
    Operator.ST_WB: L1Effect.USES | _REMOVES,
}
"""What the simulator lets each operation do to L1. It has no hints, and two of them pass L1 by."""
_CAPACITY = ("l1.unified_bytes", "l1.carve_outs", "l1.default_bytes")
_CONSTANT_SHAPE = ("line_bytes", "sets", "ways", "latency", "miss_latency")


def l1(facts: Facts) -> Section:
    atlas, section = facts.atlas, Section("Part l1")
    values.need(facts, "l1.index_bits", "l1.slices", "l1.sets", "l1.ways")
    values.need_usual_lines(facts, "l1")
    for name in ("l1.slices", "l1.sets"):
        values.set_count(section, facts, name, name)
    values.set_policy(section, facts, "l1", "l1")
    section.set(
        "l1.masks", values.masks(atlas.l1.index.masks), values.mapped("l1_index", "set and slice masks")
    )

    if facts.knows(*_CAPACITY):
        unified, carve_outs, default = map(atlas.value, _CAPACITY)
        sources = [facts.cite(key) for key in _CAPACITY]
    else:
        unified = default = len(atlas.l1.index) * facts.count("l1.ways") * LINE
        carve_outs, sources = [0], [facts.lacking("every tag has its line of data", *_CAPACITY)] * 3
    section.set("l1.unified_bytes", unified, sources[0])
    section.set("l1.carve_outs", values.numbers(carve_outs), sources[1])
    section.set("l1.default_carve_out", unified - default, sources[2])

    effects = {int(Op.LOAD_L1): int(L1Effect.USES)}
    source = assumed("only plain loads use L1 (l1.operators is not probed)")
    if atlas.has_map("l1_operators", "effects"):
        effects = dict(
            zip(*(atlas.map("l1_operators", n).tolist() for n in ("codes", "effects")), strict=True)
        )
        source = values.mapped("l1_operators", "effects")
    kept = [effects.get(op, 0) & int(possible) for op, possible in _POSSIBLE.items()]
    section.set("l1.effects", values.numbers(kept), source, assumed("in the order ld.cg, ld, atom, st"))
    return section


def constants(facts: Facts) -> Section:
    section = Section("Part constants")
    for level in ("l0", "l1"):
        values.need(facts, *(f"const.{level}.{key}" for key in _CONSTANT_SHAPE))
        _constant_level(section, facts, level)
    if facts.knows(*(f"const.gcc.{key}" for key in _CONSTANT_SHAPE)):
        _constant_level(section, facts, "gcc")
        section.limits.append("the GCC holds no instructions here, and L2 keeps what it has once read.")
    else:
        section.limits.append("the GCC is not known, so every miss costs what a hit in it would.")
    (miss, sources), hit = latencies.DRAM.total(facts), latencies.L2.total(facts)[0]
    less = calibrated(f"less {hit:.0f} cycles for an L2 hit")
    section.set("constants.dram_cycles", values.cycles(miss - hit), sources[0], *sources[1:], less)
    own = [facts.calibration.overhead(f"plugin.constant_{end}", clocks(facts)) for end in ("hit", "miss")]
    section.set("constants.pipeline_cycles", values.cycles(own), calibrated("what the load unit adds"))
    return section


def _constant_level(section: Section, facts: Facts, level: str) -> None:
    atlas, name, cache = facts.atlas, f"constants.{level}", f"const.{level}"
    for key in ("line_bytes", "sets"):
        values.set_count(section, facts, f"{name}.{key}", f"{cache}.{key}")
    values.set_policy(section, facts, name, cache)
    if facts.knows(key := f"{cache}.index_masks"):
        section.set(f"{name}.masks", values.masks(atlas.value(key)), facts.cite(key))
    else:
        section.set(f"{name}.masks", "", facts.lacking("the line's number modulo the sets", key))
    for own, key in (("hit_cycles", f"{cache}.latency"), ("miss_cycles", f"{cache}.miss_latency")):
        section.set(f"{name}.{own}", values.cycles(facts.number(key)), facts.cite(key))

    scope, owners = str(atlas.value_or(key := f"{cache}.shared_by", "SM")), np.arange(facts.sms)
    if scope in ("TPC", "GPC"):
        values.need_map(facts, "topology", f"sm_{scope.lower()}")
        owners = atlas.map("topology", f"sm_{scope.lower()}")
    source = facts.cite(key) if facts.knows(key) else facts.lacking("each SM has its own", key)
    section.set(f"{name}.owner", values.numbers(owners * (scope != "card")), source)
    if level == "gcc":
        section.assume(f"{name}.per_sm", 1, "all warps of an SM use the same one")
    else:
        values.set_rule(section, facts, f"{name}.per_sm", f"{cache}.per_sm", 1)
