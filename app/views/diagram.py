"""Boxes, wires and words on a sheet that zooms as a whole."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFontMetricsF, QPainter, QPainterPath, QPen

from gematlas.app.views.colours import ink_on
from gematlas.app.views.figure import Figure
from gematlas.app.views.theme import font

CENTRE = Qt.AlignmentFlag.AlignCenter
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter

_DEEPEST_ZOOM = 3.5
"""Further in there is nothing new to read, and Qt draws such large letters slowly, as outlines."""


class Spot(NamedTuple):
    """A place that answers the cursor."""

    area: QRectF
    tip: str
    click: Mapping[str, str] | None


def _rounded(painter: QPainter, area: QRectF, pen: QPen, brush: QBrush, radius: float) -> None:
    painter.setPen(pen)
    painter.setBrush(brush)
    painter.drawRoundedRect(area, radius, radius)


class Diagram(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(self, figure: Figure) -> None:
        super().__init__()
        self.theme = figure.theme
        self.words: list[str] = []
        """Everything written on the sheet."""
        self._figure = figure
        self._sheet = QRectF()
        self._strokes: list[tuple[QRectF, Callable[[QPainter], object]]] = []
        self.spots: list[Spot] = []

    def box(
        self,
        area: QRectF,
        fill: QColor | str,
        outline: str = "",
        radius: float = 4,
        tip: str = "",
        click: Mapping[str, str] | None = None,
    ) -> None:
        pen = QPen(QColor(outline), 1) if outline else QPen(Qt.PenStyle.NoPen)
        brush = QBrush(QColor(fill))
        if radius or outline:
            self._add(area, partial(_rounded, area=area, pen=pen, brush=brush, radius=radius))
        else:
            self._add(area, lambda painter: painter.fillRect(area, brush))
        if tip or click:
            self.spots.append(Spot(area, tip, click))

    def outline(self, area: QRectF, colour: str, width: float = 2.5, *, dashed: bool = False) -> None:
        pen = QPen(QColor(colour), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        self._add(area, partial(_rounded, area=area, pen=pen, brush=QBrush(), radius=3))

    def cell(
        self, area: QRectF, fill: QColor, text: str, tip: str, click: Mapping[str, str] | None = None
    ) -> None:
        """Square, because hundreds of round corners would slow a drag."""
        self.box(area, fill, radius=0, tip=tip, click=click)
        self.text(area, text, 11, colour=ink_on(fill))

    def text(
        self,
        area: QRectF,
        text: str,
        pixels: int = 12,
        *,
        bold: bool = False,
        fixed: bool = False,
        colour: QColor | str = "",
        align: Qt.AlignmentFlag = CENTRE,
        upright: bool = False,
    ) -> None:
        """One line, made smaller where it would not fit. `upright` text reads from bottom to top."""
        width, height = (area.height(), area.width()) if upright else (area.width(), area.height())
        face = font(pixels, bold=bold, fixed=fixed)
        shrink = min(1, width / max(QFontMetricsF(face).horizontalAdvance(text), 1))

        pen, flags = QPen(QColor(colour or self.theme.ink)), int(align | Qt.TextFlag.TextDontClip)

        def stroke(painter: QPainter) -> None:
            painter.setFont(face)
            painter.setPen(pen)
            if shrink == 1 and not upright:
                painter.drawText(area, flags, text)
                return
            painter.save()
            painter.translate(area.center())
            painter.rotate(-90 if upright else 0)
            painter.scale(shrink, shrink)
            painter.drawText(QRectF(-width / 2 / shrink, -height / 2, width / shrink, height), flags, text)
            painter.restore()

        self._add(area, stroke)
        self.words.append(text)

    def wire(self, *points: QPointF, colour: str = "", width: float = 1.5, dashed: bool = False) -> None:
        path = QPainterPath(points[0])
        for point in points[1:]:
            path.lineTo(point)
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        pen = QPen(QColor(colour or self.theme.faint_ink), width, style, Qt.PenCapStyle.FlatCap)
        self._add(path.boundingRect(), lambda painter: painter.strokePath(path, pen))

    def _add(self, area: QRectF, stroke: Callable[[QPainter], object]) -> None:
        reach = area.adjusted(-2, -2, 2, 2)
        self._sheet = self._sheet.united(reach)
        self._strokes.append((reach, stroke))

    def present(self, least_width: float = 0) -> None:
        """Puts the finished sheet into its figure. Margins keep a narrow one from being blown up."""
        margin = max(least_width - self._sheet.width(), 0) / 2
        self._sheet.adjust(-margin, 0, margin, 0)
        plot = self._figure.plot("", "")
        plot.hideAxis("left")
        plot.hideAxis("bottom")
        plot.invertY()
        plot.setAspectLocked()
        plot.addItem(self)
        plot.setLimits(minYRange=self._sheet.height() / _DEEPEST_ZOOM)
        self._figure.frame(plot, self._sheet)
        self._figure.read_out(plot, lambda x, y: self._spot_at(x, y).tip)
        self._figure.on_click(plot, lambda x, y: self._spot_at(x, y).click)

    def _spot_at(self, x: float, y: float) -> Spot:
        return next(
            (spot for spot in reversed(self.spots) if spot.area.contains(x, y)), Spot(QRectF(), "", None)
        )

    def boundingRect(self) -> QRectF:
        return self._sheet

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        shown = self.getViewBox().viewRect()
        for reach, stroke in self._strokes:
            if shown.intersects(reach):
                stroke(painter)
