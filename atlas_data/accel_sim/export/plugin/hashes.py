"""The parameters of the parts that place a line in L2: `slice_hash` and `l2_sets`."""

from numpy.typing import ArrayLike

from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.cache.set_index import LocalAddress, SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.units import LINE, SECTOR

_NO_INDEX = SetIndex(LocalAddress(0, 1), ())


def slice_hash(facts: Facts) -> Section:
    l2, section = facts.atlas.l2, Section("Part slice_hash")
    values.require(facts, schema.L2_SLICES)
    if l2.hash is None:
        values.require_map(facts, schema.LINE_SLICE)
        page = facts.atlas.map(schema.LINE_SLICE).clip(0)
        substitute = facts.fallback("every 2 MiB page is like the one that was mapped", schema.L2_SLICE_HASH)
        section.set("slice_hash.page", values.numbers(page), substitute, facts.cite_map(schema.LINE_SLICE))
        return section

    if l2.sets.frames is None:
        section.limits.append(
            f"the hash ignores the address bits from {l2.hash.address_bits} up, which it never saw."
        )
    set_slice_hash(section, facts, "slice_hash", l2.hash)
    return section


def set_slice_hash(section: Section, facts: Facts, part: str, hash: SliceHash) -> None:
    frames, key = facts.atlas.l2.sets.frames, schema.L2_SLICE_HASH
    source = Source(facts.origin(key), key)
    inverted = []
    for name, masks in (("row", hash.row_masks), ("term", hash.term_masks), ("shift", hash.shift_masks)):
        physical = [frames.extended(mask) if frames else (mask, 0) for mask in masks]
        inverted.append(sum(flip << bit for bit, (_, flip) in enumerate(physical)))
        section.set(f"{part}.{name}_masks", values.masks(mask for mask, _ in physical), source)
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
        section.set(f"{part}.{name}", values.numbers(value), source)


def l2_sets(facts: Facts) -> Section:
    section = Section("Part l2_sets")
    values.require(facts, schema.L2_SLICES, schema.L2_WAYS)
    values.require_usual_lines(facts, schema.L2_CACHE)
    ways, rules = facts.count(schema.L2_WAYS), known_rules(facts.atlas)
    if facts.knows(schema.L2_SETS):
        sets, source = facts.count(schema.L2_SETS), facts.cite(schema.L2_SETS)
    else:
        sets = max(facts.card.l2_bytes // LINE // facts.count(schema.L2_SLICES) // ways, 1)
        source = facts.fallback("as many as make up the driver's size", schema.L2_SETS)
    section.set("l2_sets.sets", sets, source)
    values.set_policy(section, facts, "l2_sets", schema.L2_CACHE)
    if not SECTOR <= rules.l2_fill_bytes <= LINE:
        raise values.MissingFindingError(
            f"{facts.quote(schema.L2_FILL_BYTES)}, which is not part of one line"
        )
    values.set_rule(section, facts, "l2_sets.fill_bytes", schema.L2_FILL_BYTES, rules.l2_fill_bytes)
    values.set_rule(section, facts, "l2_sets.dirty_reprieve", schema.L2_CLEAN_FIRST, 0)
    values.set_rule(section, facts, "l2_sets.dirty_ways", schema.L2_DIRTY_WAYS, ways)
    section.limits.append("a store to part of a sector makes all of it valid, without reading DRAM.")

    known = facts.atlas.l2.sets
    index = known.index or known.xors or _NO_INDEX
    key = schema.L2_SET_INDEX if known.index else schema.L2_INDEX_XORS
    source = assumed("unused") if index is _NO_INDEX else Source(facts.origin(key), key)
    set_local_index(section, "l2_sets", "set", index, source)
    if not known.index:
        source = facts.fallback(
            "lines spread evenly over this many times the sets above", schema.L2_SET_INDEX
        )
    section.set("l2_sets.spread", sets // index.count, source)
    return section


def set_local_index(section: Section, part: str, xors: str, index: SetIndex, source: Source) -> None:
    """Sets the parameters of a set index or a bank function. The keys of its XORs start with `xors`."""
    local = index.local
    for name, value in {
        "window_bits": local.window_bits,
        "period": local.period,
        "chunk_masks": values.masks(local.masks),
        "chunk_inverted": local.inverted,
        f"{xors}_local_masks": values.masks(parity.local for parity in index.bits),
        f"{xors}_physical_masks": values.masks(parity.physical for parity in index.bits),
        "digit_local_masks": values.masks(parity.local for parity in index.digit_bits),
        "digit_physical_masks": values.masks(parity.physical for parity in index.digit_bits),
        "digit_inverted": index.digit_inverted,
        "modulus": index.modulus,
        "shift": index.shift,
    }.items():
        section.set(f"{part}.{name}", str(value), source)
