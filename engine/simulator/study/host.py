"""The host program, which runs any workload's case in the simulator's PTX mode."""

import os
import shutil
from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path

import numpy as np

from gematlas.engine.simulator.installation import Installation
from gematlas.engine.simulator.plugin import compile_cpp
from gematlas.engine.simulator.running import Log, Simulation
from gematlas.engine.simulator.study.ptx import Program
from gematlas.engine.workloads.case import Case, Launch, Values

HOST_FILE = "host"
_PTX_FILE = "case.sm_80.ptx"
"""The simulator requires a target in the name, but only passes it on to ptxas."""


def compile_host(installation: Installation, folder: Path) -> Path:
    with as_file(files("gematlas.resources") / "host" / "host.cc") as source:
        arguments = ["-O1", str(source), str(installation.library), "-Wl,--allow-shlib-undefined", "-pthread"]
        complaint = f"The host program does not link with {installation.library}. It needs CUDA 10 or 11"
        compile_cpp(arguments, folder / HOST_FILE, complaint)
    return folder / HOST_FILE


def run_case(simulation: Simulation, host: Path, program: Program, case: Case) -> Log:
    """Runs a case in the simulation's export folder, and leaves its files there."""
    folder = simulation.export
    # The simulator gives the program's path to a shell unquoted, and that of a scratch folder is plain.
    shutil.copy(host, folder / HOST_FILE)
    (folder / _PTX_FILE).write_text(program.ptx)
    _write_case(case, folder)
    _write_toolkit(program, case, simulation.installation, folder / "bin")
    variables = {
        "CUDA_INSTALL_PATH": ".",
        "CUOBJDUMP_SIM_FILE": "unused",
        "PATH": f"bin:{os.environ.get('PATH', os.defpath)}",
        **simulation.variables,
    }
    kernels = 0 if variables.get("PTX_SIM_MODE_FUNC") == "1" else len(case.launches)
    return replace(simulation, variables=variables).run_command([f"./{HOST_FILE}"], folder, kernels)


def read_outputs(case: Case, folder: Path) -> dict[str, Values]:
    paths = {name: folder / f"{name}.output" for name in case.expected}
    return {
        name: np.fromfile(path, case.buffers[name].dtype) for name, path in paths.items() if path.is_file()
    }


def _write_case(case: Case, folder: Path) -> None:
    case.arena().tofile(folder / "arena")
    lines = ["arena arena"]
    for symbol, values in case.constants.items():
        values.tofile(folder / f"{symbol}.constant")
        lines.append(f"constant {symbol} {symbol}.constant")
    lines += [_launch_line(launch, case) for launch in case.launches]
    lines += [
        f"output {case.offsets[name]} {case.buffers[name].nbytes} {name}.output" for name in case.expected
    ]
    (folder / "case.txt").write_text("\n".join(lines) + "\n")


def _launch_line(launch: Launch, case: Case) -> str:
    arguments = [
        f"offset {case.offsets[value]}"
        if isinstance(value, str)
        else f"bits {int.from_bytes(value.tobytes(), 'little')}"
        for value in launch.arguments
    ]
    words = ("launch", launch.kernel, *launch.grid, *launch.block, launch.shared, len(arguments), *arguments)
    return " ".join(map(str, words))


def _write_toolkit(program: Program, case: Case, installation: Installation, folder: Path) -> None:
    """Writes scripts in place of the CUDA tools that the simulator calls for PTX and registers."""
    report = []
    for name, used in program.kernels.items():
        # It overlooks dynamic shared memory when it places blocks, so that is reported as static.
        dynamic = max((launch.shared for launch in case.launches if launch.kernel == name), default=0)
        report += [
            f"ptxas info : Compiling entry function '{name}'",
            f"ptxas info : Used {used.registers} registers, {used.shared_bytes + dynamic} bytes smem",
        ]
    scripts = {
        "cuobjdump": f'if [ "$1" = -lptx ]; then echo "PTX file 1: {_PTX_FILE}"; fi',
        "ptxas": "\n".join(f'echo "{line}" >&2' for line in report),
        "ldd": f'echo "libcudart.so.{installation.cuda_version // 1000}.0 => the simulator"',
    }
    folder.mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
