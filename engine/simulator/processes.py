"""Runs a simulator so that neither it nor its files outlive this process, however that ends."""

import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from gematlas.atlas_data.util.lifeline import guard
from gematlas.engine.simulator.installation import SimulatorError

_POLL_SECONDS = 0.1
_KILL_GROUP = "kill -s KILL 0"
_REMOVE_FOLDER = 'sleep 1; rm -rf "$0"'
"""The pause lets a simulator that writes into the folder be killed first."""


class StoppedError(SimulatorError):
    """A run was ended from outside, so the failure says nothing about its inputs."""


@dataclass(frozen=True)
class Ended:
    status: int | None
    """It is None if the time ran out."""
    output: str
    errors: str


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Makes a temporary folder, which is removed even if this process is killed."""
    with TemporaryDirectory(prefix="gematlas-") as folder, guard(_REMOVE_FOLDER, folder) as remover:
        try:
            yield Path(folder)
        finally:
            remover.communicate(b"\n")


@contextmanager
def at_exit(script: str, *arguments: str) -> Iterator[None]:
    """Runs a shell script when the block ends, or when this process is killed inside it."""
    with guard(script, *arguments):
        yield


def run_guarded(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float, stop: threading.Event
) -> Ended:
    """Runs a command in a process group of its own, which a terminal's Ctrl+C does not reach."""
    deadline = time.monotonic() + seconds
    with TemporaryFile() as output, TemporaryFile() as errors, guard(_KILL_GROUP) as killer:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                process_group=killer.pid,
            )
        except OSError as error:
            raise SimulatorError(f"Cannot start {command[0]}: {error.strerror}.") from error
        try:
            while (status := process.poll()) is None and time.monotonic() < deadline:
                if stop.wait(_POLL_SECONDS):
                    raise StoppedError("The simulator was stopped.")
        finally:
            process.kill()
            process.wait()
        if status in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP):
            cause = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
            raise StoppedError(f"The simulator was ended by {signal.Signals(-status).name}{cause}.")
        output.seek(0), errors.seek(0)
        return Ended(status, output.read().decode(errors="replace"), errors.read().decode(errors="replace"))
