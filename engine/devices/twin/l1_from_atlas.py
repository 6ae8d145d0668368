"""Builds a twin's L1 and TLBs from an atlas."""

from dataclasses import replace

from gematlas.atlas_data.cache.cache_rules import L1Effect, Rules
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import KIB, LINE, MIB
from gematlas.engine.devices.twin.blueprint import L1Blueprint, Tlb

_STAND_IN_WAYS = 8
_STAND_IN_ENTRY_BYTES = 32 * MIB
"""A TLB whose reach alone is known overflowed at the same range at strides of 32 and 64 MiB. So does a TLB
with two sets and entries of this size."""


def l1_of(atlas: Atlas) -> L1Blueprint:
    shared = atlas.card.shared_bytes_per_sm
    sets = 1 << (shared // LINE // _STAND_IN_WAYS).bit_length()
    l1 = L1Blueprint(
        slices=1,
        sets=sets,
        policy=policy_named("lru", _STAND_IN_WAYS),
        index=lambda addresses: addresses // LINE % sets,
        unified_bytes=shared + 16 * KIB,
        carve_outs=(8 * KIB, 16 * KIB, shared),
        default_carve_out=8 * KIB,
    )
    if atlas.knows(schema.L1_INDEX_BITS):
        policy = policy_named(atlas.value_or(schema.L1_POLICY, "lru"), atlas.value(schema.L1_WAYS))
        l1 = replace(
            l1,
            slices=atlas.value(schema.L1_SLICES),
            sets=atlas.value(schema.L1_SETS),
            policy=policy,
            index=atlas.l1.index,
        )
    if atlas.knows(schema.L1_UNIFIED_BYTES):
        unified = atlas.value(schema.L1_UNIFIED_BYTES)
        l1 = replace(
            l1,
            unified_bytes=unified,
            carve_outs=tuple(atlas.value(schema.L1_CARVE_OUTS)),
            default_carve_out=atlas.l1.default_carve_out,
        )
    return l1


def with_l1_rules(rules: Rules, atlas: Atlas) -> Rules:
    sector = atlas.value_or(schema.L1_SECTOR_BYTES, rules.l1_sector_bytes)
    line = atlas.value_or(schema.L1_LINE_BYTES, rules.l1_line_bytes)
    rules = replace(rules, l1_line_bytes=line, l1_sector_bytes=sector, l1_fill_bytes=sector)
    if not atlas.has_map(schema.L1_OPERATOR_EFFECTS):
        return rules
    by_code = {int(op): op for op in (*Op, *Operator)}
    codes, effects = (
        atlas.map(key).tolist() for key in (schema.L1_OPERATOR_CODES, schema.L1_OPERATOR_EFFECTS)
    )
    table = {by_code[code]: L1Effect(effect) for code, effect in zip(codes, effects, strict=True)}
    for op in (Op.LOAD, Op.ATOMIC):
        table[op] &= ~L1Effect.USES  # L2 serves these, even where they leave the line in L1
    # Both are st.relaxed.gpu.
    table[Op.STORE] = table.get(Operator.MARK, L1Effect.NONE)
    return replace(rules, l1_effects=tuple(table.items()))


def tlbs_of(atlas: Atlas) -> tuple[Tlb, ...]:
    tlbs: list[Tlb] = []
    for level in range(1, atlas.value_or(schema.TLB_LEVELS, 0) + 1):
        entries, entry_bytes = schema.TLB_ENTRIES(level), schema.TLB_ENTRY_BYTES(level)
        reach, miss_cycles = schema.TLB_REACH(level), schema.TLB_MISS_CYCLES(level)
        if atlas.knows(entries, entry_bytes, miss_cycles):
            tlbs.append(Tlb(atlas.value(entries), atlas.value(entry_bytes), atlas.value(miss_cycles)))
        elif atlas.knows(reach, miss_cycles):
            count = max(atlas.value(reach) // _STAND_IN_ENTRY_BYTES, 2)
            tlbs.append(Tlb(count, _STAND_IN_ENTRY_BYTES, atlas.value(miss_cycles), sets=2))
    return tuple(tlbs)
