"""Exports in a real Accel-Sim 1.x, whose `accel-sim.out` is named by GEMATLAS_ACCEL_SIM."""

import os
import re
import subprocess

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.exporters import FORMATS, write_files
from gematlas.atlas_data.store import bundled_names
from gematlas.atlas_data.units import LINE, SECTOR
from tests.atlas_data.exporters.cards import ATLASES

pytestmark = pytest.mark.accelsim

BLOCKS, WARPS, LOADS = 8, 4, 64
GLOBAL, SHARED, LOCAL = 0x7F0000000000, 0x7E0000000000, 0x7E0001000000
ONE_OF_EACH_UNIT = ("IADD3", "FFMA", "DADD", "MUFU.RCP", "HMMA.16816.F32", "UIADD3", "BRA")


def warp_trace(first_line):
    """Loads fresh lines, computes on every kind of unit, and stores through shared memory."""
    addresses = [GLOBAL + (first_line + index) * LINE for index in range(LOADS)]
    steps = [f"1 R{2 + index % 16} LDG.E 1 R0 4 1 {address:#x} 4" for index, address in enumerate(addresses)]
    steps += [f"1 R2 {opcode} 1 R2 0" for opcode in ONE_OF_EACH_UNIT]
    steps += [f"0 STS 2 R1 R2 4 1 {SHARED:#x} 4", "0 BAR.SYNC 0 0", f"1 R2 LDS 1 R1 4 1 {SHARED:#x} 4"]
    steps += [f"0 STG.E 2 R0 R2 4 1 {addresses[0]:#x} 4", "0 EXIT 0 0"]
    return [f"{16 * index:04x} ffffffff {step} 0" for index, step in enumerate(steps)]


def write_kernel(folder, shared_bytes):
    lines = [
        "-kernel name = every_unit",
        "-kernel id = 1",
        f"-grid dim = ({BLOCKS},1,1)",
        f"-block dim = ({32 * WARPS},1,1)",
        f"-shmem = {shared_bytes}",
        "-nregs = 32",
        "-binary version = 80",
        "-cuda stream id = 0",
        f"-shmem base_addr = {SHARED:#x}",
        f"-local mem base_addr = {LOCAL:#x}",
        "-accelsim tracer version = 4",
        "#",
    ]
    for block in range(BLOCKS):
        lines += ["#BEGIN_TB", f"thread block = {block},0,0"]
        for warp in range(WARPS):
            steps = warp_trace((block * WARPS + warp) * LOADS)
            lines += [f"warp = {warp}", f"insts = {len(steps)}", *steps]
        lines.append("#END_TB")
    (folder / "kernel-1.traceg").write_text("\n".join(lines) + "\n")
    (folder / "kernelslist.g").write_text("kernel-1.traceg\n")
    return BLOCKS * WARPS * len(steps) * 32


def simulate(folder, configs=("gpgpusim.config", "trace.config")):
    command = [os.environ["GEMATLAS_ACCEL_SIM"], "-trace", "./kernelslist.g"]
    command += [word for name in configs for word in ("-config", name)]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    # The simulator can give up with status 0.
    assert re.search(r"^gpu_sim_cycle = [1-9]", run.stdout, re.MULTILINE), run.stdout[-2000:] + run.stderr
    return run.stdout


@pytest.mark.parametrize("largest_carve_out", [False, True])
@pytest.mark.parametrize("name", [*ATLASES, *bundled_names()])
def test_a_kernel_runs_to_its_end_and_reaches_every_slice(name, largest_carve_out, tmp_path):
    atlas = ATLASES.get(name) or load(name)
    write_files(FORMATS["accel-sim-1"].files(atlas), tmp_path)
    instructions = write_kernel(tmp_path, atlas.card.shared_bytes_per_block if largest_carve_out else LINE)

    log = simulate(tmp_path)

    assert f"gpu_sim_insn = {instructions}\n" in log
    accesses = [int(count) for count in re.findall(r"L2_cache_bank\[\d+\]: Access = (\d+)", log)]
    assert sum(accesses) == BLOCKS * WARPS * (LOADS + 1) * LINE // SECTOR
    assert min(accesses) > 0
    if atlas.knows("l2.slices"):
        assert len(accesses) == atlas.value("l2.slices")


def test_the_instruction_cache_works_when_switched_on(tmp_path):
    files = FORMATS["accel-sim-1"].files(ATLASES["32 slices"])
    files["gpgpusim.config"] += "-gpgpu_perfect_inst_const_cache 0\n"
    write_files(files, tmp_path)
    write_kernel(tmp_path, LINE)

    assert re.search(r"L1I_total_cache_misses = [1-9]", simulate(tmp_path))


def test_traces_also_run_without_the_trace_timings(tmp_path):
    write_files(FORMATS["accel-sim-1"].files(ATLASES["32 slices"]), tmp_path)
    instructions = write_kernel(tmp_path, LINE)

    assert f"gpu_sim_insn = {instructions}\n" in simulate(tmp_path, ["gpgpusim.config"])
