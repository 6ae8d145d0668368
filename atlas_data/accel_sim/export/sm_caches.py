"""The options of an SM's memories: L1, shared memory, and the constant, instruction and texture caches."""

from gematlas.atlas_data.accel_sim.export.facts import Facts, floor_power_of_two, fold_sets
from gematlas.atlas_data.accel_sim.export.latencies import l1_latency, shared_latency
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed, driver
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import KIB, LINE, SECTOR

_L1_GEOMETRY = (schema.L1_SLICES, schema.L1_SETS, schema.L1_WAYS)
_L1_SETS = 32
"""The simulator gives shared memory whole ways of L1. Few sets make a way small, and carve-outs exact."""
_WAY_KIB = _L1_SETS * LINE // KIB
_DEFAULT_CARVE_OUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)
_UNIFIED_STEP_KIB = 32

_CONSTANT_GEOMETRY = (schema.CONST_L1.sets, schema.CONST_L1.ways, schema.CONST_L1.line_bytes)


def l1_and_shared(facts: Facts) -> Section:
    card, section = facts.card, Section("L1 and shared memory")
    shared_kib = -(-card.shared_bytes_per_sm // KIB)
    unified_kib, *size_sources = _unified_kib(facts, shared_kib)
    ways = unified_kib // _WAY_KIB
    if facts.knows(*_L1_GEOMETRY):
        section.limits.append(
            f"{facts.quote(*_L1_GEOMETRY)}, and their XOR index. The simulator takes whole ways from L1 for "
            f"shared memory, and would hang with none left. {_L1_SETS} sets of {ways} ways stand in, so it "
            "has fewer conflict misses than the card."
        )
    letter, policy_source = facts.policy(schema.L1_POLICY, section.limits)
    section.set("gpgpu_unified_l1d_size", unified_kib, *size_sources)
    section.set(
        "gpgpu_cache:dl1",
        f"S:{_L1_SETS}:{LINE}:{ways},{letter}:T:m:L:P,A:4096:64,32:0,{SECTOR}",
        assumed(f"the size above in {_L1_SETS} sets, write-through, the index, the queues"),
        policy_source,
    )
    if facts.knows(schema.L1_SLICES) and (slices := facts.count(schema.L1_SLICES)) == floor_power_of_two(
        slices
    ):
        section.set(
            "gpgpu_l1_banks", slices, facts.cite(schema.L1_SLICES), assumed("a bank stands for a slice")
        )
    else:
        section.assume("gpgpu_l1_banks", LINE // SECTOR, "a line a cycle")
    section.set("gpgpu_l1_latency", *l1_latency(facts))
    section.assume(
        "gpgpu_l1_cache_write_ratio", 0, "more would pin written lines: a set full of them deadlocks"
    )
    section.assume("gpgpu_flush_l1_cache", 1, "a launch starts with an empty L1")
    section.assume("gpgpu_coalesce_arch", 70, "a warp's accesses are coalesced into sectors")

    carve_outs = [*(size for size in _DEFAULT_CARVE_OUTS_KIB if size < shared_kib), shared_kib]
    section.assume("gpgpu_adaptive_cache_config", 1, "L1 gets what a kernel's shared memory leaves")
    section.set(
        "gpgpu_shmem_option",
        ",".join(map(str, carve_outs)),
        assumed("the usual carve-outs"),
        driver("the largest"),
    )
    section.set("gpgpu_shmem_size", card.shared_bytes_per_sm, facts.cite(schema.CARD_SHARED_BYTES))
    section.set("gpgpu_shmem_sizeDefault", card.shared_bytes_per_sm, facts.cite(schema.CARD_SHARED_BYTES))
    section.set("gpgpu_shmem_per_block", card.shared_bytes_per_block, driver("shared memory per block"))
    section.set("gpgpu_smem_latency", *shared_latency(facts))
    section.assume("gpgpu_shmem_num_banks", 32, "a bank for each thread of a warp")
    section.assume("gpgpu_shmem_warp_parts", 1, "a whole warp is served at once")
    section.assume("gpgpu_shmem_limited_broadcast", 0, "any number of broadcasts a cycle")
    return section


def _unified_kib(facts: Facts, shared_kib: int) -> tuple[int, Source] | tuple[int, Source, Source]:
    """Returns the size of L1 plus shared memory in whole ways. Every carve-out leaves at least one way."""
    if facts.knows(schema.L1_UNIFIED_BYTES):
        size, source = facts.count(schema.L1_UNIFIED_BYTES), facts.cite(schema.L1_UNIFIED_BYTES)
    elif facts.knows(*_L1_GEOMETRY):
        slices, sets, ways = map(facts.count, _L1_GEOMETRY)
        size, source = slices * sets * ways * LINE, facts.cite(*_L1_GEOMETRY)
    else:
        usual = -(-(shared_kib + _WAY_KIB) // _UNIFIED_STEP_KIB) * _UNIFIED_STEP_KIB
        return usual, facts.fallback(f"shared memory, rounded up to {_UNIFIED_STEP_KIB} KiB", *_L1_GEOMETRY)
    kib = round(size / KIB / _WAY_KIB) * _WAY_KIB
    min_kib = -(-shared_kib // _WAY_KIB) * _WAY_KIB + _WAY_KIB
    if kib < min_kib:
        return min_kib, assumed("enough to leave one way beside the largest carve-out"), source
    if not facts.knows(schema.L1_UNIFIED_BYTES):
        return kib, source, assumed("every tag has its line of data")
    return (kib, source) if kib * KIB == size else (kib, source, assumed(f"rounded to {_WAY_KIB} KiB ways"))


def read_only_caches(facts: Facts) -> Section:
    section = Section("Constant, instruction and texture caches")
    if others := facts.quote(schema.CONST_L0.sets, schema.CONST_L0.ways, schema.GCC.bytes):
        section.limits.append(
            f"{others}. There is one constant cache, and its misses go to L2. That overstates their cost, "
            "so it is set to always hit."
        )
    section.assume("gpgpu_perfect_inst_const_cache", 1, "always hit; 0 switches on the next two lines")
    sets, ways, line = 16, 4, 64
    if facts.knows(*_CONSTANT_GEOMETRY):
        found_sets, found_ways, line = map(facts.count, _CONSTANT_GEOMETRY)
        sets, ways = fold_sets(found_sets, found_ways)
        sources = [facts.cite(*_CONSTANT_GEOMETRY)]
        if sets != found_sets:
            section.limits.append(f"{facts.quote(schema.CONST_L1.sets)}. Set counts are powers of two.")
            sources.insert(0, assumed(f"{sets} sets of {ways} ways"))
    else:
        sources = [facts.fallback(f"{sets * ways * line // KIB} KiB", *_CONSTANT_GEOMETRY)]
    letter, policy_source = facts.policy(schema.CONST_L1.policy, section.limits)
    section.set(
        "gpgpu_const_cache:l1",
        f"N:{sets}:{line}:{ways},{letter}:R:f:N:L,S:8:32,8",
        *sources,
        policy_source,
        assumed("the index, the queues"),
    )
    section.assume("gpgpu_cache:il1", f"N:128:{LINE}:8,L:R:f:N:L,S:8:64,8", "128 KiB")
    section.assume("gpgpu_tex_cache:l1", f"N:32:{LINE}:8,L:R:m:N:L,T:256:16,256:4", "32 KiB")
    return section
