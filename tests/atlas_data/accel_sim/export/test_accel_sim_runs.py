"""Exports of awkward geometries in a real Accel-Sim 1.x, which GEMATLAS_ACCEL_SIM names."""

import os
from pathlib import Path

import pytest

from gematlas.atlas_data.formats import FORMATS, write_files
from gematlas.atlas_data.util.units import LINE, SECTOR
from gematlas.engine.simulator import traces
from gematlas.engine.simulator.installation import Installation
from gematlas.engine.simulator.running import Simulation
from tests.atlas_data.accel_sim.export.cards import ATLASES

pytestmark = pytest.mark.accelsim

BLOCKS, WARPS, LOADS = 8, 4, 16
ONE_OF_EACH_UNIT = ("IADD3", "FFMA", "DADD", "MUFU.RCP", "HMMA.16816.F32", "UIADD3", "BRA")


def warp(number):
    """Loads fresh lines, computes on every kind of unit, and stores through shared memory."""
    addresses = [traces.GLOBAL_BASE + (number * LOADS + turn) * traces.WIDE_BYTES for turn in range(LOADS)]
    shared = f"4 1 {traces.SHARED_BASE:#x} 4"
    steps = [f"1 R4 {opcode} 1 R4 0" for opcode in ONE_OF_EACH_UNIT]
    steps += [f"0 STS 2 R1 R4 {shared}", "0 BAR.SYNC 0 0", f"1 R2 LDS 1 R1 {shared}"]
    return [
        *traces.streamed(traces.LOAD, addresses),
        *(f"ffffffff {step}" for step in steps),
        *traces.streamed(traces.STORE, addresses[:1]),
    ]


def simulate(files, folder, shared_bytes=LINE):
    write_files(files, folder)
    blocks = [[warp(block * WARPS + own) for own in range(WARPS)] for block in range(BLOCKS)]
    installation = Installation.at(Path(os.environ["GEMATLAS_ACCEL_SIM"]))
    log = Simulation(installation, folder).run([traces.Kernel(blocks, shared_bytes)])
    assert log.each_kernel("^gpu_sim_insn = ") == [BLOCKS * WARPS * (len(warp(0)) + 1) * 32]
    return log


@pytest.mark.parametrize("largest_carve_out", [False, True])
@pytest.mark.parametrize("name", ATLASES)
def test_a_kernel_runs_to_its_end_and_reaches_every_slice(name, largest_carve_out, tmp_path):
    atlas = ATLASES[name]
    shared_bytes = atlas.card.shared_bytes_per_block if largest_carve_out else LINE

    log = simulate(FORMATS["accel-sim-1"].files(atlas), tmp_path, shared_bytes)

    accesses = log.each_kernel(r"L2_cache_bank\[\d+\]: Access = ")
    assert sum(accesses) == BLOCKS * WARPS * (LOADS + 1) * traces.WIDE_BYTES // SECTOR
    assert min(accesses) > 0
    if atlas.knows("l2.slices"):
        assert len(accesses) == atlas.value("l2.slices")


def test_the_instruction_cache_works_when_switched_on(tmp_path):
    files = FORMATS["accel-sim-1"].files(ATLASES["32 slices"])
    files["gpgpusim.config"] += "-gpgpu_perfect_inst_const_cache 0\n"

    assert simulate(files, tmp_path).each_kernel("L1I_total_cache_misses = ")[0] > 0


def test_traces_also_run_without_the_trace_timings(tmp_path):
    files = FORMATS["accel-sim-1"].files(ATLASES["32 slices"])

    assert simulate(files | {"trace.config": ""}, tmp_path).cycles
