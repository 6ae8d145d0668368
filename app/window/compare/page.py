"""The atlas on show beside another, or beside an MT4G result."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from gematlas.app.support import comparing
from gematlas.app.views.names import VIEWS
from gematlas.app.window.compare.side_by_side import SideBySide
from gematlas.app.window.compare.table import ComparisonTable
from gematlas.app.window.state.library import Library, Opened
from gematlas.app.window.widgets.plain import Label, complain, narrow_list
from gematlas.atlas_data import Atlas, GemAtlasError
from gematlas.atlas_data.formats.mt4g import Mt4g
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.text import one_line

_FILES = "Atlases and MT4G results (*.h5 *.hdf5 *.json);;All files (*)"
_VIEWS = ("topology", "slices", "hashes", "matrix", "curves", "sets", "evictions", "layout")


class ComparePage(QWidget):
    """It compares only while it is on show."""

    pointed = Signal(str)

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.other, self.view = narrow_list(), QComboBox()
        self.browse = QPushButton("Atlas or MT4G file…")
        self.warning, self.empty = Label(), Label()
        self.findings = ComparisonTable()
        self.pair: SideBySide | None = None
        self._library = library
        self._read: dict[Path, Atlas | Mt4g] = {}
        """What was opened for comparing alone."""
        self._wanted = ""
        self._shown: tuple[Atlas, Atlas | Mt4g] | None = None
        self.view.addItem("Findings", "")
        for name in (name for name in _VIEWS if name in VIEWS):
            self.view.addItem(VIEWS[name].title, name)
        self._column = QVBoxLayout(self)
        self._lay_out()

        self.other.activated.connect(self._on_pick)
        self.view.activated.connect(self._refresh)
        self.browse.clicked.connect(self._ask_for_file)
        library.changed.connect(self._refresh)

    def _lay_out(self) -> None:
        row = QHBoxLayout()
        for title, box, stretch in (("Compare with", self.other, 1), ("Show", self.view, 0)):
            box.setAccessibleName(title)
            row.addWidget(QLabel(title))
            row.addWidget(box, stretch)
        row.insertWidget(2, self.browse)
        self.empty.setMargin(40)
        self._column.addLayout(row)
        self._column.addWidget(self.warning)
        self._column.addWidget(self.empty, 1)
        self._column.addWidget(self.findings, 1)

    def open_file(self, name: str | Path) -> None:
        try:
            path = atlas_files.resolve(name).resolve()
            self._read[path] = comparing.read_other(path)
        except GemAtlasError as error:
            complain(self, "Cannot compare with this file", str(error))
        else:
            self._wanted = str(path)
            self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _ask_for_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Compare with", "", _FILES)[0]:
            self.open_file(name)

    def _on_pick(self) -> None:
        self._wanted = self.other.currentData()
        self._refresh()

    def _offered(self) -> dict[Path, str]:
        labels = {item.path: item.label for item in self._library.opened}
        for name in atlas_files.bundled_names():
            labels.setdefault(atlas_files.resolve(name).resolve(), f"The bundled {name}")
        for path, read in self._read.items():
            title = read.card.title if isinstance(read, Atlas) else f"{read.name} (MT4G)"
            labels.setdefault(path, one_line(f"{title} – {path.name}"))
        current = self._library.current
        return {path: label for path, label in labels.items() if current is None or path != current.path}

    def _second(self, path: Path) -> Atlas | Mt4g:
        for item in self._library.opened:
            if item.path == path:
                return item.atlas
        if path not in self._read:
            self._read[path] = comparing.read_other(path)
        return self._read[path]

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        self.other.clear()
        for path, label in self._offered().items():
            self.other.addItem(label, str(path))
        self.other.setCurrentIndex(max(self.other.findData(self._wanted), 0))
        try:
            self._compare()
        except GemAtlasError as error:
            self._shown = None
            self._show_pair(None)
            self.findings.hide()
            self.warning.say("")
            self.empty.say(str(error))

    def _compare(self) -> None:
        first = self._library.current
        if first is None or not self.other.count():
            raise GemAtlasError("Open an atlas, and choose another or an MT4G file to compare it with.")
        path = Path(self.other.currentData())
        second = self._second(path)
        if self._shown is None or self._shown[0] is not first.atlas or self._shown[1] is not second:
            comparison = comparing.compare(first.atlas, second)
            self.findings.show_comparison(comparison)
            self.warning.say(comparing.warning(comparison), warning=True)
            self._shown = first.atlas, second
        self.empty.say("")
        self.view.setEnabled(isinstance(second, Atlas))
        if not isinstance(second, Atlas):
            self.view.setCurrentIndex(0)
        drawn = self.view.currentData() and isinstance(second, Atlas)
        self._show_pair((first, Opened(path, second)) if drawn and isinstance(second, Atlas) else None)
        self.findings.setVisible(not drawn)

    def _show_pair(self, atlases: tuple[Opened, Opened] | None) -> None:
        if self.pair is not None and (atlases is None or self.pair.name != self.view.currentData()):
            self.pair.hide()
            self.pair.deleteLater()
            self.pair = None
        if atlases is not None:
            if self.pair is None:
                self.pair = SideBySide(VIEWS[self.view.currentData()])
                self.pair.pointed.connect(self.pointed)
                self._column.addWidget(self.pair, 1)
            self.pair.show_atlases(*atlases)
