"""Runs a simulator so that it cannot outlive us, however we end."""

import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from gematlas.engine.simulator.installation import SimulatorError

_POLL_SECONDS = 0.1
# Each waits for the end of a pipe that only we hold, which comes even when we are killed.
_KILL_GROUP = "read _; kill -s KILL 0"
_REMOVE_FOLDER = 'read _ || { sleep 1; rm -rf "$0"; }'


class StoppedError(SimulatorError):
    """A run was ended from outside, so it says nothing of its inputs."""


@dataclass(frozen=True)
class Ended:
    status: int | None
    """None if the time ran out."""
    output: str
    errors: str


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="gematlas-") as folder, _guard(_REMOVE_FOLDER, folder) as guard:
        try:
            yield Path(folder)
        finally:
            guard.communicate(b"\n")


@contextmanager
def at_exit(script: str, *arguments: str) -> Iterator[None]:
    """Runs a shell script when the block ends, or when we are killed inside it."""
    with _guard(f"read _; {script}", *arguments):
        yield


def run_guarded(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float, stop: threading.Event
) -> Ended:
    """In a process group of its own, which a terminal's Ctrl+C does not reach."""
    deadline = time.monotonic() + seconds
    with TemporaryFile() as output, TemporaryFile() as errors, _guard(_KILL_GROUP) as guard:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                process_group=guard.pid,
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


def _guard(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        ["/bin/sh", "-c", script, *arguments],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        process_group=0,
    )
