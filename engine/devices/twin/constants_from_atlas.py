"""The constant and instruction caches that an atlas describes."""

from typing import Any

from gematlas.atlas_data.cache.policies import Policy, policy_named
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.constant_walk import CODE_BLOCK, INSTRUCTION_BYTES
from gematlas.engine.devices.twin.constant_blueprint import ConstantBlueprint, Level, Queue

_SHAPE = ("line_bytes", "sets", "ways", "latency", "miss_latency")
_STAND_IN_WAYS = 4
"""The atlas has only the size of the instruction cache."""


def constants_of(atlas: Atlas) -> ConstantBlueprint | None:
    """None unless both of an SM's constant caches are known. LRU stands in for a policy that is not."""
    l0, l1, gcc = (_level(atlas, f"const.{name}") for name in ("l0", "l1", "gcc"))
    if l0 is None or l1 is None:
        return None
    indexed = atlas.findings["const.indexed.latency"]
    overhead = (indexed.raw or indexed.value) - indexed.value
    instructions, call_cycles = _instructions(atlas)
    prefetch_bytes = _known(atlas, "const.gcc.prefetch_bytes", 0)
    return ConstantBlueprint(
        l0=l0,
        l1=l1,
        gcc=gcc,
        instructions=instructions,
        overhead=overhead,
        immediate_cycles=_known(atlas, "const.immediate.latency", None),
        uniform_cycles=_known(atlas, "const.uniform.latency", indexed.value),
        indexed_cycles=indexed.value,
        uniform_shares_l0="uniform" in _known(atlas, "const.l0.paths", ["uniform"]),
        instruction_queue=_queue(atlas, prefetch_bytes),
        call_cycles=call_cycles - overhead,
        prefetch_bytes=prefetch_bytes,
    )


def _known(atlas: Atlas, key: str, stand_in: Any) -> Any:
    return atlas.value(key) if atlas.knows(key) else stand_in


def _policy(atlas: Atlas, cache: str, ways: int) -> Policy:
    return policy_named(_known(atlas, f"{cache}.policy", "lru"), ways)


def _scope(atlas: Atlas, cache: str) -> str:
    scope = str(_known(atlas, f"{cache}.shared_by", "SM"))
    return "SM" if scope in ("warp", "sub-partition") else scope


def _level(atlas: Atlas, cache: str) -> Level | None:
    if not atlas.knows(*(f"{cache}.{key}" for key in _SHAPE)):
        return None
    line_bytes, sets, ways, hit, miss = (atlas.value(f"{cache}.{key}") for key in _SHAPE)
    masks = _known(atlas, f"{cache}.index_masks", ())
    per_sm = _known(atlas, f"{cache}.per_sm", 1)
    policy = _policy(atlas, cache, ways)
    return Level(line_bytes, sets, policy, miss - hit, _scope(atlas, cache), per_sm, tuple(masks) or None)


def _queue(atlas: Atlas, prefetch_bytes: int) -> Queue | None:
    """Room for the usable code, the instruction that outlasts it, and what is fetched ahead of both."""
    if not atlas.knows("icache.l0.usable_bytes", "icache.l0.miss_cycles"):
        return None
    lines = (atlas.value("icache.l0.usable_bytes") + 2 * prefetch_bytes) // LINE + 1
    return Queue(lines, atlas.value("icache.l0.miss_cycles"), _known(atlas, "icache.l0.per_sm", 1))


def _instructions(atlas: Atlas) -> tuple[Level | None, float]:
    """The nearer instruction cache, and the cycles of a call, both from the levels of the curve."""
    if not atlas.knows("icache.l1.bytes", "icache.gcc.bytes"):
        return None, 0.0
    size, instructions = atlas.value("icache.l1.bytes"), CODE_BLOCK // INSTRUCTION_BYTES
    footprints, pace = (atlas.map("icache", name) for name in ("footprints", "instructions"))
    hit, miss = (instructions * float(pace[footprints <= end][-1]) for end in (size // 2, 2 * size))
    policy = policy_named("lru", _STAND_IN_WAYS)
    level = Level(LINE, size // LINE // policy.ways, policy, miss - hit, _scope(atlas, "icache.l1"))
    return level, hit - (instructions - 1)
