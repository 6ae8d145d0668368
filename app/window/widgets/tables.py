"""Tables of text that are read, selected and copied by rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from PySide6.QtCore import QAbstractItemModel, QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QAction, QFont, QKeySequence
from PySide6.QtWidgets import QAbstractItemView, QApplication, QTableView

from gematlas.app.window.widgets.plain import tool_tip
from gematlas.app.window.widgets.style import current_colour
from gematlas.atlas_data.formats.as_csv import Table

Index = QModelIndex | QPersistentModelIndex

MAX_COLUMN_WIDTH = 330
"""Fits a finding's title. A longer text, such as an equation, is cut short and shown whole in a tool tip."""
MIN_TIP_CHARACTERS = 24
"""A shorter text fits any column, so it needs no tool tip."""


@runtime_checkable
class HasTable(Protocol):
    """A page that chooses what Save table writes."""

    def as_table(self, focused: QTableView | None) -> Table | None:
        """Returns the page's own table, or None to leave the choice to the window."""


@dataclass(frozen=True)
class Cell:
    text: str = ""
    tip: str = ""
    colour: str = ""
    """The name of the text's colour among `style.colours`, so that it follows the theme."""
    background: str = ""
    bold: bool = False


class CellModel(QAbstractTableModel):
    def __init__(self, headings: Sequence[str] = ()) -> None:
        super().__init__()
        self.headings = headings
        self.rows: Sequence[Sequence[Cell]] = []

    def show(self, rows: Sequence[Sequence[Cell]], headings: Sequence[str] = ()) -> None:
        self.beginResetModel()
        self.rows, self.headings = rows, headings or self.headings
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        wanted = orientation is Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self.headings[section] if wanted else None

    def data(self, index: Index, role: int = 0) -> Any:
        row = self.rows[index.row()]
        cell = row[index.column()] if index.column() < len(row) else Cell()
        if role == Qt.ItemDataRole.DisplayRole:
            return cell.text
        if role == Qt.ItemDataRole.ToolTipRole:
            return tool_tip(cell.tip or cell.text * (len(cell.text) >= MIN_TIP_CHARACTERS))
        if role == Qt.ItemDataRole.ForegroundRole and cell.colour:
            return current_colour(cell.colour)
        if role == Qt.ItemDataRole.BackgroundRole and cell.background:
            return current_colour(cell.background)
        if role == Qt.ItemDataRole.FontRole and cell.bold:
            font = QFont()
            font.setBold(True)
            return font
        return None


def row_table(model: QAbstractItemModel, label: str) -> QTableView:
    """Returns a table whose rows are selected whole. Screen readers call it `label`."""
    table = QTableView()
    table.setAccessibleName(label)
    style_rows(table, model)
    return table


def style_rows(table: QTableView, model: QAbstractItemModel) -> None:
    table.setWordWrap(False)
    table.setShowGrid(False)
    table.setAlternatingRowColors(True)
    table.setModel(model)
    table.setTabKeyNavigation(False)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 10)
    header = table.horizontalHeader()
    header.setStretchLastSection(True)
    header.setHighlightSections(False)
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)


def fit_columns(table: QTableView, max_width: int = MAX_COLUMN_WIDTH) -> None:
    """Sizes all columns but the last, which stretches, to their contents."""
    for column in range(table.model().columnCount() - 1):
        table.resizeColumnToContents(column)
        table.setColumnWidth(column, min(table.columnWidth(column) + 12, max_width))


def fit_height(table: QTableView) -> None:
    """Makes a table as tall as its rows, so that its page scrolls and the table does not."""
    bar = table.horizontalScrollBar()
    header = table.horizontalHeader()
    rows = table.verticalHeader().length() + 2 * table.frameWidth()
    table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setFixedHeight(
        rows
        + header.sizeHint().height() * (not header.isHidden())
        + bar.sizeHint().height() * (bar.maximum() > 0)
    )


class CopyAction(QAction):
    """Copies the selected rows of a table or a tree as tab-separated text, under `caption`."""

    def __init__(self, view: QAbstractItemView) -> None:
        super().__init__("&Copy", view)
        self.caption = ""
        """Names the card, so that simulated or hypothetical values are marked when pasted."""
        self._view = view
        self.setShortcut(QKeySequence.StandardKey.Copy)
        self.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.triggered.connect(self._copy)
        view.addAction(self)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def _copy(self) -> None:
        view = self._view
        selected = {index.siblingAtColumn(0) for index in view.selectionModel().selectedIndexes()}
        rows = sorted(selected, key=lambda at: (at.parent().row(), at.row()))
        columns = range(view.model().columnCount())
        lines = ["\t".join(row.siblingAtColumn(column).data() or "" for column in columns) for row in rows]
        QApplication.clipboard().setText("\n".join([self.caption, *lines]))
