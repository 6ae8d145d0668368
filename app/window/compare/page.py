"""Compares the current atlas with another one, or with an MT4G result."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QLabel, QPushButton, QTableView

from gematlas.app.support import comparing
from gematlas.app.views.names import VIEWS
from gematlas.app.window.compare.side_by_side import SideBySide
from gematlas.app.window.compare.table import ComparisonTable
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.library import Opened
from gematlas.app.window.state.work import Task
from gematlas.app.window.widgets.files import save_table
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, page_column, row
from gematlas.app.window.widgets.plain import Label, complain, narrow_list
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.analysis.comparison.rows import Comparison
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.formats.mt4g import Mt4g
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.text import one_line

FILES = "Atlases and MT4G results (*.h5 *.hdf5 *.json);;All files (*)"


def _origin_warning(first: Atlas, second: Atlas | Mt4g) -> str:
    cards = {"first": first.card} | ({"second": second.card} if isinstance(second, Atlas) else {})
    sentences = [
        f"The {place} card is {mark}."
        for place, card in cards.items()
        for mark, applies in (
            ("hypothetical: it was edited, and does not exist", card.hypothetical),
            ("simulated: its findings come from a software twin", card.simulated),
        )
        if applies
    ]
    return " ".join(sentences)


class ComparePage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.other, self.view = narrow_list("Compare with"), narrow_list("Show")
        self.browse = QPushButton("Open…")
        self.browse.setToolTip("Compare with an atlas file or an MT4G result")
        self.save = QPushButton("Save as CSV…")
        self.save.setToolTip("Save the rows that are shown, with unrounded values")
        self.warning = Label()
        self.findings = ComparisonTable()
        self.pair: SideBySide | None = None
        self.reading, self.comparing = Task(self), Task(self)
        self._files: dict[Path, Atlas | Mt4g] = {}
        """The files that were read only for comparing."""
        self._wanted = ""
        self._compared: tuple[Opened, Path, Atlas | Mt4g] | None = None
        self.view.addItem("Findings", "")
        for entry in VIEWS.values():
            if entry.tab:
                self.view.addItem(entry.title, entry.name)
        controls = row(QLabel("Compare with"), self.other, self.browse, QLabel("Show"), self.view, self.save)
        controls.setStretch(1, 3)
        controls.setStretch(4, 1)
        self._column = page_column(self)
        self._column.addLayout(controls)
        self._progress = ProgressRow(self.comparing, hide_when_quiet=True)
        self._column.addWidget(self._progress)
        self._column.addWidget(self.warning)
        self._column.addWidget(self.findings, 1)
        self._column.addStretch()

        self.other.activated.connect(self._on_pick)
        self.view.activated.connect(self._show_result)
        self.browse.clicked.connect(self._ask_for_file)
        self.save.clicked.connect(self._save)
        self.reading.succeeded.connect(self._on_read)
        self.reading.changed.connect(self._on_read_failure)
        self.comparing.succeeded.connect(self._on_compared)

    def compare_with(self, path: Path) -> None:
        """Makes a file the second side. If it cannot be read, the comparison stays as it is."""
        if path.resolve() in (item.path for item in self.context.library.opened):
            self._wanted = str(path.resolve())
            self.view.setCurrentIndex(0)
            self.invalidate()
        else:
            self.reading.start(lambda _: (path.resolve(), comparing.read_other(path)))

    def as_table(self, focused: QTableView | None) -> Table | None:
        return self.findings.as_table() if self.findings.isVisible() else None

    def refresh(self) -> None:
        self.other.clear()
        for path, label in self._candidates().items():
            self.other.addItem(label, str(path))
        self.other.setCurrentIndex(max(self.other.findData(self._wanted), 0))
        first = self.context.library.current
        if first is None or not self.other.count():
            self.comparing.discard()
            self._compared = None
            self._show_result()
            self.warning.say(NO_ATLAS if first is None else "Open another atlas or an MT4G result.")
            return
        path = Path(self.other.currentData())
        known = (self._files | {item.path: item.atlas for item in self.context.library.opened}).get(path)
        if self._compared and self._compared[0] is first and self._compared[2] is known:
            return

        def compare(_: object) -> tuple[Opened, Path, Atlas | Mt4g, Comparison]:
            second = comparing.read_other(path) if known is None else known
            return first, path, second, comparing.compare(first.atlas, second)

        # The old result goes at once, so that it is never shown under the new names.
        self._compared = None
        self._show_result()
        self.comparing.start(compare, "Comparing…")

    def _candidates(self) -> dict[Path, str]:
        library = self.context.library
        labels = {item.path: item.label for item in library.opened}
        for name in atlas_files.bundled_names():
            labels.setdefault(atlas_files.resolve(name).resolve(), f"The bundled {name}")
        for path, read in self._files.items():
            title = read.card.title if isinstance(read, Atlas) else f"{read.name} (MT4G)"
            labels.setdefault(path, one_line(f"{title} – {path.name}"))
        if library.current is not None:
            del labels[library.current.path]
        return labels

    def _ask_for_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Compare with", "", FILES)[0]:
            self.compare_with(Path(name))

    def _on_pick(self) -> None:
        self._wanted = self.other.currentData()
        self.refresh()

    def _on_read(self, result: tuple[Path, Atlas | Mt4g]) -> None:
        path, self._files[result[0]] = result
        self._wanted = str(path)
        self.invalidate()

    def _on_read_failure(self) -> None:
        if self.reading.failed:
            complain(self.window(), "Cannot compare with this file", self.reading.message)

    def _on_compared(self, result: tuple[Opened, Path, Atlas | Mt4g, Comparison]) -> None:
        first, path, second, comparison = result
        if path not in (item.path for item in self.context.library.opened):
            self._files[path] = second
        self._compared = first, path, second
        if not isinstance(second, Atlas):
            self.view.setCurrentIndex(0)
        self.findings.show_comparison(comparison)
        self._show_result()

    def _show_result(self) -> None:
        first, path, second = self._compared or (None, Path(), None)
        name = self.view.currentData()
        if self.pair is not None and self.pair.name != name:
            self.pair.hide()
            self.pair.deleteLater()
            self.pair = None
        if name and first and isinstance(second, Atlas):
            if self.pair is None:
                self.pair = SideBySide(VIEWS[name], self.context)
                self._column.insertWidget(self._column.count() - 1, self.pair, 1)
            self.pair.show_atlases(first, Opened(path, second))
        if self.pair is not None:
            self.pair.setVisible(first is not None)
        self.findings.setVisible(first is not None and not name)
        self.save.setEnabled(first is not None and not name)
        self.view.setEnabled(not isinstance(second, Mt4g))
        self.warning.say(_origin_warning(first.atlas, second) if first and second else "", warning=True)
        self.context.views_changed.emit()

    def _save(self) -> None:
        if self._compared and (table := self.findings.as_table()):
            first, second, _ = self._compared
            if path := save_table(self, table, f"{first.path.stem}-{second.stem}"):
                self.context.status.emit(f"Wrote {path}")
