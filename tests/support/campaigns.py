"""A stand-in for a built Accel-Sim, and atlases that it can be held against."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from gematlas.atlas_data.model.atlas import STUDIES, Atlas
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema import WORKLOAD_CYCLES
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.stored import read_study
from gematlas.atlas_data.study.timings import RECORD
from gematlas.atlas_data.util.array import Array
from gematlas.engine.workloads.catalogue import WORKLOADS
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas

CYCLES = {"empty": 1032, "copy_4k": 1000, "copy_256k": 20000}
_LIBRARY = "gpu-simulator/gpgpu-sim/lib/gcc/cuda-11000/release/libcudart.so"
# Like the simulator, it passes a kernel's path to a shell unquoted.
_TRACE_DRIVEN = """echo $$ >> "$FAKE_RUNS"
launch=$(cat "$4" "$6" | awk '/^-gpgpu_kernel_launch_latency/ { last = $2 } END { print last }')
for kernel in $(grep ^kernel "$2"); do
  text=$(sh -c "cat $(dirname "$2")/$kernel")
  blocks=$(echo "$text" | grep -c BEGIN_TB) || { echo "gpu_sim_cycle = $text"; continue; }
  echo "gpu_sim_cycle = $((launch + 100 * blocks))"
  echo "total dram reads = $((8 * blocks))"
  echo "Total_core_cache_stats_breakdown[GLOBAL_ACC_R][HIT] = $((2 * blocks))"
  echo "L2_cache_stats_breakdown[GLOBAL_ACC_R][TOTAL_ACCESS] = $((6 * blocks))"
done"""
# The plug-in needs the real simulator's headers. The host program is really compiled, but only once.
_COMPILER = """for target; do :; done
case "$*" in
*plugin.cc*) cp {folder}/plugin.so "$target" ;;
*) [ -f {folder}/host ] || g++ "$@" -O0 && cp -n "$target" {folder}/host; cp {folder}/host "$target" ;;
esac"""
_PLUGIN = """
#include <stdio.h>
__attribute__((constructor)) void start() { puts("GemAtlas plug-in: parts on: none"); }"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def fake_simulator(folder):
    """Returns the variables that it needs. A kernel's file is a trace, or just its cycles."""
    assert shutil.which("g++"), "these tests need g++"
    for name in ("gpu-simulator/gpgpu-sim/src/gpgpu-sim/gpu-sim.h", "include/vector_types.h", _LIBRARY):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).touch()
    shared, runtime = (
        ["-shared", "-fPIC", "-o"],
        Path(__file__).parents[1] / "engine/simulator/study/fake_runtime.cc",
    )
    subprocess.run(["g++", runtime, *shared, folder / _LIBRARY], check=True)
    subprocess.run(["gcc", "-xc", "-", *shared, folder / "plugin.so"], input=_PLUGIN, text=True, check=True)
    script(folder / "gpu-simulator/bin/release/accel-sim.out", _TRACE_DRIVEN)
    script(folder / "compiler", _COMPILER.format(folder=folder))
    return {"CXX": str(folder / "compiler"), "CUDA_INSTALL_PATH": str(folder)}


def with_bench(atlas, cycles, stale=(), **conditions):
    findings = {
        WORKLOAD_CYCLES(name): measured(value, "cycles", "Made up.", name) for name, value in cycles.items()
    }
    evidence = {
        name: Array(np.full(3, value), ("run",), "cycles", "Made up") for name, value in cycles.items()
    }
    digests = {
        name: "old" if name in stale else WORKLOADS[name].digest(WORKLOADS[name].case()) for name in cycles
    }
    atlas = Atlas(atlas.card, {name: record for name, record in atlas.records.items() if name not in STUDIES})
    return atlas.with_record(Record(RECORD, findings, evidence, parameters=digests, conditions=conditions))


class Lab:
    def __init__(self, folder, simulator):
        self.folder, self.atlas, self.results = folder, folder / "card.h5", folder / "my results"
        self.command = ["simulate", self.atlas, "--accel-sim", simulator, "--results", self.results]
        atlas_files.save(with_bench(atlas_of(), CYCLES), self.atlas)

    def simulate(self, *arguments, step="stock"):
        return gematlas(*self.command, "--step", step, *arguments)

    @property
    def processes(self):
        """Of every run so far."""
        return (self.folder / "runs").read_text().split()

    @property
    def runs(self):
        study = read_study(atlas_files.load(self.atlas))
        return (
            {f"{run.workload}/{run.step}": run.cycles or run.outcome for run in study.runs} if study else {}
        )
