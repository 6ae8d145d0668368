"""A hand-over runs where GemAtlas is not installed, and its script fails unless the simulation finished."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from gematlas.atlas_data.accel_sim.hand_over import CONTENTS, hand_over
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.cli import gematlas

FINISHED = "echo 'gpu_sim_cycle = 7'; echo 'gpu_tot_sim_cycle = 7'; echo 'exit detected'"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    atlas_files.save(wired("topology", "slices", simulated=True), "twin.h5")


def run_script(folder, *arguments):
    """Runs run.sh with only the system's own programs, as on a colleague's machine."""
    kept = {name: os.environ[name] for name in ("CUDA_INSTALL_PATH", "CXX") if name in os.environ}
    command = ["sh", Path(folder, "run.sh"), *arguments]
    return subprocess.run(command, env={"PATH": os.defpath, **kept}, capture_output=True, text=True)


def stand_in_simulator(script):
    root = Path("their sim/gpu-simulator")
    program = root / "bin/release/accel-sim.out"
    library = root / "gpgpu-sim/lib/gcc-12/cuda-11000/release/libcudart.so"
    for file in (program, library, root / "gpgpu-sim/src/gpgpu-sim/gpu-sim.h"):
        file.parent.mkdir(parents=True)
        file.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return root.parent


def test_the_command_writes_a_zip_and_counts_the_measured_values(qapp):
    done = gematlas("hand-over", "twin.h5", "-o", "out.zip")

    assert done.status == 0 and re.search(r"\d+ measured on a twin.* \d+ assumed", done.out)
    with zipfile.ZipFile("out.zip") as archive:
        assert {name.split("/")[1] for name in archive.namelist()} == set(CONTENTS)
        notes = archive.read("out/NOTES.md").decode()
    assert "## Without the plug-in" in notes and "No study was made with this atlas" in notes
    assert "Give --force" in gematlas("hand-over", "twin.h5", "-o", "out.zip").err


def test_a_folder_is_written_through_links_and_keeps_other_files():
    Path("out").mkdir()
    Path("out/mine.txt").write_text("mine")
    Path("out/gpgpusim.config").symlink_to("../common.config")

    hand_over(Path("twin.h5"), Path("out"), "report", overwrite=True)

    assert Path("out/gpgpusim.config").is_symlink()
    assert "-gpgpu_n_clusters" in Path("common.config").read_text()
    assert Path("out/mine.txt").read_text() == "mine"


def test_the_script_sets_the_library_path_and_says_that_the_card_is_simulated():
    hand_over(Path("twin.h5"), Path("for Ana"), "report")
    simulator = stand_in_simulator(f'test -f "$6" && echo "$LD_LIBRARY_PATH $7 $8"; {FINISHED}')

    done = run_script("for Ana", "--no-plugin", simulator, "for Ana/example", "-gpgpu_perf_sim_memcpy", "0")

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("SIMULATED: ")
    assert "cuda-11000/release -gpgpu_perf_sim_memcpy 0" in done.stdout


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'unsupported binary version'", "no gpu_sim_cycle line"),
        ("echo 'gpu_sim_cycle = 7'", "stopped before its last kernel"),
        (f"{FINISHED}; exit 3", "failed with status 3"),
    ],
)
def test_the_script_fails_unless_the_simulation_finished(script, message):
    hand_over(Path("twin.h5"), Path("out"), "report")
    done = run_script("out", "--no-plugin", stand_in_simulator(script))
    assert done.returncode == 1 and message in done.stderr


@pytest.mark.accelsim
def test_the_folder_runs_in_a_real_simulator_with_and_without_the_plugin():
    hand_over(atlas_files.resolve("h100"), Path("for Ana"), "report")
    simulator = os.environ["GEMATLAS_ACCEL_SIM"]

    runs = [run_script("for Ana", *flags, simulator) for flags in ((), ("--no-plugin",))]

    assert [run.returncode for run in runs] == [0, 0], [run.stderr for run in runs]
    assert ["gematlas_l2_copy" in run.stdout for run in runs] == [True, False]
    trace = Path("for Ana/example/kernel-1.traceg")
    trace.write_text(trace.read_text().replace("-binary version = 80", "-binary version = 90"))
    assert "no gpu_sim_cycle line" in run_script("for Ana", simulator).stderr
