"""The options of trace.config, which is read after gpgpusim.config and only for traces."""

from gematlas.atlas_data.accel_sim.export import bench_costs, core
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.instructions import Cycles, has_wgmma, interval, latency, wgmma_line
from gematlas.atlas_data.accel_sim.export.options import Section, assumed, calibrated

_PREFIX = "trace_opcode_latency_initiation_"
_SIMULATED_STAGES = 5
"""The cycles that the simulator's operand and write-back stages add to an instruction's latency."""


def sections(facts: Facts) -> list[Section]:
    return [_timings(facts), *_launch(facts)]


def _timings(facts: Facts) -> Section:
    section, depths = Section("Instruction timings of SASS traces: latency, interval"), core.depths(facts)

    def put(unit: str, wait: Cycles, gap: Cycles) -> None:
        # A latency below its interval crashes the simulator, and so does one that its pipeline cannot hold.
        issue = max(round(gap.value), 1)
        wanted = max(round(wait.value) - _SIMULATED_STAGES, issue)
        cycles = min(wanted, issue + depths[unit] - 1)
        notes = [calibrated(f"less {_SIMULATED_STAGES} cycles that the simulator adds")]
        notes += [assumed("the longest that the unit's pipeline holds")] * (cycles < wanted)
        section.set(_PREFIX + unit, f"{cycles},{issue}", *dict.fromkeys(wait.sources + gap.sources), *notes)

    # The card has a pipe for IMAD and one for other integers, and the simulator has one for both.
    alu, imad = interval(facts, "alu"), interval(facts, "imad")
    put(
        "int", latency(facts, "alu"), Cycles(1 / (1 / alu.value + 1 / imad.value), alu.sources + imad.sources)
    )
    for unit, step in (("sp", "fp32"), ("dp", "fp64"), ("sfu", "mufu")):
        put(unit, latency(facts, step), interval(facts, step))
    # HMMA has one interval. Where it also stands for wgmma, it takes that one, and mma.sync is too fast.
    tensor = latency(facts, "mma"), wgmma_line(facts) if has_wgmma(facts) else interval(facts, "mma")
    put("tensor", *tensor)
    # A trace's warp never waits for its branch, so only the interval counts.
    branch = latency(facts, "branch").less(latency(facts, "guard"))
    put("spec_op_1", branch, branch)
    section.assume(
        _PREFIX + "spec_op_2", "{},{}".format(*core.SPECIAL_UNITS["TEX"]), "textures are not timed"
    )
    put("spec_op_3", *tensor)
    put("spec_op_4", latency(facts, "uniform"), alu)
    return section


def _launch(facts: Facts) -> list[Section]:
    """Traces are compared with Nsight Compute, whose cost of a launch differs from that of `bench`."""
    if not (keys := bench_costs.counted_launch_keys(facts)):
        return []
    section, (counted, timed) = Section("The launch, as Nsight Compute counts it"), map(facts.number, keys)
    cycles = max(round(bench_costs.launch(facts)[0] + counted - timed), 0)
    added = calibrated("their difference is added to the launch latency of gpgpusim.config")
    section.set("gpgpu_kernel_launch_latency", cycles, facts.cite(*keys), added)
    return [section]
