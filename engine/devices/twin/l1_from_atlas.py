"""The twin's L1 and TLBs, as an atlas describes them."""

from dataclasses import replace

from gematlas.atlas_data.cache.cache_rules import L1Effect, Rules
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.devices.twin.blueprint import L1Blueprint, Tlb

_STAND_IN_WAYS = 8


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
    if atlas.knows("l1.index_bits"):
        policy = policy_named(atlas.value_or("l1.policy", "lru"), atlas.value("l1.ways"))
        l1 = replace(
            l1,
            slices=atlas.value("l1.slices"),
            sets=atlas.value("l1.sets"),
            policy=policy,
            index=atlas.l1.index,
        )
    if atlas.knows("l1.unified_bytes"):
        unified = atlas.value("l1.unified_bytes")
        default = unified - atlas.value("l1.default_bytes")
        l1 = replace(
            l1,
            unified_bytes=unified,
            carve_outs=tuple(atlas.value("l1.carve_outs")),
            default_carve_out=default,
        )
    return l1


def with_l1_rules(rules: Rules, atlas: Atlas) -> Rules:
    sector = atlas.value_or("l1.sector_bytes", rules.l1_sector_bytes)
    line = atlas.value_or("l1.line_bytes", rules.l1_line_bytes)
    rules = replace(rules, l1_line_bytes=line, l1_sector_bytes=sector, l1_fill_bytes=sector)
    if not atlas.has_map("l1_operators", "effects"):
        return rules
    by_code = {int(op): op for op in (*Op, *Operator)}
    codes, effects = (atlas.map("l1_operators", name).tolist() for name in ("codes", "effects"))
    table = {by_code[code]: L1Effect(effect) for code, effect in zip(codes, effects, strict=True)}
    for op in (Op.LOAD, Op.ATOMIC):
        table[op] &= ~L1Effect.USES  # L2 serves these, even where they leave the line in L1
    # Both are st.relaxed.gpu.
    table[Op.STORE] = table.get(Operator.MARK, L1Effect.NONE)
    return replace(rules, l1_effects=tuple(table.items()))


def tlbs_of(atlas: Atlas) -> tuple[Tlb, ...]:
    levels = (f"tlb.l{number + 1}" for number in range(atlas.value_or("tlb.levels", 0)))
    keys = ([f"{level}.{name}" for name in ("entries", "entry_bytes", "miss_cycles")] for level in levels)
    return tuple(Tlb(*map(atlas.value, parts)) for parts in keys if atlas.knows(*parts))
