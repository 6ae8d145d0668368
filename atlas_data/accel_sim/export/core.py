"""The options of the SMs and their pipelines.

What neither the driver nor a microbenchmark gives is assumed.
"""

from gematlas.atlas_data.accel_sim.export import bench_costs
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.instructions import typical_timing
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed, driver
from gematlas.atlas_data.model import schema

_WARP = 32
_SCHEDULERS = 4
# Arrays in the simulator have these sizes.
_MAX_THREADS = 2048
_MAX_BLOCKS = 32
_NEWEST_TARGET = 86
"""The newest architecture that the simulator has an instruction set for."""

_ALU_LATENCY = 4
_SHUFFLE_LATENCY, _MAX_LATENCY = 24, 255
# The trace front end sends these classes of instructions to the special units of these numbers.
SPECIAL_UNITS = {"BRA": (4, 4), "TEX": (128, 4), "TENSOR": (32, 16), "UDP": (4, 1)}


def sms(facts: Facts) -> Section:
    card, section = facts.card, Section("SMs")
    major, minor = card.compute_capability
    section.set("gpgpu_compute_capability_major", major, facts.cite(schema.CARD_COMPUTE_CAPABILITY))
    section.set("gpgpu_compute_capability_minor", minor, facts.cite(schema.CARD_COMPUTE_CAPABILITY))
    target = min(10 * major + minor, _NEWEST_TARGET)
    section.assume("gpgpu_ptx_force_max_capability", target, "the nearest target that the simulator knows")
    section.assume("gpgpu_occupancy_sm_number", target, "the nearest target that the simulator knows")
    if facts.knows(schema.SMS):
        section.set("gpgpu_n_clusters", facts.count(schema.SMS), facts.cite(schema.SMS))
    else:
        section.set("gpgpu_n_clusters", card.sms, driver(f"{card.sms} SMs"))
    section.assume("gpgpu_n_cores_per_cluster", 1, "each SM has a crossbar port of its own")
    if grouping := facts.quote(schema.TPCS, schema.GPCS, schema.GPC_SIZES):
        section.limits.append(f"{grouping}. There are no TPCs or GPCs: all SMs are alike.")

    threads, blocks = min(card.threads_per_sm, _MAX_THREADS), min(card.blocks_per_sm, _MAX_BLOCKS)
    capped = assumed("the most that the simulator holds")
    section.set(
        "gpgpu_shader_core_pipeline",
        f"{threads}:{_WARP}",
        driver("threads per SM") if threads == card.threads_per_sm else capped,
    )
    section.set(
        "gpgpu_shader_cta", blocks, driver("blocks per SM") if blocks == card.blocks_per_sm else capped
    )
    section.set("gpgpu_shader_registers", card.registers_per_sm, driver("registers per SM"))
    section.assume("gpgpu_registers_per_block", card.registers_per_sm, "a block may take all registers")
    section.set("gpgpu_kernel_launch_latency", *bench_costs.launch(facts))
    return section


def pipelines(facts: Facts) -> Section:
    section = Section("Pipelines")
    section.assume("gpgpu_sub_core_model", 1, "each scheduler has its own registers and units")
    section.assume("gpgpu_num_sched_per_core", _SCHEDULERS, "four schedulers an SM")
    section.assume("gpgpu_max_insn_issue_per_warp", 1, "single issue")
    section.assume("gpgpu_scheduler", "gto", "greedy, then oldest")
    section.assume("gpgpu_inst_fetch_throughput", _SCHEDULERS, "a fetch for each scheduler")
    section.assume("gpgpu_tensor_core_avail", 1, "the card has tensor cores")
    for unit in ("sp", "int", "dp", "sfu", "tensor_core"):
        section.assume(f"gpgpu_num_{unit}_units", _SCHEDULERS, "one for each scheduler")
    widths = [_SCHEDULERS] * 10 + [2 * _SCHEDULERS] + [_SCHEDULERS] * 2
    section.assume("gpgpu_pipeline_widths", _joined(*widths), "a slot for each scheduler, two to write back")
    section.assume("gpgpu_enable_specialized_operand_collector", 0, "collectors serve all units")
    for part in ("units", "in_ports", "out_ports"):
        section.assume(f"gpgpu_operand_collector_num_{part}_gen", 2 * _SCHEDULERS, "two for each scheduler")
    section.assume("gpgpu_num_reg_banks", 4 * _SCHEDULERS, "fewer would halve the rate of 16-byte loads")
    section.assume("gpgpu_reg_file_port_throughput", 2, "two operands a bank and cycle")
    for number, (name, (latency, _)) in enumerate(SPECIAL_UNITS.items(), start=1):
        layout = _joined(1, _SCHEDULERS, latency, _SCHEDULERS, _SCHEDULERS, name)
        section.assume(f"specialized_unit_{number}", layout, "one for each scheduler")
    return section


def _timings(facts: Facts) -> dict[str, tuple[int, int]]:
    """Returns each class's latency and initiation interval in PTX mode."""
    steps = {"int": "alu", "sp": "fp32", "dp": "fp64", "sfu": "mufu", "tensor": "mma"}
    return {unit: typical_timing(facts, step) for unit, step in steps.items()}


def depths(facts: Facts) -> dict[str, int]:
    """Returns the stages of the pipeline that runs each class of a trace's instructions."""
    stages = {unit: latency for unit, (latency, _) in _timings(facts).items()}
    stages["int"] = _latency(facts, bench_costs.SHUFFLE, _SHUFFLE_LATENCY)[0]
    stages["sfu"] = max(stages["sfu"], 4 * stages["dp"])
    special = enumerate(SPECIAL_UNITS.values(), start=1)
    return stages | {f"spec_op_{number}": latency for number, (latency, _) in special}


def ptx_timings(facts: Facts) -> Section:
    """Sets the timings of PTX. They also size the pipelines that traces run in."""
    section, timings = Section("Instruction timings of PTX"), _timings(facts)
    for index, kind in enumerate(("latency", "initiation")):
        integer, single, double, sfu, tensor = (timing[index] for timing in timings.values())
        simple, sources = "add, max, multiply, multiply-add, divide", []
        if kind == "latency":
            shuffle, shuffle_source = _latency(facts, bench_costs.SHUFFLE, _SHUFFLE_LATENCY)
            sources = [shuffle_source]
        else:
            # Moves and address arithmetic share the unit here, and are spread over two on the card.
            integer, shuffle = 1, integer
        section.set(
            f"ptx_opcode_{kind}_int",
            _joined(*[integer] * 4, sfu, shuffle),
            assumed(f"{simple}, shuffle"),
            *sources,
        )
        section.assume(f"ptx_opcode_{kind}_fp", _joined(*[single] * 4, sfu), simple)
        section.assume(f"ptx_opcode_{kind}_dp", _joined(*[double] * 4, 4 * double), simple)
        section.assume(f"ptx_opcode_{kind}_sfu", sfu, "typical of recent cards")
        # The simulator's parser spells one of the two names this way.
        section.assume(
            f"ptx_opcode_{kind}_{'tesnor' if kind == 'latency' else 'tensor'}",
            tensor,
            "typical of recent cards",
        )
    return section


def _latency(facts: Facts, cost: bench_costs.Cost, default: int) -> tuple[int, Source]:
    cycles, source = cost.cited(facts, default)
    return round(min(max(cycles, _ALU_LATENCY), _MAX_LATENCY)), source


def _joined(*values: int | str) -> str:
    return ",".join(map(str, values))
