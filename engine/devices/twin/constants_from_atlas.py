"""Builds a twin's constant and instruction caches from an atlas."""

import numpy as np

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.constant_walk import BANK_BYTES, CODE_BLOCK, INSTRUCTION_BYTES
from gematlas.engine.devices.twin.constant_blueprint import ConstantBlueprint, Level, Queue

_STAND_IN_WAYS = 4
"""The atlas has only the size of the instruction cache."""


def constants_of(atlas: Atlas) -> ConstantBlueprint | None:
    """Returns None unless both of an SM's constant caches are known. LRU stands in for an unknown policy."""
    l0, l1 = _level(atlas, schema.CONST_L0), _level(atlas, schema.CONST_L1)
    if l0 is None or l1 is None:
        return None
    indexed = atlas.findings[schema.CONST_PATH_LATENCY("indexed")]
    overhead = (indexed.raw or indexed.value) - indexed.value
    instructions, call_cycles = _instructions(atlas)
    prefetch_bytes = atlas.value_or(schema.GCC_PREFETCH_BYTES, 0)
    return ConstantBlueprint(
        l0=l0,
        l1=l1,
        gcc=_level(atlas, schema.GCC),
        instructions=instructions,
        overhead=overhead,
        immediate_cycles=atlas.value_or(schema.CONST_PATH_LATENCY("immediate"), None),
        uniform_cycles=atlas.value_or(schema.CONST_PATH_LATENCY("uniform"), indexed.value),
        indexed_cycles=indexed.value,
        uniform_shares_l0="uniform" in atlas.value_or(schema.CONST_L0.paths, ["uniform"]),
        instruction_queue=_queue(atlas, prefetch_bytes),
        call_cycles=call_cycles - overhead,
        prefetch_bytes=prefetch_bytes,
    )


def _scope(atlas: Atlas, shared_by: schema.Key[str]) -> str:
    scope = atlas.value_or(shared_by, "SM")
    return "SM" if scope in ("warp", "sub-partition") else scope


def _level(atlas: Atlas, keys: schema.ConstantKeys) -> Level | None:
    if not atlas.knows(keys.line_bytes, keys.sets, keys.ways, keys.latency, keys.miss_latency):
        return None
    line_bytes, masks = atlas.value(keys.line_bytes), tuple(atlas.value_or(keys.index_masks, ()))
    per_sm, occupied_sets = 1, 0
    if isinstance(keys, schema.SmConstantKeys):
        per_sm, occupied_sets = atlas.value_or(keys.per_sm, 1), atlas.value_or(keys.occupied_sets, 0)
    offsets = np.arange(0, BANK_BYTES, line_bytes)
    one_of_each_set = offsets[np.unique(xor_bits(offsets, masks), return_index=True)[1]]
    return Level(
        line_bytes=line_bytes,
        sets=atlas.value(keys.sets),
        policy=policy_named(atlas.value_or(keys.policy, "lru"), atlas.value(keys.ways)),
        miss_cycles=atlas.value(keys.miss_latency) - atlas.value(keys.latency),
        shared_by=_scope(atlas, keys.shared_by),
        per_sm=per_sm,
        masks=masks or None,
        kernel_constants=tuple(one_of_each_set[:occupied_sets].tolist()),
    )


def _queue(atlas: Atlas, prefetch_bytes: int) -> Queue | None:
    """Makes room for the usable code, the instruction under test, and the prefetches of both."""
    if not atlas.knows(schema.ICACHE_L0_USABLE_BYTES, schema.ICACHE_L0_MISS_CYCLES):
        return None
    lines = (atlas.value(schema.ICACHE_L0_USABLE_BYTES) + 2 * prefetch_bytes) // LINE + 1
    return Queue(lines, atlas.value(schema.ICACHE_L0_MISS_CYCLES), atlas.value_or(schema.ICACHE_L0_PER_SM, 1))


def _instructions(atlas: Atlas) -> tuple[Level | None, float]:
    """Returns the L1 instruction cache and the cycles of a call, both from the levels of the curve."""
    if not atlas.knows(schema.ICACHE_L1_BYTES, schema.ICACHE_GCC_BYTES):
        return None, 0.0
    size, instructions = atlas.value(schema.ICACHE_L1_BYTES), CODE_BLOCK // INSTRUCTION_BYTES
    footprints, curve = atlas.map(schema.ICACHE_FOOTPRINTS), atlas.map(schema.ICACHE_CURVE)
    hit, miss = (instructions * float(curve[footprints <= end][-1]) for end in (size // 2, 2 * size))
    policy, scope = policy_named("lru", _STAND_IN_WAYS), _scope(atlas, schema.ICACHE_L1_SHARED_BY)
    return Level(LINE, size // LINE // policy.ways, policy, miss - hit, scope), hit - (instructions - 1)
