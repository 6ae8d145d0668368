"""Why a finding can be trusted: its method, its raw data and the SASS that ran."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor, QTextCursor, QTextFormat
from PySide6.QtWidgets import (
    QComboBox,
    QPlainTextEdit,
    QTableView,
    QTabWidget,
    QTextEdit,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.views.names import VIEWS
from gematlas.app.views.reading import record_of
from gematlas.app.views.theme import font
from gematlas.app.window.state.library import Library
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.plain import Label, narrow_list
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array

Index = QModelIndex | QPersistentModelIndex

_CLOCK_READ = "SR_CLOCK"
_CLOCK_COLOUR = QColor(230, 159, 0, 90)


class ArrayModel(QAbstractTableModel):
    """The last axis goes across and all others down; a list goes down."""

    def __init__(self) -> None:
        super().__init__()
        self.show(None)

    def show(self, array: Array | None) -> None:
        self.beginResetModel()
        data, axes = (array.data, array.axes) if array else (np.empty((0, 0)), ("", ""))
        self._shape = data.shape if data.ndim < 2 else data.shape[:-1]
        self._grid = data.reshape(int(np.prod(self._shape)), data.shape[-1] if data.ndim > 1 else 1)
        self._axes, self._across = axes, axes[-1] if data.ndim > 1 else ""
        self._units = array.unit.split(", ") if array else []
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self._grid)

    def columnCount(self, parent: Index | None = None) -> int:
        return int(self._grid.shape[1])

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        if orientation is Qt.Orientation.Vertical:
            indices = np.unravel_index(section, self._shape)
            return ", ".join(f"{axis} {index}" for axis, index in zip(self._axes, indices, strict=False))
        return (
            self._units[section] or "value"
            if len(self._units) == self.columnCount()
            else f"{self._across} {section}"
        )

    def data(self, index: Index, role: int = 0) -> Any:
        return str(self._grid[index.row(), index.column()]) if role == Qt.ItemDataRole.DisplayRole else None


class SassPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.kernel = QComboBox()
        self.note = Label()
        self.listing = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.listing.setFont(font(fixed=True))
        self._record: Record | None = None
        column = QVBoxLayout(self)
        for widget in (self.kernel, self.note, self.listing):
            column.addWidget(widget)
        self.kernel.currentIndexChanged.connect(self._show_kernel)

    def show_record(self, record: Record | None, simulated: bool) -> None:
        if record is not self._record or record is None:
            self._record = record
            sass = record.sass if record else {}
            self.kernel.clear()
            self.kernel.addItems(sorted(sass, key=lambda name: -sass[name].count(_CLOCK_READ)))
            self.kernel.setVisible(bool(sass))
            absent = "A twin runs no kernels." if simulated else "No machine code is stored for this finding."
            self.note.say(
                "The kernels of this finding's probe, as they ran. Clock reads are marked."
                if sass
                else absent
            )

    def _show_kernel(self) -> None:
        text = self._record.sass.get(self.kernel.currentText(), "") if self._record else ""
        self.listing.setPlainText(text)
        marks: list[Any] = []
        for number, line in enumerate(text.split("\n")):
            if _CLOCK_READ in line:
                marks.append(QTextEdit.ExtraSelection())
                marks[-1].cursor = QTextCursor(self.listing.document().findBlockByNumber(number))
                marks[-1].format.setBackground(_CLOCK_COLOUR)
                marks[-1].format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.listing.setExtraSelections(marks)
        if marks:
            self.listing.setTextCursor(marks[0].cursor)
            self.listing.centerCursor()


class TrustPane(QTabWidget):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        self.summary = QPlainTextEdit(readOnly=True, placeholderText="Select a finding to read it in full.")
        self.plot = ViewPage(VIEWS["evidence"], library)
        self.array = narrow_list()
        self.numbers = QTableView()
        self.sass = SassPane()
        self._model = ArrayModel()
        self._record: Record | None = None
        self.numbers.setModel(self._model)
        self.numbers.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        table = QWidget()
        column = QVBoxLayout(table)
        column.addWidget(self.array)
        column.addWidget(self.numbers)
        for page, title in (
            (self.summary, "Method"),
            (self.plot, "Raw data"),
            (table, "Numbers"),
            (self.sass, "SASS"),
        ):
            self.addTab(page, title)
        self.array.currentIndexChanged.connect(self._show_array)
        self.show_finding("", "")

    def show_finding(self, key: str, summary: str) -> None:
        atlas = self._library.atlas
        self._record = record_of(atlas, key) if atlas and key else None
        self.summary.setPlainText(summary)
        self.plot.forget_picks()
        self.sass.show_record(self._record, atlas is not None and atlas.card.simulated)
        self.array.clear()
        if atlas and self._record:
            for name, array in self._record.evidence.items():
                self.array.addItem(f"{name}: {array.description}", name)
            own = atlas.findings[key].evidence.rpartition("/")[2]
            self.array.setCurrentIndex(max(self.array.findData(own), 0))
        for index in range(1, self.count()):
            self.setTabEnabled(index, bool(key))

    def _show_array(self) -> None:
        self._model.show(self._record.evidence.get(self.array.currentData()) if self._record else None)
