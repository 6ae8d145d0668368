"""The parameters of the part `core` that apply to traces."""

import math
from collections.abc import Sequence

from gematlas.atlas_data.accel_sim.export import bench_costs as costs
from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.instructions import Cycles, interval, latency, wgmma_line
from gematlas.atlas_data.accel_sim.export.options import Section, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.model.schema import WORKLOAD_COUNTED, WORKLOAD_CYCLES
from gematlas.atlas_data.util.units import KIB, LINE

_SINGLE_INSTRUCTIONS = (
    "alu", "imad", "imad_wide", "fp32", "fp16", "bf16", "fp64", "mufu", "convert", "pack", "int_to_float",
    "shuffle", "ldc", "atoms", "mma",
)  # fmt: skip
_SCHEDULERS, _LANES = 4, 32
_BARRIER_WARPS = 16
"""The interval of a barrier is timed with this many warps."""
# These are as in the microbenchmarks of code and of waves.
_JUMPS, _STRAIGHT_BYTES = 16, 32 * KIB
_WAVE_BLOCKS, _WAVE_THREADS, _WAVE_PAUSE = (4096, 8192), 256, 2000
_SIMULATED_WAVE_CYCLES = 50
"""The simulator takes this long to start such a block, leave its loop and issue its store."""


def add_sass_timings(section: Section, facts: Facts) -> None:
    def put(name: str, *cycles: Cycles) -> None:
        text = values.cycles([each.value for each in cycles])
        section.set(f"core.sass.{name}", text, *dict.fromkeys(one for each in cycles for one in each.sources))

    def wait(step: str) -> Cycles:
        return latency(facts, step)

    for step in _SINGLE_INSTRUCTIONS:
        put(step, wait(step), interval(facts, step))
    # The simulator counts bank conflicts, so a shared load has the interval of one that needs few banks.
    for step, fewest in (
        ("lds_32", "lds_32"),
        ("lds_64", "lds_32"),
        ("lds_128", "lds_128_broadcast"),
        ("ldsm", "lds_32"),
    ):
        put(step, wait(step), interval(facts, fewest))
    conflicts = interval(facts, "atoms_conflict").less(interval(facts, "atoms"))
    put("atomic_conflict_cycles", conflicts.times(1 / _SCHEDULERS / (_LANES - 1)))
    # The other steps are sequences, whose known instructions are taken off.
    alu, alu_interval = wait("alu"), interval(facts, "alu")
    put("vote", wait("vote").less(alu), interval(facts, "vote").less(alu_interval))
    put("redux", wait("redux").less(alu, 2), interval(facts, "redux"))
    put("special", wait("special").less(wait("branch")).less(alu), alu_interval)
    put("uniform", wait("uniform"), alu_interval)
    put("uldc", wait("uldc"), alu_interval)
    bypass = wait("mixed").less(alu).less(wait("imad")).times(0.5)
    put("bypass_cycles", bypass)
    put("guard_cycles", wait("guard").less(wait("fp32")).less(alu).less(bypass))
    compared = wait("guard").less(wait("fp32"))
    put("branch_cycles", *(wait(step).less(wait("imad")).less(compared) for step in ("branch", "jump")))
    put("reconverge_cycles", wait("reconverge").less(wait("jump")))
    whole_block = interval(facts, "barrier").times(_BARRIER_WARPS / _SCHEDULERS)
    put("barrier_cycles", wait("barrier"), whole_block.less(wait("barrier")).times(1 / (_BARRIER_WARPS - 1)))
    put("fence_cycles", wait("fence"))

    narrow, middle, wide = (interval(facts, f"wgmma_{columns}") for columns in (16, 64, 128))
    put("wgmma", wait("wgmma_128").less(wide), wgmma_line(facts))
    each_line = middle.less(narrow).times(8 / (64 - 16))
    put("narrow_wgmma", narrow.less(each_line, 16 / 8), each_line)
    put("launch_ramp", _weighted(facts, costs.LAUNCHES, (-1, 1), "all SMs start at once"))
    put("turnover_cycles", _turnover(facts))
    put("carve_out_cycles", _weighted(facts, costs.CARVE_OUTS, (-1, 1), "any carve-out is free"))
    # The first round of jumps misses, and the second does not.
    put(
        "fetch_cycles",
        miss := _weighted(facts, costs.JUMPING_CODE, (-1, 2, -1), "cold code is free").times(1 / _JUMPS),
    )
    # Cold code in a line runs as fast as it would if this much of it were always being fetched.
    straight = _weighted(facts, costs.STRAIGHT_CODE, (-1, 1), "all code is fetched ahead")
    ahead = min(miss.value / max(straight.value, 1), 1) * _STRAIGHT_BYTES
    put("fetch_ahead", Cycles(round(ahead / LINE) * LINE, straight.sources))


def _turnover(facts: Facts) -> Cycles:
    """Returns the cycles from a block's end to the start of the next, beyond its wait for its last store."""
    longer = _weighted(facts, costs.WAVES, (-1, 1), "a block starts as soon as another ends")
    resident = facts.sms * min(facts.card.threads_per_sm // _WAVE_THREADS, facts.card.blocks_per_sm)
    few, many = (math.ceil(blocks / resident) for blocks in _WAVE_BLOCKS)
    if not longer.value or few == many:
        return Cycles(0, longer.sources)
    own = _WAVE_PAUSE + _SIMULATED_WAVE_CYCLES + latencies.L2.total(facts)[0]
    less = calibrated(f"less {own:.0f} cycles that the simulator takes for a wave")
    return longer.times(1 / (many - few)).less(Cycles(own, (less,)))


def _weighted(facts: Facts, names: Sequence[str], weights: Sequence[int], substitute: str) -> Cycles:
    """Sums microbenchmarks' cycles. Nsight Compute's are preferred, because traces are compared with them."""
    for family in (WORKLOAD_COUNTED, WORKLOAD_CYCLES):
        if facts.knows(*(keys := [family(name) for name in names])):
            total = sum(weight * facts.number(key) for weight, key in zip(weights, keys, strict=True))
            return Cycles(max(total, 0), (facts.cite(*keys),))
    return Cycles(0, (facts.fallback(substitute, *keys),))
