"""Reads atlas files off the UI thread, and adds them to the library."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.library import Library, Opened
from gematlas.app.window.state.work import Task


class Opener(Task):
    refused = Signal(str)
    """Carries the reason why a file could not be opened."""

    def __init__(self, parent: QObject, library: Library) -> None:
        super().__init__(parent)
        self._library = library
        self._queue: list[tuple[str | Path, bool]] = []
        self.succeeded.connect(self._on_read)
        self.changed.connect(self._on_failure)

    def open(self, source: str | Path, *, show: bool = True) -> None:
        """Reads a file, again if it is open already. Several files open in the order given."""
        if (source, show) not in self._queue:
            self._queue.append((source, show))
        self._read_next()

    def cancel(self) -> None:
        self._queue.clear()
        super().cancel()

    def _read_next(self) -> None:
        if self._queue and not self.running:
            (source, show), library = self._queue.pop(0), self._library
            self.start(lambda _: (library.read(source), show))

    def _on_read(self, result: tuple[Opened, bool]) -> None:
        self._library.add(result[0], show=result[1])
        self._read_next()

    def _on_failure(self) -> None:
        if self.failed:
            self.refused.emit(self.message)
            self._read_next()
