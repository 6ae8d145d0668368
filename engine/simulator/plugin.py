"""Compiles the plug-in against the user's simulator, and tries it there."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory

from gematlas.atlas_data.accel_sim.export.plugin.params import COMPILER_FLAGS, PARAMS_FILE
from gematlas.atlas_data.util.files import replace_file
from gematlas.engine.simulator import traces
from gematlas.engine.simulator.installation import Installation, SimulatorError
from gematlas.engine.simulator.running import Simulation

PLUGIN_FILE = "gematlas-plugin.so"
_EXPORTED = ("gpgpusim.config", "trace.config", PARAMS_FILE)
_SHOWN_ERRORS = 5


def build_plugin(installation: Installation, export: Path) -> tuple[Path, list[str]]:
    """Compiles the plug-in, runs a test kernel through it, and puts it into an export.

    Returns the plug-in's path and its active parts.
    """
    for name in _EXPORTED:
        if not (export / name).is_file():
            raise SimulatorError(
                f"{export} has no {name}. Make the folder by `gematlas export -f accel-sim-1`."
            )
    with TemporaryDirectory(prefix="gematlas-") as folder:
        built = compile_plugin(installation, Path(folder))
        steps = [
            *traces.chained(traces.LOAD, [traces.GLOBAL_BASE] * 2),
            *traces.chained(traces.CONSTANT_LOAD, [0]),
            *traces.chained(traces.STORE, [traces.GLOBAL_BASE]),
        ]
        log = Simulation(installation, export, built, seconds=300).run([traces.Kernel([[steps]])])
        try:
            replace_file(export / PLUGIN_FILE, built.read_bytes())
        except OSError as error:
            raise SimulatorError(f"Cannot write {export / PLUGIN_FILE}: {error.strerror}.") from error
    return export / PLUGIN_FILE, log.text.partition("parts on:")[2].partition("\n")[0].split()


def compile_plugin(installation: Installation, folder: Path) -> Path:
    includes = (installation.sources / "src", installation.sources / "libcuda", installation.cuda_headers())
    flags = [*COMPILER_FLAGS, f"-DCUDART_VERSION={installation.cuda_version}"]
    flags += [word for path in includes for word in ("-isystem", str(path))]
    with as_file(files("gematlas.resources") / "plugin") as sources:
        complaint = f"The plug-in does not compile against {installation.sources}. It needs GPGPU-Sim 4.2"
        compile_cpp([*flags, str(sources / "plugin.cc"), "-ldl"], folder / PLUGIN_FILE, complaint)
    return folder / PLUGIN_FILE


def compile_cpp(arguments: Sequence[str], target: Path, complaint: str) -> None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    try:
        command = [*compiler, "-std=c++17", *arguments, "-o", str(target)]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise SimulatorError(
            f"Cannot run {compiler[0]}: {error.strerror}. Set CXX to the compiler that built the simulator."
        ) from error
    if run.returncode:
        lines = run.stderr.splitlines()
        errors = [line for line in lines if "error" in line or "undefined" in line] or lines
        raise SimulatorError("\n".join([f"{complaint}, and a C++17 compiler:", *errors[:_SHOWN_ERRORS]]))
