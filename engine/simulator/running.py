"""Runs traces or a CUDA program on an export, with or without the plug-in."""

import os
import re
import signal
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE
from gematlas.engine.simulator.installation import Installation, SimulatorError
from gematlas.engine.simulator.processes import run_guarded, scratch_folder
from gematlas.engine.simulator.traces import Kernel, write_traces

_SHOWN_LINES = 6
_IGNORED_VARIABLES = ("GEMATLAS_PARTS", "PTX_SIM_", "CUDA_LAUNCH_BLOCKING")
"""These variables of the user's shell would silently change a run, so they are removed."""


class RunError(SimulatorError):
    """The simulator started, and gave no valid cycles."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class TimeLimitError(RunError):
    """The simulator was still running at its time limit."""

    @staticmethod
    def after(seconds: float, log: str) -> "TimeLimitError":
        return TimeLimitError(f"The simulator did not end within {seconds:.0f} s.", log)


@dataclass(frozen=True)
class Log:
    text: str

    def each_kernel(self, pattern: str) -> list[int]:
        """Returns the number that follows this pattern in each kernel's statistics."""
        return [int(number) for number in re.findall(rf"{pattern}(\d+)", self.text, re.MULTILINE)]

    @property
    def cycles(self) -> list[int]:
        return self.each_kernel("^gpu_sim_cycle = ")


@dataclass(frozen=True)
class Simulation:
    installation: Installation
    export: Path
    plugin: Path | None = None
    parts: Sequence[str] | None = None
    """The parts of the plug-in to switch on. By default, they are those that the export names."""
    variables: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 1800
    stop: threading.Event = field(default_factory=threading.Event)

    def environment(self) -> dict[str, str]:
        """Builds the run's environment.

        It also serves PTX mode, where the simulator replaces CUDA's runtime.
        """
        found = {name: value for name, value in os.environ.items() if not name.startswith(_IGNORED_VARIABLES)}
        # Huge pages: the simulator chases pointers through a gigabyte of small objects.
        found.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
        found["LD_LIBRARY_PATH"] = _ahead_of(found, "LD_LIBRARY_PATH", self.installation.library.parent)
        if self.plugin:
            # LD_PRELOAD cannot hold a path with a space in it, so the loader is left to find the name.
            found["LD_LIBRARY_PATH"] = _ahead_of(found, "LD_LIBRARY_PATH", self.plugin.resolve().parent)
            found["LD_PRELOAD"] = _ahead_of(found, "LD_PRELOAD", self.plugin.name)
            found["GEMATLAS_PARAMS"] = str(self.export.resolve() / PARAMS_FILE)
            if self.parts is not None:
                found["GEMATLAS_PARTS"] = ",".join(self.parts) or "none"
        return found | dict(self.variables)

    def run(self, kernels: Sequence[Kernel]) -> Log:
        with scratch_folder() as folder:
            return self.run_traces(write_traces(kernels, folder), folder, len(kernels))

    def run_traces(self, listing: Path, folder: Path, kernels: int = 1) -> Log:
        """Runs a kernelslist.g in `folder`, and expects at least this many kernels to end."""
        # The simulator gives a trace's path to a shell unquoted, so it gets a plain one through a link.
        (link := folder / "traces").unlink(missing_ok=True)
        link.symlink_to(listing.parent.resolve())
        command = [str(self.installation.executable), "-trace", f"{link.name}/{listing.name}"]
        for name in ("gpgpusim.config", "trace.config"):
            command += ["-config", str(self.export.resolve() / name)]
        return self.run_command(command, folder, kernels)

    def run_command(self, command: Sequence[str], folder: Path, kernels: int) -> Log:
        ended = run_guarded(command, folder, self.environment(), self.seconds, self.stop)
        log, whole = Log(ended.output), ended.output + ended.errors
        if ended.status is None:
            raise TimeLimitError.after(self.seconds, whole)
        # The simulator can give up with status 0, and the loader only warns of a plug-in that it cannot load.
        if ended.status or len(log.cycles) < kernels:
            said = ended.errors if ended.status and ended.errors else ended.output
            raise RunError(f"The simulator {_ending(ended.status)}:\n{_last(said)}", whole)
        if self.plugin and "GemAtlas plug-in: parts on:" not in ended.output:
            raise RunError(f"The simulator ran without the plug-in:\n{_last(ended.errors)}", whole)
        return log


def _ahead_of(variables: Mapping[str, str], name: str, first: Path | str) -> str:
    return ":".join(filter(None, [str(first), variables.get(name)]))


def _ending(status: int) -> str:
    if status < 0:
        return f"was ended by {signal.Signals(-status).name}"
    return f"failed with status {status}" if status else "stopped before its last kernel"


def _last(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-_SHOWN_LINES:])
