"""The rows of a comparison, with a filter."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.support import comparing
from gematlas.app.views.theme import theme_of
from gematlas.app.window.widgets.plain import Label, row_table, tool_tip
from gematlas.atlas_data.analysis.comparison.rows import Comparison, Row, Verdict
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.text import one_line

Index = QModelIndex | QPersistentModelIndex

_WIDEST_COLUMN = 235
_SHORT_TEXT = 24
_DETAIL_LINES = 6


class ComparisonModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.comparison: Comparison | None = None
        self.rows: list[Row] = []
        self._cells: list[list[str]] = []
        self._headings: tuple[str, ...] = ()

    def show(self, comparison: Comparison, rows: list[Row]) -> None:
        self.beginResetModel()
        self.comparison, self.rows, self._cells = comparison, rows, [comparing.cells(row) for row in rows]
        titles = (
            f"First\n{one_line(comparison.first.title)}",
            f"Second\n{one_line(comparison.second.title)}",
        )
        self._headings = ("Finding", *titles, "Change", "Verdict", "Note")
        self.endResetModel()

    def table(self) -> Table:
        assert self.comparison is not None
        return comparing.as_table(self.comparison, self.rows)

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self._headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        wanted = orientation is Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self._headings[section] if wanted else None

    def data(self, index: Index, role: int = 0) -> Any:
        text, verdict = self._cells[index.row()][index.column()], self.rows[index.row()].verdict
        if role == Qt.ItemDataRole.DisplayRole:
            return text
        if role == Qt.ItemDataRole.ToolTipRole and len(text) > _SHORT_TEXT:
            return tool_tip(text)
        if role == Qt.ItemDataRole.ForegroundRole:
            theme = theme_of(QApplication.palette())
            if self._headings[index.column()] == "Verdict" and verdict in (Verdict.DIFFERS, Verdict.UNLIKE):
                return QColor(theme.warning if verdict is Verdict.DIFFERS else theme.accent)
            return QColor(theme.faint_ink) if verdict is Verdict.UNKNOWN else None
        return None


class ComparisonTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.search = QLineEdit(placeholderText="Filter by any words, such as: l2", clearButtonEnabled=True)
        self.verdict = QComboBox()
        self.verdict.setAccessibleName("Verdict")
        self.verdict.addItem("Any verdict", "")
        for verdict in Verdict:
            self.verdict.addItem(verdict.capitalize(), verdict.value)
        self.summary = Label()
        self.details = QPlainTextEdit(readOnly=True, placeholderText="Select a row to read it in full.")
        self.details.setMaximumHeight(_DETAIL_LINES * self.fontMetrics().lineSpacing() + 14)
        self._model = ComparisonModel()
        self._comparison: Comparison | None = None
        self.table = row_table(self._model, Qt.AlignmentFlag.AlignBottom)

        tools = QHBoxLayout()
        tools.addWidget(self.search, 1)
        tools.addWidget(self.verdict)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(tools)
        column.addWidget(self.summary)
        column.addWidget(self.table, 1)
        column.addWidget(self.details)

        self.search.textChanged.connect(self._filter)
        self.verdict.currentIndexChanged.connect(self._filter)
        self.table.selectionModel().currentRowChanged.connect(self._show_details)

    def show_comparison(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._model.show(comparison, list(comparison.rows))
        for column in range(self._model.columnCount() - 1):
            self.table.resizeColumnToContents(column)
            self.table.setColumnWidth(column, min(self.table.columnWidth(column) + 8, _WIDEST_COLUMN))
        self._filter()
        self.table.scrollToTop()

    def _filter(self) -> None:
        if (comparison := self._comparison) is None:
            return
        words, verdict = self.search.text().lower().split(), self.verdict.currentData()
        rows = [row for row in comparison.rows if verdict in ("", row.verdict)]
        texts = (" ".join([*comparing.cells(row), row.path]).lower() for row in rows)
        rows = [row for row, text in zip(rows, texts, strict=True) if all(word in text for word in words)]
        self._model.show(comparison, rows)
        self.details.clear()
        shown = [f"{len(rows)} shown."] * (len(rows) < len(comparison.rows))
        self.summary.say(" ".join([comparing.tally(comparison), *shown, *comparison.notes]))

    def _show_details(self, index: QModelIndex) -> None:
        if index.isValid() and (comparison := self._comparison):
            row = self._model.rows[index.row()]
            key, first, second, _, verdict, note = comparing.cells(row)
            methods = [finding.method if finding else "" for finding in (row.first, row.second)]
            lines = [
                f"{key}: {verdict}. {note}",
                f"{comparison.first.title}: {first}. {methods[0]}",
                f"{comparison.second.title}: {second}. {f'From {row.path}.' if row.path else methods[1]}",
            ]
            self.details.setPlainText("\n".join(map(one_line, lines)))
