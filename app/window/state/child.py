"""Runs the command line as a child process, so that a CUDA fault ends one job and not the window."""

import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, QProcessEnvironment, QTimer, Signal

from gematlas.atlas_data.util import lifeline

COMMAND = (sys.executable, "-P", "-m", "gematlas.app")
"""Without `-P`, any Python file in the working folder could shadow a module."""
GRACE_MS = 5000
"""How long a child may take to stop before it is killed."""

MAX_STDERR_BYTES = 8192
MAX_STDERR_LINES = 6
"""The end of the error output that is kept and shown. A traceback names its cause in its last lines."""


class Child(QObject):
    printed = Signal(str)
    """Carries one line of its output."""
    warned = Signal(str)
    """Carries a piece of its error output."""
    ended = Signal(str)
    """Carries the reason why it failed, or an empty text if it succeeded."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._stderr = b""
        self._process = QProcess(self)
        self._process.readyReadStandardOutput.connect(self._read_output)
        self._process.readyReadStandardError.connect(self._read_stderr)
        self._process.errorOccurred.connect(self._on_error)
        self._process.finished.connect(self._on_finished)
        self._kill_timer = QTimer(self, singleShot=True)
        self._kill_timer.timeout.connect(self._process.kill)

    @property
    def process_id(self) -> int:
        """The process ID, or 0 if it is not running."""
        return self._process.processId()

    def start(
        self, arguments: list[str], folder: Path | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        """`folder` is its working folder, and `variables` are added to its environment."""
        environment = QProcessEnvironment.systemEnvironment()
        for name, value in {**(variables or {}), lifeline.VARIABLE: "1"}.items():
            environment.insert(name, value)
        self._process.setProcessEnvironment(environment)
        self._process.setWorkingDirectory(str(folder or ""))
        self._stderr = b""
        self._process.start(COMMAND[0], [*COMMAND[1:], *arguments])

    def stop(self) -> None:
        if self._process.state() is not QProcess.ProcessState.NotRunning:
            self._process.terminate()
            self._kill_timer.start(GRACE_MS)

    def stop_and_wait(self) -> None:
        self.stop()
        if not self._process.waitForFinished(GRACE_MS):
            self._process.kill()
            self._process.waitForFinished(GRACE_MS)

    def _read_output(self) -> None:
        while self._process.canReadLine():
            self.printed.emit(bytes(self._process.readLine().data()).decode(errors="replace"))

    def _read_stderr(self) -> None:
        if piece := bytes(self._process.readAllStandardError().data()):
            self._stderr = (self._stderr + piece)[-MAX_STDERR_BYTES:]
            self.warned.emit(piece.decode(errors="replace"))

    def _on_error(self, error: QProcess.ProcessError) -> None:
        if error is QProcess.ProcessError.FailedToStart:
            self.ended.emit(f"{COMMAND[0]} could not be started: {self._process.errorString()}.")

    def _on_finished(self, code: int, status: QProcess.ExitStatus) -> None:
        self._kill_timer.stop()
        self._read_output()
        self._read_stderr()
        if status is QProcess.ExitStatus.CrashExit:
            cause = f"The process was ended by {_signal_name(code)}."
        else:
            cause = f"The process ended with status {code}." if code else ""
        last_lines = self._stderr.decode(errors="replace").strip().splitlines()[-MAX_STDERR_LINES:]
        self.ended.emit("\n".join([cause, *last_lines]) if cause else "")


def _signal_name(number: int) -> str:
    try:
        return f"{signal.Signals(number).name} ({signal.strsignal(number)})"
    except ValueError:
        return f"a crash with code {number:#x}"
