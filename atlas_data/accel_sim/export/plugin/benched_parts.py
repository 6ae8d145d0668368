"""The parameters of the parts that come from the microbenchmarks of `gematlas bench`: core and banks."""

from gematlas.atlas_data.accel_sim.export import bench_costs as costs
from gematlas.atlas_data.accel_sim.export.clocks import Channels
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import KIB, LINE, SECTOR

_SIMULATED_BRANCH_CYCLES = 3
"""The cycles that the simulator itself takes from a taken branch to its target."""
_MAX_LATENCY = 255
_BUS_BITS_PER_BANK, _ROW_NS, _REFRESH_NS = 2, 45, 1950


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
    return section


def banks(facts: Facts) -> Section:
    section, mhz = Section("Part banks"), facts.number(schema.CARD_SM_CLOCK)
    values.require(facts, *costs.SLOWEST_READ.keys)
    count = max(
        round(facts.number(schema.CARD_MEMORY_BUS) / _BUS_BITS_PER_BANK / Channels.of(facts).count), 1
    )
    each = assumed(f"a bank for every {_BUS_BITS_PER_BANK} bits")
    section.set("banks.per_channel", count, each, facts.cite(schema.CARD_MEMORY_BUS))
    section.assume("banks.row_bytes", KIB, "as in HBM")
    section.assume("banks.row_cycles", round(_ROW_NS * mhz / 1000), f"{_ROW_NS} ns from one row to the next")
    period = round(_REFRESH_NS * mhz / 1000)
    section.assume("banks.refresh_period", period, f"each bank every {_REFRESH_NS} ns")
    cycles = values.cycles(min(costs.SLOWEST_READ.cycles(facts), period / 2))
    section.set("banks.refresh_cycles", cycles, facts.cite(*costs.SLOWEST_READ.keys))
    return section
