"""Compares the current atlas with another one, or with an MT4G result."""

from dataclasses import dataclass
from pathlib import Path

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QFileDialog, QLabel, QPushButton, QTableView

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
from gematlas.atlas_data.util.paths import real
from gematlas.atlas_data.util.text import one_line

FILES = "Atlases and MT4G results (*.h5 *.hdf5 *.json);;All files (*)"
WIDE_PAGE = 860
"""From this width in pixels the controls fit in one row."""


def _origin_warning(atlases: list[Opened]) -> str:
    cards = dict(zip(("first", "second"), (item.atlas.card for item in atlases), strict=False))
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


@dataclass(frozen=True)
class Result:
    current: Opened
    other_path: Path
    other: Atlas | Mt4g
    swapped: bool
    comparison: Comparison

    @property
    def atlases(self) -> list[Opened]:
        """The sides that are atlases, in the order in which they are shown."""
        sides = [self.current]
        if isinstance(self.other, Atlas):
            sides.append(Opened(self.other_path, self.other))
        return sides[::-1] if self.swapped else sides


def _compare(current: Opened, path: Path, known: Atlas | Mt4g | None, swapped: bool) -> Result:
    """An MT4G result is always the second side."""
    other = comparing.read_other(path) if known is None else known
    if swapped and isinstance(other, Atlas):
        return Result(current, path, other, True, comparing.compare(other, current.atlas))
    return Result(current, path, other, False, comparing.compare(current.atlas, other))


class ComparePage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.other, self.view = narrow_list("Compare with"), narrow_list("Show")
        self.browse = QPushButton("Open…")
        self.browse.setToolTip("Compare with an atlas file or an MT4G result")
        self.swap = QPushButton("Swap")
        self.swap.setCheckable(True)
        self.swap.setToolTip("Put the other atlas first, so that changes are relative to it")
        self.save = QPushButton("Save as CSV…")
        self.save.setToolTip("Save the rows that are shown, with unrounded values")
        self.warning = Label()
        self.findings = ComparisonTable()
        self.pair: SideBySide | None = None
        self.reading, self.comparing = Task(self), Task(self)
        self._files: dict[Path, Atlas | Mt4g] = {}
        """The files that were read only for comparing."""
        self._wanted = ""
        self._result: Result | None = None
        self.view.addItem("Findings", "")
        for entry in VIEWS.values():
            if entry.tab:
                self.view.addItem(entry.title, entry.name)
        self._controls = controls = row()
        controls.addLayout(
            row(QLabel("Compare with"), self.other, self.browse, self.swap, stretched=self.other), 2
        )
        controls.addLayout(row(QLabel("Show"), self.view, self.save, stretched=self.view), 1)
        # The page may get narrower than one row of controls, because they then take two.
        self.setMinimumWidth(WIDE_PAGE // 2)
        self._column = page_column(self)
        self._column.addLayout(controls)
        self._progress = ProgressRow(self.comparing, hide_when_quiet=True)
        self._column.addWidget(self._progress)
        self._column.addWidget(self.warning)
        self._column.addWidget(self.findings, 1)
        self._column.addStretch()

        self.other.activated.connect(self._on_pick)
        self.view.activated.connect(self._show_result)
        self.swap.clicked.connect(self.refresh)
        self.browse.clicked.connect(self._ask_for_file)
        self.save.clicked.connect(self._save)
        self.reading.succeeded.connect(self._on_read)
        self.reading.changed.connect(self._on_read_failure)
        self.comparing.succeeded.connect(self._on_compared)

    def resizeEvent(self, event: QResizeEvent) -> None:
        wide, directions = self.width() >= WIDE_PAGE, QBoxLayout.Direction
        self._controls.setDirection(directions.LeftToRight if wide else directions.TopToBottom)
        for index in range(2):
            self._controls.setStretch(index, (2 - index) * wide)

    def compare_with(self, path: Path, *, other_first: bool = False) -> None:
        """Compares the current atlas with a file. If that cannot be read, the comparison stays as it is."""
        self.swap.setChecked(other_first)
        if path in (item.path for item in self.context.library.opened):
            self._wanted = str(path)
            self.view.setCurrentIndex(0)
            self.invalidate()
        else:
            self.reading.start(lambda _: (real(path), comparing.read_other(path)))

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
            self._result = None
            self._show_result()
            self.warning.say(NO_ATLAS if first is None else "Open another atlas or an MT4G result.")
            return
        path = Path(self.other.currentData())
        known = (self._files | {item.path: item.atlas for item in self.context.library.opened}).get(path)
        shown, swapped = self._result, self.swap.isChecked()
        if shown and shown.current is first and shown.other is known and shown.swapped == swapped:
            return
        # The old result goes at once, so that it is never shown under the new names.
        self._result = None
        self._show_result()
        self.comparing.start(lambda _: _compare(first, path, known, swapped), "Comparing…")

    def _candidates(self) -> dict[Path, str]:
        library = self.context.library
        labels = {item.path: item.label for item in library.opened}
        for name in atlas_files.bundled_names():
            labels.setdefault(real(atlas_files.resolve(name)), f"The bundled {name}")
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

    def _on_compared(self, result: Result) -> None:
        if result.other_path not in (item.path for item in self.context.library.opened):
            self._files[result.other_path] = result.other
        self._result = result
        is_atlas = isinstance(result.other, Atlas)
        if not is_atlas:
            self.view.setCurrentIndex(0)
        for control in (self.view, self.swap):
            control.setEnabled(is_atlas)
        self.swap.setChecked(result.swapped)
        self.findings.show_comparison(result.comparison)
        self._show_result()

    def _show_result(self) -> None:
        atlases, name = self._result.atlases if self._result else [], self.view.currentData()
        if self.pair is not None and self.pair.name != name:
            self.pair.hide()
            self.pair.deleteLater()
            self.pair = None
        if name and len(atlases) == 2:
            if self.pair is None:
                self.pair = SideBySide(VIEWS[name], self.context)
                self._column.insertWidget(self._column.count() - 1, self.pair, 1)
            self.pair.show_atlases(*atlases)
        if self.pair is not None:
            self.pair.setVisible(bool(atlases))
        self.findings.setVisible(bool(atlases) and not name)
        self.save.setEnabled(bool(atlases) and not name)
        self.warning.say(_origin_warning(atlases), warning=True)
        self.context.views_changed.emit()

    def _save(self) -> None:
        if self._result and (table := self.findings.as_table()):
            stem = f"{self._result.current.path.stem}-{self._result.other_path.stem}"
            if path := save_table(self, table, stem):
                self.context.status.emit(f"Wrote {path}")
