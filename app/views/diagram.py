"""Boxes, wires and text on a sheet that zooms as a whole. One unit of the sheet is one pixel in print."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFontMetricsF, QPainter, QPainterPath, QPen

from gematlas.app.views.canvas import MIN_FONT_PIXELS
from gematlas.app.views.colours import ink_on
from gematlas.app.views.explanation import Values
from gematlas.app.views.figure import Figure
from gematlas.app.views.navigation import Spot
from gematlas.app.views.theme import font

CENTRE = Qt.AlignmentFlag.AlignCenter
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter

BLEED = 2
"""How far the sheet extends beyond what is drawn on it, on each side."""
_MAX_ZOOM = 3.5
"""Closer in there is nothing new to read, and Qt draws such large letters slowly."""
_MAX_ENLARGEMENT = 1.4
"""Beyond this, a diagram's text would be out of proportion with the rest of the window."""
_REFIT_TOLERANCE = 0.04
"""A diagram is not laid out again to change its width by less than this share."""


@lru_cache(maxsize=4096)
def text_width(text: str, pixels: int = 12, *, bold: bool = False, fixed: bool = False) -> float:
    return QFontMetricsF(font(pixels, bold=bold, fixed=fixed)).horizontalAdvance(text)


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
        self._keyboard_targets: list[Spot] = []

    def box(
        self,
        area: QRectF,
        fill: QColor | str,
        outline: str = "",
        radius: float = 4,
        tip: str = "",
        click: Values | None = None,
    ) -> None:
        pen = QPen(QColor(outline), 1) if outline else QPen(Qt.PenStyle.NoPen)
        brush = QBrush(QColor(fill))
        if radius or outline:
            self._add(area, partial(_rounded, area=area, pen=pen, brush=brush, radius=radius))
        else:
            self._add(area, lambda painter: painter.fillRect(area, brush))
        if tip or click:
            self.add_spot(area, tip, click)

    def add_spot(self, area: QRectF, tip: str, click: Values | None = None) -> None:
        """Gives an area a read-out, and the values that a click on it sets."""
        self.spots.append(Spot(area, tip, click))

    def outline(self, area: QRectF, colour: str, width: float = 2.5, *, dashed: bool = False) -> None:
        pen = QPen(QColor(colour), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        self._add(area, partial(_rounded, area=area, pen=pen, brush=QBrush(), radius=3))

    def cell(self, area: QRectF, fill: QColor, text: str, tip: str = "", click: Values | None = None) -> None:
        """Draws a box that the keyboard can reach, if it has a `click`. Text that does not fit is left out.

        The corners are square, because hundreds of round ones would slow a drag.
        """
        self.box(area, fill, radius=0, tip=tip, click=click)
        if click:
            self._keyboard_targets.append(self.spots[-1])
        if text and area.height() >= MIN_FONT_PIXELS and text_width(text, MIN_FONT_PIXELS) <= area.width():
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
        """Writes one line. If it does not fit, it is set smaller and then cut short.

        `upright` text reads from bottom to top.
        """
        if not text:
            return
        width, height = (area.height(), area.width()) if upright else (area.width(), area.height())
        needed = text_width(text, pixels, bold=bold, fixed=fixed)
        face = font(pixels, bold=bold, fixed=fixed)
        if needed > width:
            face = font(max(int(pixels * width / needed), MIN_FONT_PIXELS), bold=bold, fixed=fixed)
            text = QFontMetricsF(face).elidedText(text, Qt.TextElideMode.ElideRight, width + 1)
        pen, flags = QPen(QColor(colour or self.theme.ink)), int(align | Qt.TextFlag.TextDontClip)

        def stroke(painter: QPainter) -> None:
            painter.setFont(face)
            painter.setPen(pen)
            if not upright:
                painter.drawText(area, flags, text)
                return
            painter.save()
            painter.translate(area.center())
            painter.rotate(-90)
            painter.drawText(QRectF(-width / 2, -height / 2, width, height), flags, text)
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
        reach = area.adjusted(-BLEED, -BLEED, BLEED, BLEED)
        self._sheet = self._sheet.united(reach)
        self._strokes.append((reach, stroke))

    def present(self) -> None:
        """Puts the finished sheet into its figure. Margins keep a small sheet from being enlarged much."""
        figure, sheet = self._figure, self._sheet
        plot = figure.sheet(sheet.width(), sheet.height())
        enlargement = 1 if figure.canvas.printed else _MAX_ENLARGEMENT
        margin = max(figure.room / enlargement - sheet.width(), 0) / 2
        sheet.adjust(-margin, 0, margin, 0)
        plot.invertY()
        plot.setAspectLocked()
        plot.addItem(self)
        plot.setLimits(minYRange=sheet.height() / _MAX_ZOOM)
        figure.frame(plot, sheet)
        figure.read_out(plot, lambda x, y: self._spot_at(x, y).tip)
        figure.on_click(plot, lambda x, y: self._spot_at(x, y).click)
        figure.add_keyboard_targets(plot, self._keyboard_targets)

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


def fitted_scale(figure: Figure, draw: Callable[[Diagram, float], None]) -> float:
    """Returns the scale at which a diagram as wide as the figure would fill its height."""
    diagram = Diagram(figure)
    draw(diagram, figure.room)
    return figure.free_height / diagram.boundingRect().height()


def present_fitted(figure: Figure, draw: Callable[[Diagram, float], None], min_width: float) -> None:
    """Presents a diagram that `draw` can lay out for any width.

    If there is height to spare, it is laid out narrower, down to `min_width`, and so appears larger. If it is
    too tall, it is laid out wider, because it will be scaled down.
    """
    width = figure.room - 2 * BLEED - 1
    diagram = Diagram(figure)
    draw(diagram, width)
    if not figure.canvas.printed:
        scale = min(figure.free_height / diagram.boundingRect().height(), _MAX_ENLARGEMENT)
        fitted = max(width / max(scale, 1 / _MAX_ENLARGEMENT), min(min_width, width))
        if abs(fitted - width) > _REFIT_TOLERANCE * width:
            diagram = Diagram(figure)
            draw(diagram, fitted)
    diagram.present()
