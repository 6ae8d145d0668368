"""Presents an array of evidence as a table."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, Qt

from gematlas.app.window.widgets.tables import Index
from gematlas.atlas_data.util.array import Array


class ArrayModel(QAbstractTableModel):
    """The last axis gives the columns, and all other axes the rows. A list is one column."""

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
