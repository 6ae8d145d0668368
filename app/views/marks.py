"""Dots, lines and rules on a plot.

They are drawn in the figure's pixels. pyqtgraph's own items are drawn in the plot's units with pens that must
not scale, which many SVG readers scale all the same.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen, QTransform
from PySide6.QtWidgets import QWidget

from gematlas.app.views.colours import Colours, ink_on, qcolor
from gematlas.app.views.reading import number
from gematlas.app.views.theme import font

Grid = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[Any]]
"""Returns the labels of cells, given their rows as a column vector and their columns as a row vector."""

_LABEL_GAP = 5
_MAX_ROUND_DOTS, _MAX_CELL_TEXTS = 600, 700
"""With more of either, a frame would take over 33 ms."""
_MIN_TEXT_CELL = 16
"""The side of a cell, in pixels, that holds two digits."""


def dashes(colour: str) -> QPen:
    return QPen(QColor(colour), 1, Qt.PenStyle.DashLine)


class _Mark(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(self, area: QRectF, pen: QPen) -> None:
        """`area` is all that the plot can show."""
        super().__init__()
        self._area, self._pen = area, pen

    def boundingRect(self) -> QRectF:
        return self._area

    def paint(self, painter: QPainter, *_: Any) -> None:
        to_pixels = self.sceneTransform()
        painter.setTransform(to_pixels.inverted()[0], combine=True)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(self._pen)
        self._draw(painter, to_pixels, self.getViewBox().viewRect())

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        raise NotImplementedError


class Dots(_Mark):
    """Points in the order of x. A line may join them, and breaks where y is not a number."""

    def __init__(
        self, x: NDArray[Any], y: NDArray[Any], area: QRectF, colour: str, size: float, line: float = 0
    ) -> None:
        round_ends = Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin
        super().__init__(area, QPen(QColor(colour), line, *round_ends))
        self._x, self._y, self._radius = x, y, size / 2

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        first, last = np.searchsorted(self._x, [shown.left(), shown.right()])
        known = np.flatnonzero(np.isfinite(self._y))
        known = known[(known >= first - 1) & (known <= last)]
        x = self._x[known] * to_pixels.m11() + to_pixels.dx()
        y = self._y[known] * to_pixels.m22() + to_pixels.dy()
        points = list(map(QPointF, x.tolist(), y.tolist()))
        if self._pen.widthF():
            for at in np.flatnonzero(np.diff(known) == 1):
                painter.drawLine(points[at], points[at + 1])
        if len(points) > _MAX_ROUND_DOTS and isinstance(painter.device(), QWidget):
            # Plain squares are drawn fast enough to follow a drag.
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(QPen(self._pen.color(), round(1.6 * self._radius)))
            painter.drawPoints(points)
            return
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(self._pen.color())
        for point in points:
            painter.drawEllipse(point, self._radius, self._radius)


class Bars(_Mark):
    """A bar from x to x + 1 for each height, never thinner than a pixel: a single hot one must show."""

    def __init__(self, heights: NDArray[Any], area: QRectF, colour: str) -> None:
        super().__init__(area, QPen(QColor(colour)))
        self._heights = heights

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        width = to_pixels.m11() - (to_pixels.m11() > 4)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, width < to_pixels.m11())
        for x in np.flatnonzero(self._heights).tolist():
            bar = to_pixels.mapRect(QRectF(x, 0, 1, float(self._heights[x])))
            bar.setWidth(max(width, 1))
            painter.fillRect(bar, self._pen.color())


class Boxes(_Mark):
    """Rectangles, solid or hollow."""

    def __init__(self, boxes: Sequence[QRectF], area: QRectF, colour: str, *, solid: bool = True) -> None:
        super().__init__(area, QPen(QColor(colour), 1.4))
        self._boxes, self._solid = boxes, solid

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        painter.setBrush(self._pen.color() if self._solid else Qt.BrushStyle.NoBrush)
        for box in self._boxes:
            painter.drawRect(to_pixels.mapRect(box))


class Lines(_Mark):
    def __init__(self, lines: Sequence[QLineF], area: QRectF, pen: QPen) -> None:
        super().__init__(area, pen)
        self._lines = lines

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        for line in self._lines:
            painter.drawLine(to_pixels.map(line))


class Labels(_Mark):
    """Texts, each just right of its point."""

    def __init__(self, texts: Mapping[str, QPointF], area: QRectF, colour: str) -> None:
        super().__init__(area, QPen(QColor(colour)))
        self.texts = texts

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        painter.setFont(font(11))
        beside = QPointF(_LABEL_GAP, QFontMetricsF(painter.font()).capHeight() / 2)
        for text, point in self.texts.items():
            painter.drawText(to_pixels.map(point) + beside, text)


class Rule(_Mark):
    """A line across the whole plot, at an x or a y."""

    def __init__(self, at: float, area: QRectF, pen: QPen, *, upright: bool = True) -> None:
        super().__init__(area, pen)
        self.at, self._upright = at, upright

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        point, frame = to_pixels.map(QPointF(self.at, self.at)), to_pixels.mapRect(shown)
        if self._upright:
            painter.drawLine(QPointF(point.x(), frame.top()), QPointF(point.x(), frame.bottom()))
        else:
            painter.drawLine(QPointF(frame.left(), point.y()), QPointF(frame.right(), point.y()))


class NamedRules(_Mark):
    """Names for upright rules. Each is left of its rule if there is room, and moves a row if two collide."""

    def __init__(self, named: dict[str, float], area: QRectF, colour: str, *, at_foot: bool) -> None:
        super().__init__(area, QPen(QColor(colour)))
        self.named, self._at_foot = named, at_foot

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        painter.setFont(font(11))
        metrics, frame = QFontMetricsF(painter.font()), to_pixels.mapRect(shown)
        taken: list[QRectF] = []
        for name, at in self.named.items():
            x = to_pixels.map(QPointF(at, 0)).x()
            width = metrics.horizontalAdvance(f"{name} ▸") + _LABEL_GAP
            top = frame.bottom() - metrics.height() - 2 if self._at_foot else frame.top()
            is_left = x - width > frame.left()
            left = x - width if is_left else min(x, frame.right() - width)
            # The arrow tells which rule a name belongs to where it crosses another.
            label = f"{name} ▸" if is_left else f"◂ {name}" if left == x else name
            place = QRectF(left, top, width, metrics.height())
            while any(place.intersects(other) for other in taken):
                place.translate(0, (metrics.height() + 1) * (-1 if self._at_foot else 1))
            if shown.left() <= at <= shown.right():
                # The background keeps other rules from crossing the name.
                painter.fillRect(place.adjusted(2, 0, -2, 0), self.getViewWidget().theme.paper)
                painter.drawText(place, Qt.AlignmentFlag.AlignCenter, label)
                taken.append(place)


class Frames(_Mark):
    """Outlines around cells, at least `min_side` pixels wide, with a rim that shows on any colour."""

    def __init__(self, cells: Sequence[QRectF], area: QRectF, colour: str, rim: str, min_side: float) -> None:
        super().__init__(area, QPen(QColor(colour), 2))
        self.cells, self._rim, self._min_side = cells, QPen(QColor(rim), 4.5), min_side

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        outlines = []
        for cell in filter(shown.intersects, self.cells):
            outline = to_pixels.mapRect(cell)
            wider, higher = (
                max(self._min_side - side, 0) / 2 for side in (outline.width(), outline.height())
            )
            outlines.append(outline.adjusted(-wider, -higher, wider, higher))
        for pen in (self._rim, self._pen):
            painter.setPen(pen)
            for outline in outlines:
                painter.drawRoundedRect(outline, 2, 2)


class CellLabels(_Mark):
    """Writes a number into each cell of a grid, once the view is so close that there is room."""

    def __init__(self, labels: Grid, colours: Colours, area: QRectF) -> None:
        """`colours` has the colour of a cell for each label, and last that of an unknown one."""
        super().__init__(area, QPen())
        self._labels, self._colours = labels, colours

    def _draw(self, painter: QPainter, to_pixels: QTransform, shown: QRectF) -> None:
        shown = shown.intersected(self._area)
        rows = np.arange(int(shown.top()), math.ceil(shown.bottom()))
        columns = np.arange(int(shown.left()), math.ceil(shown.right()))
        side = min(abs(to_pixels.m11()), abs(to_pixels.m22()))
        if side < _MIN_TEXT_CELL or not 0 < len(rows) * len(columns) <= _MAX_CELL_TEXTS:
            return
        labels = self._labels(rows[:, None], columns[None, :])
        painter.setFont(font(11))
        for label in np.unique(labels).tolist():
            painter.setPen(ink_on(qcolor(self._colours[label])))
            for row, column in np.argwhere(labels == label).tolist():
                cell = to_pixels.mapRect(QRectF(int(columns[column]), int(rows[row]), 1, 1))
                painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, number(label))
