"""A grid of coloured cells, however large: only those on show are ever computed."""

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
"""The colours at a column of row numbers and a row of column numbers."""

MOST_SAMPLES = 512
_SVG_PIXELS = 2048
_TALL = 1.3


def _samples(low: float, high: float, cells: int) -> tuple[int, int, NDArray[np.int64]]:
    """The cells on show along one axis or, of too many, the nearest to each sample: labels have no mean."""
    first, last = max(math.floor(low), 0), min(math.ceil(high), cells)
    count = max(min(last - first, MOST_SAMPLES), 0)
    return first, last, first + np.arange(count) * (last - first) // max(count, 1)


class Raster(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(self, rows: int, columns: int, painted: Painted) -> None:
        super().__init__()
        self._rows, self._columns, self._painted = rows, columns, painted
        self._covered = QRectF()
        self._image = QImage()

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, self._columns, self._rows)

    def paint(self, painter: QPainter, *_: Any) -> None:
        shown = self.getViewBox().viewRect()
        left, right, columns = _samples(shown.left(), shown.right(), self._columns)
        top, bottom, rows = _samples(shown.top(), shown.bottom(), self._rows)
        if not (len(rows) and len(columns)):
            return
        covered = QRectF(left, top, right - left, bottom - top)
        if covered != self._covered:
            pixels = np.ascontiguousarray(self._painted(rows[:, None], columns[None, :]))
            size = len(columns), len(rows), pixels.strides[0]
            self._image = QImage(pixels.tobytes(), *size, QImage.Format.Format_RGB888).copy()
            self._covered = covered
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.drawImage(covered, _enlarged(self._image) if _writes_svg(painter) else self._image)


def _writes_svg(painter: QPainter) -> bool:
    return painter.paintEngine().type() is QPaintEngine.Type.SVG


def _enlarged(image: QImage) -> QImage:
    """Many SVG readers blend an image's pixels as they scale it, which makes up colours between cells."""
    width, height = (side * (_SVG_PIXELS // side) for side in (image.width(), image.height()))
    return image.scaled(width, height)


def _zoom_rows_first(box: Any, *_: Any, columns: int) -> None:
    """Zooming a tall grid evenly would end on one column of a thousand rows, so its rows go first."""
    shown = box.viewRect()
    box.state["mouseEnabled"][0] = shown.width() < columns - 0.5 or shown.height() <= _TALL * columns


def add_raster(
    figure: Figure,
    plot: Any,
    shape: tuple[int, int],
    painted: Painted,
    describe: Callable[[int, int], str],
    first_rows: int | None = None,
) -> None:
    """Fills a plot with cells, row 0 at the top. `describe` gives the read-out of a row and column."""
    rows, columns = shape
    plot.invertY()
    plot.addItem(Raster(rows, columns, painted))
    plot.setLimits(minXRange=1, minYRange=1)
    if first_rows and rows > _TALL * columns:
        plot.vb.sigRangeChanged.connect(partial(_zoom_rows_first, columns=columns))
    figure.frame(plot, QRectF(0, 0, columns, min(first_rows or rows, rows)), QRectF(0, 0, columns, rows))
    figure.read_out(plot, lambda x, y: describe(int(y), int(x)) if 0 <= y < rows and 0 <= x < columns else "")
