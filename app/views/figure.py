"""One picture: a heading that names the card, plots, and legends and notes beneath."""

import html
from collections.abc import Callable, Mapping
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QResizeEvent
from PySide6.QtWidgets import QGraphicsItem, QWidget

from gematlas.app.views.axes import Axis
from gematlas.app.views.blocks import Block, Text
from gematlas.app.views.theme import Theme, font
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.model.card import Card

ReadOut = Callable[[float, float], str]
"""What stands at a point of a plot, or nothing."""
Click = Callable[[float, float], Mapping[str, str] | None]
"""The values that a click at a point of a plot sets, as `Choices.value` reads them."""

_MARGIN = 14
_GAP = 5
_LEAST_PLOT_SHARE = 0.5


class _Margins(QGraphicsItem):
    """Paints the blocks where the figure has placed them."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._area = QRectF()
        self.placed: list[tuple[Block, QRectF]] = []

    def place(self, area: QRectF, placed: list[tuple[Block, QRectF]]) -> None:
        self.prepareGeometryChange()
        self._area, self.placed = area, placed

    def boundingRect(self) -> QRectF:
        return self._area

    def paint(self, painter: QPainter, *_: Any) -> None:
        for block, area in self.placed:
            block.paint(painter, area, self._theme)


def _pan_to(plot: Any, point: QPointF) -> None:
    shown = plot.vb.targetRect()
    x = shown.center().x() if shown.left() <= point.x() <= shown.right() else point.x()
    y = shown.center().y() if shown.top() <= point.y() <= shown.bottom() else point.y()
    shown.moveCenter(QPointF(x, y))
    plot.setRange(shown, padding=0)


class Figure(pg.GraphicsView):  # type: ignore[misc]
    pointed = Signal(str)
    """The read-out under the cursor."""
    clicked = Signal(object)
    """The values that a click sets."""

    def __init__(self, card: Card, theme: Theme) -> None:
        super().__init__(background=theme.paper)
        self.theme = theme
        self.plots: list[Any] = []
        self.table: Callable[[], Table] | None = None
        """The numbers behind the picture, if the view offers them for CSV."""
        self.card = card
        self._above: list[Block] = []
        self._below: list[Block] = []
        self._read_outs: list[tuple[Any, ReadOut]] = []
        self._clicks: list[tuple[Any, Click]] = []
        self._musts: list[tuple[Any, QPointF]] = []
        self._homes: list[tuple[Any, QRectF]] = []
        self._margins = _Margins(theme)
        self._grid = pg.GraphicsLayout()
        self._grid.setContentsMargins(0, 4, 16, 0)
        self._grid.setSpacing(14)
        self.addItem(self._margins)
        self.addItem(self._grid)
        self.setAntialiasing(True)
        # A file dropped on a picture is for the window.
        self.setAcceptDrops(False)
        self.viewport().setAcceptDrops(False)
        self.scene().sigMouseMoved.connect(self._point)
        self.scene().sigMouseClicked.connect(self._click)

    def heading(self, subject: str) -> None:
        self._above = [Text(f"{self.card.title}: {subject}", font(16, bold=True), self.theme.ink)]
        if self.card.simulated:
            warning = "SIMULATED: these figures come from a software twin, not from a card."
            self._above.append(Text(warning, font(bold=True), self.theme.warning))

    def lead(self, text: str, *, warning: bool = False) -> None:
        """A conclusion, between the heading and the plots."""
        self._above.append(Text(text, font(13), self.theme.warning if warning else self.theme.ink))

    def legend(self, block: Block) -> None:
        self._below.append(block)

    def note(self, text: str, *, strong: bool = False) -> None:
        self._below.append(Text(text, font(), self.theme.ink if strong else self.theme.faint_ink))

    @property
    def text(self) -> str:
        """The heading, legends and notes, for screen readers."""
        return "\n".join(map(str, self._above + self._below))

    def plot(
        self,
        x_label: str,
        y_label: str,
        *,
        row: int = 0,
        column: int = 0,
        rows: int = 1,
        title: str = "",
        **axes: Any,
    ) -> Any:
        """Adds a plot that is `rows` high. `bottom` and `left` replace its axes."""
        axes = {side: axes.get(side) or Axis(side) for side in ("left", "bottom", "right", "top")}
        # Without the menu: it offers pyqtgraph's SVG exporter, which crashes.
        plot = self._grid.addPlot(row, column, rows, axisItems=axes, enableMenu=False)
        plot.hideButtons()
        plot.showAxes(False)
        self.axis(plot, "bottom", x_label)
        self.axis(plot, "left", y_label)
        if title:
            plot.setTitle(html.escape(title), color=self.theme.ink, size="13px", bold=True, justify="left")
            # A long title must not widen its plot beyond the figure.
            plot.titleLabel.updateMin = lambda: None
            plot.titleLabel.setMinimumWidth(0)
        self.plots.append(plot)
        return plot

    def axis(self, plot: Any, side: str, label: str = "") -> Any:
        plot.showAxis(side)
        axis = plot.getAxis(side)
        axis.setPen(self.theme.rule)
        axis.setTextPen(self.theme.ink)
        axis.setStyle(
            showValues=True, tickFont=font(11), tickLength=4, maxTickLevel=0, hideOverlappingLabels=False
        )
        axis.enableAutoSIPrefix(False)
        if label:
            axis.setLabel(html.escape(label), **{"color": self.theme.ink, "font-size": "12px"})
        return axis

    def frame(self, plot: Any, home: QRectF, limits: QRectF | None = None) -> None:
        """Shows `home` now and after `reset_zoom`, and keeps panning within `limits`."""
        if limits is not None:
            plot.setLimits(xMin=limits.left(), xMax=limits.right(), yMin=limits.top(), yMax=limits.bottom())
        plot.setRange(home, padding=0)
        self._homes.append((plot, home))

    def reset_zoom(self) -> None:
        for plot, home in self._homes:
            plot.setRange(home, padding=0)

    def keep_zoom_of(self, earlier: "Figure") -> None:
        """Goes on showing the same place, if both figures are of the same ground."""
        if [home for _, home in self._homes] == [home for _, home in earlier._homes]:
            for (plot, _), (before, _) in zip(self._homes, earlier._homes, strict=True):
                plot.setRange(before.vb.targetRect(), padding=0)
            # The reader may have panned away from a selection on purpose, so only a new one is sought out.
            if [point for _, point in self._musts] != [point for _, point in earlier._musts]:
                for plot, point in self._musts:
                    _pan_to(plot, point)

    def reveal(self, plot: Any, x: float, y: float) -> None:
        """Pans, if need be, to bring a selected point into view."""
        self._musts.append((plot, QPointF(x, y)))
        _pan_to(plot, QPointF(x, y))

    def on_click(self, plot: Any, click: Click) -> None:
        self._clicks.append((plot.vb, click))

    def _values_at(self, place: QPointF) -> Mapping[str, str] | None:
        for box, click in self._clicks:
            if box.sceneBoundingRect().contains(place):
                point = box.mapSceneToView(place)
                return click(point.x(), point.y())
        return None

    def _click(self, event: Any) -> None:
        if event.button() is Qt.MouseButton.LeftButton and (values := self._values_at(event.scenePos())):
            self.clicked.emit(values)

    def read_out(self, plot: Any, describe: ReadOut) -> None:
        self._read_outs.append((plot.vb, describe))

    def _point(self, place: QPointF) -> None:
        text = ""
        for box, describe in self._read_outs:
            if box.sceneBoundingRect().contains(place):
                point = box.mapSceneToView(place)
                text = describe(point.x(), point.y())
        self.pointed.emit(text)
        shape = Qt.CursorShape.PointingHandCursor if self._values_at(place) else Qt.CursorShape.ArrowCursor
        self.viewport().setCursor(shape)

    def close(self) -> bool:
        # pyqtgraph's own clears the scene, which crashes under PySide6. Deleting the figure frees it safely.
        return QWidget.close(self)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.pointed.emit("")

    def mouseDoubleClickEvent(self, event: QEvent) -> None:
        self.reset_zoom()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event is not None:
            self.arrange()

    def arrange(self) -> None:
        width = max(self.width() - 2 * _MARGIN, 1)
        placed, top = [], float(_MARGIN - 4)
        for block in self._above:
            placed.append((block, QRectF(_MARGIN, top, width, block.height(width))))
            top += block.height(width) + _GAP
        below = self._blocks_that_fit(width, (self.height() - top) * (1 - _LEAST_PLOT_SHARE))
        y = self.height() - _GAP - sum(block.height(width) + _GAP for block in below)
        self._grid.setGeometry(QRectF(_MARGIN, top + _GAP, width, max(y - top - 2 * _GAP, 1)))
        for block in below:
            placed.append((block, QRectF(_MARGIN, y, width, block.height(width))))
            y += block.height(width) + _GAP
        self._margins.place(QRectF(self.rect()), placed)
        self.setAccessibleDescription(self.text)

    def _blocks_that_fit(self, width: float, room: float) -> list[Block]:
        """In a small window the last notes give way to the plots, and a line says so."""
        kept = list(self._below)
        more: list[Block] = []
        while kept and sum(block.height(width) + _GAP for block in kept + more) > room:
            kept.pop()
            more = [Text("Enlarge the picture to see all of its notes.", font(), self.theme.warning)]
        return kept + more

    def paint_onto(self, painter: QPainter, target: QRectF) -> None:
        self.scene().prepareForPaint()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        painter.fillRect(target, self.theme.paper)
        self.scene().render(painter, target, QRectF(self.rect()), Qt.AspectRatioMode.IgnoreAspectRatio)
