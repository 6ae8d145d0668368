"""Tiny traces take the cycles that a made-up card's microbenchmarks gave the export."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from gematlas.atlas_data.accel_sim.traces.export import write_traces
from gematlas.atlas_data.formats import FORMATS, write_files
from gematlas.engine.simulator import traces
from gematlas.engine.simulator.installation import Installation
from gematlas.engine.simulator.plugin import compile_plugin
from gematlas.engine.simulator.running import Simulation
from gematlas.engine.simulator.traces import GLOBAL_BASE, SHARED_BASE, Kernel
from tests.atlas_data.accel_sim.export.benches import PIPELINES, benched, counted, with_pipelines
from tests.engine.simulator.twins import altered, twin_atlas
from tests.support.made_up_sass import RESULT_BYTES, STAGE_BYTES, pipelined_gemm

pytestmark = pytest.mark.accelsim

STEPS = 32
BANK_3 = 3 << 16
P0 = "R256"


def line(opcode, target="", *sources, address=None, stride=0):
    access = "0" if address is None else f"4 1 {address:#x} {stride}"
    words = ["ffffffff", str(int(bool(target))), target, opcode, str(len(sources)), *sources, access]
    return " ".join(filter(None, words))


def chain(opcode, **access):
    return [line(opcode, "R2", "R2", **access)]


@pytest.fixture(scope="module")
def atlas():
    return with_pipelines(benched(altered(twin_atlas("planted"), {}, compute_capability=(9, 0))))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    installation = Installation.at(Path(os.environ["GEMATLAS_ACCEL_SIM"]))
    return installation, compile_plugin(installation, tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def export(built, tmp_path):
    def export(atlas):
        write_files(FORMATS["accel-sim-1"].files(atlas), tmp_path, overwrite=True)
        return Simulation(built[0], tmp_path, built[1])

    return export


@pytest.fixture
def simulation(export, atlas):
    return export(atlas)


def step_cycles(simulation, step, warps=1, offsets=None, last=()):
    """Returns what one more step adds. `offsets` are the pcs of its lines and of the next step."""

    def kernel(steps):
        *own, length = offsets or range(0, 16 * len(step) + 1, 16)
        pcs = [turn * length + offset for turn in range(steps) for offset in own]
        pcs += [steps * length + 16 * extra for extra in range(len(last) + 1)]
        return Kernel([[[*step * steps, *last]] * warps], pcs=pcs)

    _, short, long = simulation.run([kernel(STEPS), kernel(STEPS), kernel(2 * STEPS)]).cycles
    return (long - short) / STEPS


LATENCIES = {
    "IADD3": "alu",
    "IMAD.MOV.U32": "imad",
    "FFMA": "fp32",
    "DFMA": "fp64",
    "MUFU.EX2": "mufu",
    "F2I.TRUNC": "convert",
    "SHFL.BFLY": "shuffle",
    "HMMA.16816.F32.BF16": "mma",
}


@pytest.mark.parametrize(("opcode", "step"), LATENCIES.items())
def test_an_instruction_has_its_measured_latency_and_interval(simulation, opcode, step):
    independent = [line(opcode, f"R{number}", "R0") for number in range(4, 8)]

    found = step_cycles(simulation, chain(opcode)), step_cycles(simulation, independent, warps=16) / 16

    assert found == pytest.approx(PIPELINES[step], rel=0.05)


@pytest.mark.parametrize(("opcode", "step"), [("FFMA", "fp32"), ("MUFU.EX2", "mufu"), ("HMMA.16816", "mma")])
def test_the_options_alone_give_the_measured_latency(simulation, opcode, step):
    assert step_cycles(replace(simulation, plugin=None), chain(opcode)) == pytest.approx(
        PIPELINES[step][0], abs=0.1
    )


def test_a_lowered_shuffle_is_timed_as_a_shuffle(simulation):
    assert step_cycles(simulation, chain("LDS.SHFL", address=SHARED_BASE)) == PIPELINES["shuffle"][0]


COMPARISON = [line("IMAD", "R2", "R2"), line("ISETP.NE.AND", P0, "R2")]


@pytest.mark.parametrize(
    ("step", "lines", "offsets"),
    [
        ("mixed", [*chain("SHF"), *chain("IMAD")], None),
        ("guard", [line("ISETP.NE.AND", P0, "R2"), line("FFMA", "R2", P0, "R2")], None),
        ("branch", [*COMPARISON, line("BRA", "", P0)], None),
        ("jump", [*COMPARISON, line("BRA", "", P0)], (0, 16, 32, 96)),
        # NVBit's traces name no predicates.
        ("jump", [line("IMAD", "R2", "R2"), line("ISETP.NE.AND", "", "R2"), line("BRA")], (0, 16, 32, 96)),
        ("barrier", [line("BAR.SYNC")], None),
        ("fence", [line("MEMBAR.SC.GPU")], None),
    ],
)
def test_a_sequence_takes_as_long_as_its_microbenchmark(simulation, step, lines, offsets):
    assert step_cycles(simulation, lines, offsets=offsets) == pytest.approx(PIPELINES[step][0], abs=0.1)


def test_a_barrier_takes_longer_with_more_warps(simulation):
    assert step_cycles(simulation, [line("BAR.SYNC")], warps=16) == pytest.approx(
        4 * PIPELINES["barrier"][1], abs=2
    )


@pytest.mark.parametrize("columns", [16, 64, 128])
def test_a_lowered_wgmma_has_the_measured_interval(simulation, columns):
    product = [line("HMMA.16816.GMMA"), line("NOP")] * (columns // 8)
    last = [line("HMMA.16816.GMMA", "R336"), line("NOP", "", "R336")]

    found = step_cycles(simulation, product, 4, [0, 16] * (columns // 8) + [32], last)

    assert found == pytest.approx(PIPELINES[f"wgmma_{columns}"][1], rel=0.02)


def test_the_options_alone_run_a_wide_wgmma_at_its_rate(simulation):
    found = step_cycles(replace(simulation, plugin=None), [line("HMMA.16816.GMMA")] * 16, warps=4)

    assert found == pytest.approx(PIPELINES["wgmma_128"][1], rel=0.02)


@pytest.mark.parametrize("opcode", ["ULDC", "FFMA"])
def test_constant_operands_go_through_l0(simulation, atlas, opcode):
    size = atlas.value("const.l0.line_bytes")
    kernels = [
        Kernel([[chain(opcode, address=BANK_3) * 2 + chain(opcode, address=BANK_3 + far)]])
        for far in (4, size)
    ]

    log = simulation.run(kernels)

    assert log.each_kernel("gematlas_const_l0 = ") == [2, 1]
    assert "gematlas_const_l1" not in log.text
    assert (
        log.cycles[1] - log.cycles[0]
        >= atlas.value("const.l0.miss_latency") - atlas.value("const.l0.latency") - 8
    )


def test_parameters_are_never_cold(simulation):
    log = simulation.run([Kernel([[steps]]) for steps in (chain("IADD3"), chain("LDC") + chain("IADD3"))])

    assert log.cycles[1] - log.cycles[0] == PIPELINES["ldc"][0]
    assert "gematlas_const" not in log.text


@pytest.mark.parametrize(
    ("opcode", "stride", "cycles"),
    [
        ("LDS", 0, 1),
        ("LDS.128", 0, 2),
        ("LDS.128", 16, 4),
        ("ATOMS.ADD", 4, 2),
        ("ATOMS.ADD", 0, 33),
        ("ATOMS.POPC.INC", 0, 2),
    ],
)
def test_a_shared_access_takes_its_cycles(simulation, opcode, stride, cycles):
    loads = [line(opcode, f"R{number}", "R0", address=SHARED_BASE, stride=stride) for number in range(4, 8)]

    assert step_cycles(simulation, loads, warps=8) / 32 == pytest.approx(cycles, rel=0.1)


def test_a_wide_shared_load_has_its_measured_latency(simulation):
    assert (
        step_cycles(simulation, chain("LDS.128", address=SHARED_BASE, stride=16)) == PIPELINES["lds_128"][0]
    )


def test_a_warp_waits_for_its_group_of_asynchronous_copies(simulation, atlas):
    copies = [
        line("LDGSTS.E.128.STRONG.GPU", address=GLOBAL_BASE + 512 * turn, stride=16) for turn in range(4)
    ]

    cycles = step_cycles(simulation, [*copies, line("LDGDEPBAR"), line("DEPBAR.LE")])

    assert atlas.value("l2.latency.near") < cycles < 1.5 * atlas.value("l2.latency.near")


def test_a_warp_waits_only_for_an_atomic_whose_result_it_uses(simulation, atlas):
    posted, used = (
        step_cycles(simulation, [line(opcode, target, "R2", address=GLOBAL_BASE, stride=4)])
        for opcode, target in (("RED.E.ADD", ""), ("ATOMG.E.ADD", "R2"))
    )

    assert 5 * posted < atlas.value("l2.latency.near") / 2 < used


def test_a_posted_atomic_reads_its_sector_from_dram(simulation):
    log = simulation.run([Kernel([[[line("RED.E.ADD", "", "R2", address=GLOBAL_BASE, stride=4)]]])])

    assert log.each_kernel("gematlas_dram_(?:near|far) = ")
    assert "gematlas_store" not in log.text


@pytest.mark.parametrize(("opcode", "stride"), [("LDG.E.STRONG.GPU", 32), ("STG.E.128", 16)])
def test_a_bulk_copy_leaves_the_load_unit_free(simulation, opcode, stride):
    def kernel(suffix):
        targets = [f"R{344 + turn}" * opcode.startswith("LDG") for turn in range(STEPS)]
        copies = [
            line(opcode + suffix, target, address=GLOBAL_BASE + 1024 * turn, stride=stride)
            for turn, target in enumerate(targets)
        ]
        return Kernel([[copies + chain("LDS", address=SHARED_BASE) * 400]])

    log = simulation.run([kernel(""), kernel(""), kernel(".TMA")])

    assert log.cycles[2] < log.cycles[1] - 4 * STEPS
    assert len(set(log.each_kernel("^gpu_sim_insn = "))) == 1


def test_cold_code_costs_what_its_microbenchmark_shows(export, atlas):
    cycles = {"jumping_code_0": 3000, "jumping_code_1": 3000 + 16 * 240, "jumping_code_2": 3000 + 16 * 280}
    cycles |= {"straight_code_0": 3000, "straight_code_1": 3000 + 2048 * 2}
    simulation = export(counted(atlas, **cycles))

    jump = step_cycles(simulation, [line("BRA")], offsets=(0, 4096))
    straight = step_cycles(simulation, [line("FFMA", "R4", "R0")] * 64) / 64

    assert (jump, straight) == pytest.approx((200, 2), rel=0.1)


def test_a_launch_takes_what_nsight_compute_counts(export, atlas):
    store = traces.chained(traces.STORE, [GLOBAL_BASE])
    simulation = export(
        counted(atlas, grid_1x32=2500, grid_128x32=3300, carve_out_0k=3300, carve_out_48k=3800)
    )

    plain, shared = simulation.run(
        [Kernel([[store]] * atlas.card.sms, size) for size in (0, 32 << 10)]
    ).cycles

    assert plain == pytest.approx(3300, rel=0.05)
    assert simulation.run([Kernel([[store]])]).cycles == pytest.approx([2500], rel=0.05)
    assert shared - plain == pytest.approx(500, abs=50)


def test_a_block_waits_for_its_place(export, atlas):
    resident = atlas.card.sms * min(atlas.card.threads_per_sm // 256, atlas.card.blocks_per_sm)
    waves = -(-8192 // resident) - -(-4096 // resident)
    simulation = export(counted(atlas, waves_4096=5000, waves_8192=5000 + waves * 3000))
    block = [[*chain("MUFU.EX2") * 96, line("STG.E", "", "R2", address=GLOBAL_BASE, stride=4)]]

    kernels = [
        Kernel([block] * atlas.card.sms * count, atlas.card.shared_bytes_per_block) for count in (2, 2, 4)
    ]
    _, few, many = simulation.run(kernels).cycles

    assert (many - few) / 2 == pytest.approx(3000, rel=0.05)


def test_an_exported_pipeline_moves_its_bytes_and_overlaps_them(simulation, tmp_path, monkeypatch):
    launches = dict(pipelined_gemm(12, stages) for stages in (1, 4))
    monkeypatch.setattr(
        "gematlas.atlas_data.accel_sim.traces.export.recover_paths",
        {kernel.recording: paths for kernel, paths in launches.items()}.get,
    )
    logs = []
    for number, kernel in enumerate(launches):
        write_traces([kernel], folder := tmp_path / f"traces{number}")
        logs.append(simulation.run_traces(folder / "kernelslist.g", tmp_path))

    shallow, deep = logs
    assert deep.each_kernel("^L2_total_cache_accesses = ") == [(12 * STAGE_BYTES + RESULT_BYTES) // 32]
    assert deep.cycles[0] < shallow.cycles[0] - 12 * 100
