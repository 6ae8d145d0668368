"""Runs the command line as a child process, so that a CUDA fault ends one job and not the window."""

import signal
import sys

from PySide6.QtCore import QObject, QProcess, QProcessEnvironment, QTimer, Signal

from gematlas.atlas_data.util import lifeline

COMMAND = (sys.executable, "-m", "gematlas.app")
GRACE_MS = 5000
"""How long a child may take to stop before it is killed."""

MAX_STDERR_BYTES = 8192
MAX_STDERR_LINES = 6
"""The end of the error output that is kept and shown. A traceback names its cause in its last lines."""


class Child(QObject):
    printed = Signal(str)
    """Carries one line of its output."""
    ended = Signal(str)
    """Carries the reason why it failed, or an empty text if it succeeded."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._stderr = b""
        self._process = QProcess(self)
        environment = QProcessEnvironment.systemEnvironment()
        # Otherwise `-m` lets any Python file in the working folder shadow a module.
        environment.insert("PYTHONSAFEPATH", "1")
        environment.insert(lifeline.VARIABLE, "1")
        self._process.setProcessEnvironment(environment)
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

    def start(self, arguments: list[str]) -> None:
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
        self._stderr += bytes(self._process.readAllStandardError().data())
        self._stderr = self._stderr[-MAX_STDERR_BYTES:]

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
