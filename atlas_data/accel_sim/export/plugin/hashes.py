"""The parameters of the parts that place a line in L2: `slice_hash` and `l2_sets`."""

from numpy.typing import ArrayLike

from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Origin, Section, Source, assumed
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.cache.set_index import LocalAddress, SetIndex
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.units import LINE, SECTOR

_NO_INDEX = SetIndex(LocalAddress(0, 1), ())


def slice_hash(facts: Facts) -> Section:
    l2, section = facts.atlas.l2, Section("Part slice_hash")
    values.need(facts, "l2.slices")
    if l2.hash is None:
        values.need_map(facts, "slices", "line_slice")
        page = facts.atlas.map("slices", "line_slice").clip(0)
        stand_in = facts.lacking("every 2 MiB page is like the one that was mapped", "l2.slice_hash")
        section.set("slice_hash.page", values.numbers(page), stand_in, values.mapped("slices", "line_slice"))
        return section

    hash, frames, source = l2.hash, l2.sets.frames, Source(Origin.MEASURED, "l2.slice_hash")
    if frames is None:
        section.limits.append(
            f"the hash ignores the address bits from {hash.address_bits} up, which it never saw."
        )
    inverted = []
    for name, masks in (("row", hash.row_masks), ("term", hash.term_masks), ("shift", hash.shift_masks)):
        physical = [frames.extended(mask) if frames else (mask, 0) for mask in masks]
        inverted.append(sum(flip << bit for bit, (_, flip) in enumerate(physical)))
        section.set(f"slice_hash.{name}_masks", values.masks(mask for mask, _ in physical), source)
    form: dict[str, ArrayLike] = {
        "inverted": inverted,
        "window_bits": hash.window_bits,
        "period": hash.period,
        "step": hash.step % hash.period,
        "phase": frames.phase % hash.period if frames else 0,
        "weights": [weight % hash.period for weight in hash.weights],
        "shifts": hash.shifts % hash.period,
        "table": hash.table,
    }
    for name, value in form.items():
        section.set(f"slice_hash.{name}", values.numbers(value), source)
    return section


def l2_sets(facts: Facts) -> Section:
    section = Section("Part l2_sets")
    values.need(facts, "l2.slices", "l2.ways")
    values.need_usual_lines(facts, "l2")
    ways, rules = facts.count("l2.ways"), known_rules(facts.atlas)
    if facts.knows("l2.sets"):
        sets, source = facts.count("l2.sets"), facts.cite("l2.sets")
    else:
        sets = max(facts.card.l2_bytes // LINE // facts.count("l2.slices") // ways, 1)
        source = facts.lacking("as many as make up the driver's size", "l2.sets")
    section.set("l2_sets.sets", sets, source)
    values.set_policy(section, facts, "l2_sets", "l2")
    if not SECTOR <= rules.l2_fill_bytes <= LINE:
        raise values.LackingError(f"{facts.quote('l2.fill_bytes')}, which is not part of one line")
    values.set_rule(section, facts, "l2_sets.fill_bytes", "l2.fill_bytes", rules.l2_fill_bytes)
    values.set_rule(section, facts, "l2_sets.dirty_reprieve", "l2.dirty.reprieve", 0)
    values.set_rule(section, facts, "l2_sets.dirty_ways", "l2.dirty.ways", ways)
    section.limits.append("a store to part of a sector makes all of it valid, without reading DRAM.")

    known = facts.atlas.l2.sets
    index = known.index or known.xors or _NO_INDEX
    source = Source(Origin.MEASURED, "l2.set_index" if known.index else "l2.set_index.xors")
    source = assumed("unused") if index is _NO_INDEX else source
    local = index.local
    for name, value in {
        "window_bits": local.window_bits,
        "period": local.period,
        "chunk_masks": values.masks(local.masks),
        "chunk_inverted": local.inverted,
        "set_local_masks": values.masks(parity.local for parity in index.bits),
        "set_physical_masks": values.masks(parity.physical for parity in index.bits),
        "digit_local_masks": values.masks(parity.local for parity in index.digit_bits),
        "digit_physical_masks": values.masks(parity.physical for parity in index.digit_bits),
        "digit_inverted": index.digit_inverted,
        "modulus": index.modulus,
        "shift": index.shift,
    }.items():
        section.set(f"l2_sets.{name}", str(value), source)
    if not known.index:
        source = facts.lacking("lines spread evenly over this many times the sets above", "l2.set_index")
    section.set("l2_sets.spread", sets // index.count, source)
    return section
