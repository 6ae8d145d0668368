"""A table beside a figure, whose cells can be selected and copied, and whose rows may be clicked."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QApplication, QTableView

from gematlas.app.views.colours import HIGHLIGHT, ink_on
from gematlas.app.views.explanation import DetailTable
from gematlas.app.views.theme import font
from gematlas.app.window.widgets.plain import tool_tip

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_ACTIVATING_KEYS = (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter)
_CELL_PADDING = 16
_MIN_WRAPPED_WIDTH = 64


class _Model(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.table = DetailTable("", (), ())

    def show(self, table: DetailTable) -> None:
        """Updates a table of the same shape in place, to keep the selection and the scroll position."""
        if (len(table.rows), table.columns) == (len(self.table.rows), self.table.columns):
            self.table = table
            self.dataChanged.emit(self.index(0, 0), self.index(len(table.rows) - 1, len(table.columns) - 1))
        else:
            self.beginResetModel()
            self.table = table
            self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.table.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.table.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_heading = orientation is Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self.table.columns[section] if is_heading else None

    def data(self, index: Index, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return self.table.rows[index.row()][index.column()]
        if role == Qt.ItemDataRole.ToolTipRole and self.table.tips:
            return tool_tip(self.table.tips[index.row()])
        if role in (Qt.ItemDataRole.BackgroundRole, Qt.ItemDataRole.ForegroundRole):
            fill = QColor(HIGHLIGHT)
            if (index.row(), index.column()) in self.table.highlighted:
                return fill if role == Qt.ItemDataRole.BackgroundRole else ink_on(fill)
        return None


class DetailTableView(QTableView):
    chosen = Signal(object)
    """The values of a row that was clicked, or activated with the keyboard."""

    def __init__(self) -> None:
        super().__init__()
        self._model = _Model()
        self._was_wrapped = False
        self.setModel(self._model)
        self.setFont(font(12, fixed=True))
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(self.fontMetrics().height() + 5)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(
            Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
        )
        self.clicked.connect(self._choose)

    def show_table(self, table: DetailTable) -> None:
        self._model.show(table)
        self.setAccessibleName(table.title)
        self._fit()
        if table.current is not None and table.current != self.currentIndex().row():
            self.selectRow(table.current)

    def _fit(self) -> None:
        """Gives each column the width of its text. The widest takes up the difference, and wraps."""
        table, header = self._model.table, self.horizontalHeader()
        if not table.columns:
            return
        longest = [max(cells, key=len) for cells in zip(table.columns, *table.rows, strict=True)]
        texts = [self.fontMetrics().horizontalAdvance(text) + _CELL_PADDING for text in longest]
        widths = [max(width, header.sectionSizeHint(column)) for column, width in enumerate(texts)]
        widest, spare = widths.index(max(widths)), self.viewport().width() - sum(widths)
        wraps = spare < 0 and widths[widest] > _MIN_WRAPPED_WIDTH
        if wraps:
            widths[widest] = max(widths[widest] + spare, _MIN_WRAPPED_WIDTH)
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width + max(spare, 0) // len(widths))
        self.verticalHeader().setDefaultSectionSize(self.verticalHeader().minimumSectionSize())
        # Rows that were made taller for wrapped text keep that height until they are resized again.
        if wraps or self._was_wrapped:
            self.resizeRowsToContents()
        self._was_wrapped = wraps

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()
        if self._model.table.current is not None:
            self.scrollTo(self.currentIndex())

    def _choose(self, index: QModelIndex) -> None:
        actions = self._model.table.actions
        if index.isValid() and actions and actions[index.row()]:
            self.chosen.emit(actions[index.row()])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            rows: dict[int, list[str]] = {}
            for index in sorted(self.selectedIndexes(), key=lambda index: (index.row(), index.column())):
                rows.setdefault(index.row(), []).append(index.data())
            QApplication.clipboard().setText("\n".join("\t".join(cells) for cells in rows.values()))
        elif event.key() in _ACTIVATING_KEYS:
            self._choose(self.currentIndex())
        else:
            super().keyPressEvent(event)
