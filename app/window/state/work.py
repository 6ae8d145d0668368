"""Work that runs off the UI thread, with progress and cancellation.

A `Task` runs a function in a thread. A `Command` runs the command line in a child process, and is for
whatever touches a card or draws with Qt. A `ProgressRow` shows either.
"""

import gc
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ClassVar

from PySide6.QtCore import QObject, QTimer, Signal

from gematlas.app.support.failures import explain
from gematlas.app.window.state.child import Child
from gematlas.atlas_data import GemAtlasError
from gematlas.engine.run.events import Event, Kind

POLL_MS = 15
"""How often the UI thread looks at a task: about once a frame, so that a short task seems immediate."""


class Work(QObject):
    """The state that tasks and commands share."""

    changed = Signal()
    """It started, made progress or ended."""
    succeeded = Signal(object)
    """Carries the result."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.running = False
        self.fraction: float | None = None
        """How much is done, from 0 to 1, or None if that is not known."""
        self.message = ""
        """What it is doing, or why it failed."""
        self.failed = False

    def cancel(self) -> None:
        raise NotImplementedError

    def clear_message(self) -> None:
        """Forgets how the last run ended, for when that no longer concerns what is shown."""
        if not self.running:
            self._end()

    def _begin(self, message: str) -> None:
        self.running, self.failed = True, False
        self._advance(None, message)

    def _advance(self, fraction: float | None, message: str) -> None:
        self.fraction, self.message = fraction, message
        self.changed.emit()

    def _end(self, message: str = "", *, failed: bool = False) -> None:
        self.running, self.failed = False, failed
        self._advance(None, message)


class _CancelledError(Exception):
    """Unwinds the function of a task that was cancelled."""


class Progress:
    """What a task's function calls as it goes. The call ends the function if the task was cancelled."""

    def __init__(self, message: str) -> None:
        self.latest: tuple[float | None, str] = None, message
        self.cancelled = False

    def __call__(self, fraction: float | None, message: str = "") -> None:
        if self.cancelled:
            raise _CancelledError
        self.latest = fraction, message or self.latest[1]


class Task(Work):
    """Runs a function in a thread. The function must not touch any Qt object."""

    _threads: ClassVar[list[threading.Thread]] = []

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._progress = Progress("")
        self._future: Future[Any] = Future()
        self._timer = QTimer(self, interval=POLL_MS)
        self._timer.timeout.connect(self._poll)

    def start(self, function: Callable[[Progress], Any], message: str = "Working…") -> None:
        """Starts the function. One that is still running is cancelled, and its result is dropped."""
        self._progress.cancelled = True
        self._progress, self._future = Progress(message), Future()
        thread = threading.Thread(target=_run, args=(function, self._progress, self._future), daemon=True)
        # The collector runs in whichever thread allocates, and Qt crashes if it frees a widget there.
        gc.disable()
        if not Task._threads:
            QTimer.singleShot(POLL_MS, Task._collect_again)
        Task._threads.append(thread)
        thread.start()
        self._timer.start()
        self._begin(message)

    def cancel(self) -> None:
        """Returns at once. The function ends when it next reports its progress."""
        if self.running:
            self._progress.cancelled = True
            self._timer.stop()
            self._end("Cancelled.")

    def discard(self) -> None:
        """Cancels without leaving a message, for when the result is no longer needed."""
        self.cancel()
        self.clear_message()

    @staticmethod
    def _collect_again() -> None:
        """Turns the garbage collector back on once no task has a thread."""
        Task._threads[:] = [thread for thread in Task._threads if thread.is_alive()]
        if Task._threads:
            QTimer.singleShot(POLL_MS, Task._collect_again)
        else:
            gc.enable()

    def _poll(self) -> None:
        if not self._future.done():
            if self._progress.latest != (self.fraction, self.message):
                self._advance(*self._progress.latest)
            return
        self._timer.stop()
        future = self._future
        if (error := future.exception()) is None:
            self._end()
            self.succeeded.emit(future.result())
        else:
            self._end(str(error) if isinstance(error, GemAtlasError) else explain(error), failed=True)


def _run(function: Callable[[Progress], Any], progress: Progress, future: "Future[Any]") -> None:
    try:
        future.set_result(function(progress))
    except Exception as error:
        future.set_exception(error)


class Command(Work):
    """Runs `gematlas` in a child process. Its result is the list of printed lines that are not events."""

    logged = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.child = Child(self)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._lines: list[str] = []
        self._last_event: Event | None = None
        self._stopping = False

    def start(self, arguments: list[str], message: str = "Starting…") -> None:
        """Does nothing while a command runs. With `--events` among the arguments, it shows progress."""
        if not self.running:
            self._lines, self._last_event, self._stopping = [], None, False
            self.logged.emit(shlex.join(["gematlas", *(word for word in arguments if word != "--events")]))
            self._begin(message)
            self.child.start(arguments)

    def cancel(self) -> None:
        if self.running and not self._stopping:
            self._stopping = True
            self._advance(self.fraction, "Stopping…")
            self.child.stop()

    def _on_line(self, line: str) -> None:
        try:
            event = Event.from_json(line)
        except ValueError:
            self._lines.append(line.rstrip("\r\n"))
            return
        if event.kind in (Kind.DONE, Kind.CANCELLED, Kind.FAILED):
            self._last_event = event
        elif event.kind is Kind.PROGRESS:
            self._advance(event.fraction, self.message if self._stopping else event.message)
        elif event.message:
            self.logged.emit(f"{event.probe}: {event.message}" if event.probe else event.message)

    def _on_end(self, cause: str) -> None:
        event = self._last_event
        kind = event.kind if event else None
        if event and kind is Kind.FAILED:
            self._end(event.message, failed=True)
        elif kind is Kind.CANCELLED or (self._stopping and cause):
            self._end("Cancelled.")
        elif cause and kind is Kind.DONE:
            # A command fails after its last event if some of its results are inconclusive.
            self._end(cause.splitlines()[-1], failed=True)
        elif cause:
            self._end(cause.partition("\nError: ")[2] or cause, failed=True)
        else:
            self._end("Done.")
            self.succeeded.emit(self._lines)
        self.logged.emit(self.message)
