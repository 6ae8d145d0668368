"""A grid of coloured cells of any size. Only the cells in view are computed."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPaintEngine, QPainter

from gematlas.app.views.colours import Colours
from gematlas.app.views.figure import Figure

Painted = Callable[[NDArray[np.int64], NDArray[np.int64]], Colours]
"""Returns the colours of cells, given their rows as a column vector and their columns as a row vector."""

MAX_SAMPLES = 512
"""Cells computed along one axis. With more, a frame would take over 33 ms."""
_VECTOR_PIXELS = 2048
_TALL_RATIO = 1.3
"""A grid with this many rows for each column zooms along its rows first."""


def _samples(low: float, high: float, cells: int, limit: int) -> tuple[int, int, NDArray[np.int64]]:
    """Returns the range of cells in view along one axis, and evenly spaced samples of them."""
    first, last = max(math.floor(low), 0), min(math.ceil(high), cells)
    count = max(min(last - first, limit), 0)
    return first, last, first + np.arange(count) * (last - first) // max(count, 1)


class Raster(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(self, rows: int, columns: int, painted: Painted, max_samples: int) -> None:
        super().__init__()
        self._rows, self._columns, self._painted = rows, columns, painted
        self._max_samples = max_samples
        self._covered = QRectF()
        self._image = QImage()

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, self._columns, self._rows)

    def paint(self, painter: QPainter, *_: Any) -> None:
        shown = self.getViewBox().viewRect()
        left, right, columns = _samples(shown.left(), shown.right(), self._columns, self._max_samples)
        top, bottom, rows = _samples(shown.top(), shown.bottom(), self._rows, self._max_samples)
        if not (len(rows) and len(columns)):
            return
        covered = QRectF(left, top, right - left, bottom - top)
        if covered != self._covered:
            pixels = np.ascontiguousarray(self._painted(rows[:, None], columns[None, :]))
            size = len(columns), len(rows), pixels.strides[0]
            self._image = QImage(pixels.tobytes(), *size, QImage.Format.Format_RGB888).copy()
            self._covered = covered
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.drawImage(covered, _enlarged(self._image) if _is_vector_file(painter) else self._image)


def _is_vector_file(painter: QPainter) -> bool:
    return painter.paintEngine().type() in (QPaintEngine.Type.SVG, QPaintEngine.Type.Pdf)


def _enlarged(image: QImage) -> QImage:
    """Repeats each pixel, because many viewers blend pixels and would invent colours between cells."""
    width, height = (side * (_VECTOR_PIXELS // side) for side in (image.width(), image.height()))
    return image.scaled(width, height)


def _zoom_rows_first(box: Any, *_: Any, columns: int) -> None:
    """Zooming a tall grid evenly would end on one column of a thousand rows, so its rows go first."""
    shown = box.viewRect()
    box.state["mouseEnabled"][0] = shown.width() < columns - 0.5 or shown.height() <= _TALL_RATIO * columns


def add_raster(
    figure: Figure,
    plot: Any,
    shape: tuple[int, int],
    painted: Painted,
    describe: Callable[[int, int], str],
    first_rows: int | None = None,
    top: int = 0,
    max_samples: int = MAX_SAMPLES,
) -> None:
    """Fills a plot with cells, row 0 at the top. `describe` gives the read-out of a row and column.

    At first, `first_rows` rows from row `top` are in view.
    """
    rows, columns = shape
    plot.invertY()
    plot.addItem(Raster(rows, columns, painted, max_samples))
    plot.setLimits(minXRange=1, minYRange=1)
    if first_rows and rows > _TALL_RATIO * columns:
        plot.vb.sigRangeChanged.connect(partial(_zoom_rows_first, columns=columns))
    figure.frame(
        plot, QRectF(0, top, columns, min(first_rows or rows, rows - top)), QRectF(0, 0, columns, rows)
    )
    figure.read_out(plot, lambda x, y: describe(int(y), int(x)) if 0 <= y < rows and 0 <= x < columns else "")
