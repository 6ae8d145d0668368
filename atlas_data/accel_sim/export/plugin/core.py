"""The parameters of the part `core`, which come from the microbenchmarks of `gematlas bench`."""

from gematlas.atlas_data.accel_sim.export import bench_costs as costs
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, Source, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.accel_sim.export.plugin.sass import add_sass_timings
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE, SECTOR

_SIMULATED_BRANCH_CYCLES = 3
"""The cycles that the simulator itself takes from a taken branch to its target."""
_MAX_LATENCY = 255


def core(facts: Facts) -> Section:
    section = Section("Part core")

    def measure(cost: costs.Cost) -> float:
        values.require(facts, *cost.keys)
        return cost.cycles(facts)

    def put(name: str, value: float, cost: costs.Cost, *more: Source) -> None:
        section.set(f"core.{name}", f"{max(value, 0):.4g}", facts.cite(*cost.keys), *more)

    def whole(cost: costs.Cost, maximum: float = _MAX_LATENCY) -> int:
        return round(min(max(measure(cost), 1), maximum))

    put("launch_ramp", ramp := measure(costs.RAMP), costs.RAMP)
    block = measure(costs.BLOCK)
    put("block_cycles", block, costs.BLOCK)
    put(
        "blocks_ahead",
        4096 - (measure(costs.MANY_BLOCKS) - ramp / 2) / block if block else 0,
        costs.MANY_BLOCKS,
    )
    put("warp_cycles", measure(costs.WARP), costs.WARP)

    put("alu_cycles", alu := whole(costs.ARITHMETIC), costs.ARITHMETIC)
    put("divide_cycles", divide := whole(costs.DIVISION), costs.DIVISION)
    put("divide_interval", whole(costs.DIVISION_INTERVAL, divide), costs.DIVISION_INTERVAL)
    # The branch of a long loop issues while the last result is under way. A short loop counts, compares,
    # waits for the predicate and jumps.
    jump = measure(costs.TAKEN_BRANCH) + alu - 1
    own = calibrated(f"less {_SIMULATED_BRANCH_CYCLES} cycles that the simulator adds")
    put("branch_cycles", jump - _SIMULATED_BRANCH_CYCLES + 1, costs.TAKEN_BRANCH, own)
    put("guard_cycles", measure(costs.LOOP) - 2 * alu - jump, costs.LOOP)
    put("barrier_cycles", measure(costs.BARRIER) - 2, costs.BARRIER, calibrated("less 2 in the simulator"))

    if facts.knows(key := schema.LINK_SM_BANDWIDTH):
        sectors = round(values.per_cycle(facts, facts.number(key)) / SECTOR)
        section.set("core.intake_sectors", min(max(sectors, 1), LINE // SECTOR), facts.cite(key))
    else:
        section.set("core.intake_sectors", 1, facts.fallback("a sector a cycle", key))
    add_sass_timings(section, facts)
    return section
