"""The drop-down list of the open and the bundled atlases, which also opens files."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox

from gematlas.app.window.state.library import Library, Opened
from gematlas.app.window.state.work import Task
from gematlas.app.window.widgets.plain import complain
from gematlas.atlas_data.store.atlas_files import bundled_names

WIDTH = 340
"""Fits the label of a bundled atlas, and leaves room for the address bar on a laptop's screen."""


class AtlasList(QComboBox):
    opened = Signal(object)
    """Carries an atlas that was read from its file."""

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.setAccessibleName("Atlas")
        self.setPlaceholderText("No atlas is open")
        self.setFixedWidth(WIDTH)
        self.reading = Task(self)
        self._library = library
        self._queue: list[str | Path] = []
        self.reading.succeeded.connect(self._on_read)
        self.reading.changed.connect(self._on_failure)
        self.activated.connect(self._on_pick)
        library.changed.connect(self._refresh)
        self._refresh()

    def open_file(self, source: str | Path) -> None:
        """Reads an atlas off the UI thread, and then shows it. Several files open in the order given."""
        self._queue.append(source)
        self._read_next()

    def _read_next(self) -> None:
        if self._queue and not self.reading.running:
            source, library = self._queue.pop(0), self._library
            self.reading.start(lambda _: library.read(source), f"Opening {Path(source).name}…")

    def _on_read(self, opened: Opened) -> None:
        self._library.add(opened)
        self.opened.emit(opened)
        self._read_next()

    def _on_failure(self) -> None:
        if self.reading.failed:
            complain(self.window(), "Cannot open the atlas", self.reading.message)
            self._refresh()
            self._read_next()

    def _refresh(self) -> None:
        opened, current = self._library.opened, self._library.current
        self.clear()
        self.addItems([item.label for item in opened])
        for name in bundled_names():
            if not any(item.bundled and item.path.stem == name for item in opened):
                self.addItem(f"Open the bundled {name}", name)
        self.setCurrentIndex(opened.index(current) if current else -1)
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)

    def _on_pick(self, index: int) -> None:
        if bundled := self.itemData(index):
            self.open_file(bundled)
        else:
            self._library.show(index)
