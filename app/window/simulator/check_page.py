"""Checks an Accel-Sim config, and shows each problem beside its line."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFontDatabase, QTextCursor, QTextFormat
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHeaderView,
    QPlainTextEdit,
    QSplitter,
    QTableWidget,
    QTableWidgetItem,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.views.theme import theme_of
from gematlas.app.window.simulator.config_field import ConfigField
from gematlas.app.window.state.library import Opened
from gematlas.app.window.widgets.plain import Label
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.accel_sim.check import Dialect, Problem, Report, Severity, check_files
from gematlas.atlas_data.util.text import one_line

_HEADINGS = ("Line", "Severity", "Effect", "Explanation")
_MOST_ROWS, _MOST_COLUMNS = 500, 400
"""Qt takes seconds to lay out more, and only a file that is no config has them."""


class CheckDialog(QDialog):
    def __init__(self, opened: Opened | None, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check an Accel-Sim config")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._atlas = opened.atlas if opened else None
        self.report: Report | None = None
        self._listed: list[Problem] = []
        self.config = ConfigField("A gpgpusim.config, or its folder")
        self.format = QComboBox()
        self.format.addItem("What the options show", "")
        for dialect in Dialect:
            self.format.addItem(dialect.value, dialect.value)
        self.compare = QCheckBox(opened.label.replace("&", "&&") if opened else "No atlas is open")
        self.compare.setEnabled(opened is not None)
        self.summary = Label()
        self.summary.say("Choose a config. A trace.config beside a gpgpusim.config is checked with it.")
        self.problems = self._table()
        self.source = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.source.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.again = buttons.addButton("Check", QDialogButtonBox.ButtonRole.ActionRole)

        form = QFormLayout()
        form.addRow("Config", self.config)
        form.addRow("Format", self.format)
        form.addRow("Compare with", self.compare)
        halves = QSplitter(Qt.Orientation.Vertical)
        halves.addWidget(self.problems)
        halves.addWidget(self.source)
        halves.setSizes([3000, 2000])
        column = QVBoxLayout(self)
        column.addLayout(form)
        column.addWidget(self.summary)
        column.addWidget(halves, 1)
        column.addWidget(buttons)
        self.again.setDefault(True)
        self.resize(min(1100, parent.width()), min(760, parent.height()))

        for changed in (self.config.chosen, self.format.currentIndexChanged, self.compare.toggled):
            changed.connect(self._check)
        self.again.clicked.connect(self._check)
        self.problems.currentCellChanged.connect(self._show_line)
        buttons.rejected.connect(self.reject)

    @staticmethod
    def _table() -> QTableWidget:
        table = QTableWidget(0, len(_HEADINGS))
        table.setHorizontalHeaderLabels(_HEADINGS)
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        table.setVerticalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        table.setTabKeyNavigation(False)
        table.verticalHeader().hide()
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        table.horizontalHeader().setSectionResizeMode(len(_HEADINGS) - 1, QHeaderView.ResizeMode.Stretch)
        table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        # Queued, so that the rows are fitted to the column's new width and not to its old one.
        queued = Qt.ConnectionType.QueuedConnection
        table.horizontalHeader().sectionResized.connect(table.resizeRowsToContents, queued)
        return table

    def _check(self) -> None:
        self.report = None
        self.problems.setRowCount(0)
        self.source.clear()
        if not self.config.paths:
            self.summary.say("Name the config to check.", warning=True)
            return
        dialect = Dialect(name) if (name := self.format.currentData()) else None
        try:
            report = check_files(
                self.config.paths, dialect, self._atlas if self.compare.isChecked() else None
            )
        except GemAtlasError as error:
            self.summary.say(str(error), warning=True)
            return
        self.report = report
        cut = f" The first {_MOST_ROWS} are listed." if len(report.problems) > _MOST_ROWS else ""
        self.summary.say(report.summary + cut, warning=bool(report.errors))
        self._listed = sorted(report.problems, key=lambda p: list(Severity).index(p.severity))[:_MOST_ROWS]
        self.problems.setRowCount(len(self._listed))
        for row, problem in enumerate(self._listed):
            self._fill(row, problem, several=len(report.pages) > 1)
        self.problems.resizeRowsToContents()
        self._show_file(next(iter(report.pages.values())))
        self.problems.setCurrentCell(0, 0)

    def _fill(self, row: int, problem: Problem, several: bool) -> None:
        line = str(problem.line or "not set")
        place = f"{Path(problem.place.file).name}: {line}" if several else line
        theme = theme_of(self.palette())
        for column, text in enumerate((place, problem.severity, problem.effect, problem.message)):
            item = QTableWidgetItem(one_line(text))
            if problem.severity is Severity.ERROR and column < len(_HEADINGS) - 1:
                item.setForeground(QColor(theme.warning))
            self.problems.setItem(row, column, item)

    def _show_file(self, lines: list[str]) -> None:
        shown = (one_line(line[:_MOST_COLUMNS].expandtabs()) for line in lines)
        self.source.setPlainText(
            "\n".join(f"{number:4}  {line}" for number, line in enumerate(shown, start=1))
        )

    def _show_line(self, row: int) -> None:
        if self.report is None or row < 0:
            return
        place = self._listed[row].place
        self._show_file(self.report.pages[place.file])
        marks = []
        if place.line is not None:
            mark = QTextEdit.ExtraSelection()
            mark.cursor = QTextCursor(self.source.document().findBlockByNumber(place.line - 1))
            mark.format.setBackground(self.palette().highlight())
            mark.format.setForeground(self.palette().highlightedText())
            mark.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
            self.source.setTextCursor(mark.cursor)
            self.source.centerCursor()
            marks.append(mark)
        self.source.setExtraSelections(marks)
