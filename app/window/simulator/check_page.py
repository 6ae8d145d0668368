"""Checks an Accel-Sim config, and shows each problem beside its line."""

from pathlib import Path

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QTextCursor, QTextFormat
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QSplitter, QTableView, QTextEdit

from gematlas.app.support.plain_words import plain_message
from gematlas.app.views.theme import font
from gematlas.app.window.simulator.config_field import ConfigField
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Task
from gematlas.app.window.widgets.layouts import AtlasPage, form, page_column, row
from gematlas.app.window.widgets.plain import Label, narrow_list, primary_button
from gematlas.app.window.widgets.style import with_role
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, fit_columns, row_table
from gematlas.atlas_data.accel_sim.check import Dialect, Problem, Report, Severity, check_files
from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.util.text import one_line

HEADINGS = ("Line", "Severity", "Effect", "Explanation")
MAX_ROWS, MAX_COLUMNS = 500, 400
"""Qt takes seconds to lay out more, and a real config has far fewer."""


def _cells(problem: Problem, several_files: bool) -> list[Cell]:
    line = str(problem.line or "not set")
    place = f"{Path(problem.place.file).name}: {line}" if several_files else line
    colour = "warning" * (problem.severity is Severity.ERROR)
    labels = [Cell(one_line(text), colour=colour) for text in (place, problem.severity, problem.effect)]
    return [*labels, Cell(one_line(plain_message(problem.message)))]


class CheckPage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.task = Task(self)
        self.report: Report | None = None
        self._listed: list[Problem] = []
        self._model = CellModel(HEADINGS)
        self.config = ConfigField("Config", "A gpgpusim.config, or its folder")
        self.format = narrow_list("Simulator")
        self.format.addItem("Detect it from the options", "")
        for item in FORMATS.values():
            if item.dialect:
                self.format.addItem(item.title, item.dialect.value)
        self.compare = QCheckBox("Also list where it differs from the current atlas")
        self.check = primary_button("Check")
        self.summary = Label()
        self.problems = row_table(self._model, "Problems")
        self.problems.setWordWrap(True)
        self.problems.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        CopyAction(self.problems)
        self.source = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.source.setFont(font(fixed=True))
        self.source.setAccessibleName("Text of the config")

        fields = form()
        fields.addRow("Config", self.config)
        fields.addRow("Simulator", self.format)
        fields.addRow("", row(self.check, self.compare, None))
        halves = with_role(
            QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10), "gap"
        )
        halves.addWidget(self.problems)
        halves.addWidget(self.source)
        halves.setSizes([3000, 2000])
        column = page_column(self)
        column.addLayout(fields)
        column.addWidget(self.summary)
        column.addWidget(halves, 1)

        for changed in (
            self.config.chosen,
            self.format.currentIndexChanged,
            self.compare.toggled,
            self.check.clicked,
        ):
            changed.connect(self.invalidate)
        self.task.changed.connect(self._show_progress)
        self.task.succeeded.connect(self._show_report)
        self.problems.selectionModel().currentRowChanged.connect(self._show_line)
        # It is queued, so that the rows are fitted to the column's new width and not to its old one.
        self.problems.horizontalHeader().sectionResized.connect(
            self.problems.resizeRowsToContents, Qt.ConnectionType.QueuedConnection
        )

    def refresh(self) -> None:
        atlas, paths = self.context.library.atlas, self.config.paths
        self.compare.setEnabled(atlas is not None)
        self.report = None
        self._model.show([])
        self.source.clear()
        if not paths:
            self.task.discard()
            self.summary.say("Choose a config. A trace.config beside a gpgpusim.config is checked with it.")
            return
        dialect = Dialect(name) if (name := self.format.currentData()) else None
        reference = atlas if self.compare.isChecked() else None
        self.task.start(lambda _: check_files(paths, dialect, reference), "Checking…")

    def _show_progress(self) -> None:
        self.summary.say(self.task.message, warning=self.task.failed)

    def _show_report(self, report: Report) -> None:
        self.report = report
        cut = f" The first {MAX_ROWS} are listed." * (len(report.problems) > MAX_ROWS)
        self.summary.say(report.summary + cut, warning=bool(report.errors))
        self._listed = sorted(report.problems, key=lambda p: list(Severity).index(p.severity))[:MAX_ROWS]
        self._model.show([_cells(problem, len(report.pages) > 1) for problem in self._listed])
        fit_columns(self.problems)
        self.problems.resizeRowsToContents()
        self._show_file(next(iter(report.pages.values())))
        self.problems.selectRow(0)

    def _show_file(self, lines: list[str]) -> None:
        shown = (one_line(line[:MAX_COLUMNS].expandtabs()) for line in lines)
        self.source.setPlainText(
            "\n".join(f"{number:4}  {line}" for number, line in enumerate(shown, start=1))
        )

    def _show_line(self, index: QModelIndex) -> None:
        if self.report is None or not index.isValid():
            return
        place = self._listed[index.row()].place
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
