"""Exported traces in a real Accel-Sim 1.x, which GEMATLAS_ACCEL_SIM names."""

import os
from pathlib import Path

import pytest

from gematlas.atlas_data.accel_sim.traces import opcodes
from gematlas.atlas_data.accel_sim.traces.export import write_traces
from gematlas.atlas_data.formats import FORMATS, write_files
from gematlas.engine.simulator.installation import Installation
from gematlas.engine.simulator.running import Simulation
from tests.atlas_data.accel_sim.export.cards import ATLASES
from tests.support.made_up_sass import BASE, RESULT_BYTES, STAGE_BYTES, Event, launch, pipelined_gemm

pytestmark = pytest.mark.accelsim

COPY = "LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64]"


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    """Takes kernels with their paths, and returns the simulator's log."""
    write_files(FORMATS["accel-sim-1"].files(ATLASES["32 slices"]), tmp_path / "sim")
    simulation = Simulation(Installation.at(Path(os.environ["GEMATLAS_ACCEL_SIM"])), tmp_path / "sim")

    def simulate(*launches):
        monkeypatch.setattr(
            "gematlas.atlas_data.accel_sim.traces.export.recover_paths",
            {kernel.recording: paths for kernel, paths in launches}.get,
        )
        write_traces([kernel for kernel, _ in launches], tmp_path / "export")
        return simulation.run_traces(tmp_path / "export/kernelslist.g", tmp_path, len(launches))

    return simulate


def l2_accesses(log):
    return log.each_kernel("^L2_total_cache_accesses = ")[0]


def test_the_simulator_knows_every_opcode_that_can_be_written(simulate):
    names = sorted({*opcodes.UNCHANGED, *opcodes.RENAMED, *opcodes.MEMORY} - {"EXIT"})
    steps = [Event(n, BASE, 4) if name in opcodes.MEMORY else Event(n) for n, name in enumerate(names)]

    log = simulate(launch("\n".join([*names, "EXIT"]), [[*steps, Event(len(names))]]))

    assert log.each_kernel("^gpgpu_n_tot_w_icount = ")[0] >= len(names)


def test_lanes_after_a_gap_reach_l2_and_a_partial_warp_ends(simulate):
    text = "LDG.E.STRONG.GPU R4, [R2.64]\n@P0 EXIT\nBAR.SYNC 0x0\nEXIT"
    first = [Event(0, BASE, 128, 0x55555555), Event(1, mask=0xFFFF), Event(2, mask=0xFFFF0000), Event(3)]
    second = [Event(0, BASE + 4096, 128, 0xFF), Event(1, mask=0xFF)]

    assert l2_accesses(simulate(launch(text, [first, second], threads=40))) == 16 + 8


def test_the_last_word_of_a_wide_load_waits_for_memory(simulate):
    def chase(register, first):
        text = f"LDG.E.128 R4, [R2.64]\nIADD3 R2, R{register}, 0x1, RZ\n@P0 BRA `(.L) -> 0\nEXIT"
        steps = [step for turn in range(8) for step in (Event(0, first + 4096 * turn), 1, 2)]
        return launch(text, [[*steps, Event(3)]])

    first_word, last_word = simulate(chase(4, BASE), chase(7, BASE + (1 << 20))).cycles
    assert last_word == pytest.approx(first_word, rel=0.05) and last_word > 8 * 300


def test_copy_groups_neither_crash_nor_hang(simulate):
    text = f"{COPY}\nLDGDEPBAR\nDEPBAR.LE SB0, 0x2\nEXIT"
    copies = [Event(0, BASE, 16), Event(0, BASE, 16), Event(0), Event(0, BASE + 512, 16, 0xFFFF0000)] * 2
    steps = [step for copy in copies for step in (copy, Event(1), Event(2))]

    assert l2_accesses(simulate(launch(text, [[*steps, Event(3)]] * 2, threads=64))) == 2 * 2 * (16 + 16 + 8)


def test_a_pipeline_moves_its_bytes_and_more_stages_hide_more_latency(simulate):
    shallow, deep = (simulate(pipelined_gemm(12, stages)) for stages in (1, 4))

    assert l2_accesses(deep) == (12 * STAGE_BYTES + RESULT_BYTES) // 32
    assert deep.cycles[0] < shallow.cycles[0] - 12 * 100
