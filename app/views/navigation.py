"""How the mouse and the keyboard act on a figure: zoom, read-outs, clicks, and the keyboard's focus."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent, QPainter, QPen
from PySide6.QtWidgets import QWidget

from gematlas.app.views.explanation import Values
from gematlas.app.views.theme import Theme

ReadOut = Callable[[float, float], str]
"""Describes a point of a plot. An empty text means that nothing is there."""
Click = Callable[[float, float], Values | None]
"""Returns the values that a click at a point of a plot sets."""

_ARROWS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_ACTIVATING_KEYS = (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter)
_SIDEWAYS_PENALTY = 4
"""An arrow key prefers a target in the same row or column to a nearer one beside it."""


class Spot(NamedTuple):
    """An area of a diagram with a read-out, and perhaps with values that a click sets."""

    area: QRectF
    tip: str
    click: Values | None


def _pan_to(plot: Any, point: QPointF) -> None:
    shown = plot.vb.targetRect()
    x = shown.center().x() if shown.left() <= point.x() <= shown.right() else point.x()
    y = shown.center().y() if shown.top() <= point.y() <= shown.bottom() else point.y()
    shown.moveCenter(QPointF(x, y))
    plot.setRange(shown, padding=0)


class NavigableView(pg.GraphicsView):  # type: ignore[misc]
    pointed = Signal(str)
    """The read-out under the cursor, or at the keyboard's focus."""
    clicked = Signal(object)
    """The values that a click sets."""

    def __init__(self, theme: Theme) -> None:
        super().__init__(background=theme.paper)
        self.theme = theme
        self._read_outs: list[tuple[Any, ReadOut]] = []
        self._clicks: list[tuple[Any, Click]] = []
        self._revealed: list[tuple[Any, QPointF]] = []
        self._homes: list[tuple[Any, QRectF]] = []
        self._targets: list[tuple[Any, Spot]] = []
        self._focused: int | None = None
        self.setAntialiasing(True)
        # A file that is dropped on a figure is meant for the window.
        self.setAcceptDrops(False)
        self.viewport().setAcceptDrops(False)
        self.scene().sigMouseMoved.connect(self._point)
        self.scene().sigMouseClicked.connect(self._click)

    def frame(self, plot: Any, home: QRectF, limits: QRectF | None = None) -> None:
        """Shows `home` now and after `reset_zoom`, and keeps panning within `limits`."""
        if limits is not None:
            plot.setLimits(xMin=limits.left(), xMax=limits.right(), yMin=limits.top(), yMax=limits.bottom())
        plot.setRange(home, padding=0)
        self._homes.append((plot, home))

    def reset_zoom(self) -> None:
        for plot, home in self._homes:
            plot.setRange(home, padding=0)

    def keep_zoom_of(self, earlier: Self) -> None:
        """Takes over an earlier figure's zoom and keyboard position, if both cover the same ranges."""
        if len(self._targets) == len(earlier._targets):
            self._focused = earlier._focused
        if [home for _, home in self._homes] == [home for _, home in earlier._homes]:
            for (plot, _), (before, _) in zip(self._homes, earlier._homes, strict=True):
                plot.setRange(before.vb.targetRect(), padding=0)
            # The user may have panned away from a selection on purpose, so only a new one is revealed.
            if [point for _, point in self._revealed] != [point for _, point in earlier._revealed]:
                for plot, point in self._revealed:
                    _pan_to(plot, point)

    def reveal(self, plot: Any, x: float, y: float) -> None:
        """Pans, if necessary, to bring a selected point into view."""
        self._revealed.append((plot, QPointF(x, y)))
        _pan_to(plot, QPointF(x, y))

    def on_click(self, plot: Any, click: Click) -> None:
        self._clicks.append((plot.vb, click))

    def read_out(self, plot: Any, describe: ReadOut) -> None:
        self._read_outs.append((plot.vb, describe))

    def add_keyboard_targets(self, plot: Any, spots: Sequence[Spot]) -> None:
        """The arrow keys move among these spots, and Space or Enter clicks one."""
        self._targets += [(plot, spot) for spot in spots]

    def _values_at(self, place: QPointF) -> Values | None:
        for box, click in self._clicks:
            if box.sceneBoundingRect().contains(place):
                point = box.mapSceneToView(place)
                return click(point.x(), point.y())
        return None

    def _click(self, event: Any) -> None:
        if event.button() is Qt.MouseButton.LeftButton and (values := self._values_at(event.scenePos())):
            self._focused = None
            self.clicked.emit(values)

    def _point(self, place: QPointF) -> None:
        text = ""
        for box, describe in self._read_outs:
            if box.sceneBoundingRect().contains(place):
                point = box.mapSceneToView(place)
                text = describe(point.x(), point.y())
        self.pointed.emit(text)
        shape = Qt.CursorShape.PointingHandCursor if self._values_at(place) else Qt.CursorShape.ArrowCursor
        self.viewport().setCursor(shape)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if self._targets and key in _ARROWS:
            self._focus(0 if self._focused is None else self._neighbour(self._focused, *_ARROWS[key]))
        elif self._focused is not None and key in _ACTIVATING_KEYS:
            self.clicked.emit(self._targets[self._focused][1].click)
        else:
            event.ignore()

    def _neighbour(self, start: int, dx: int, dy: int) -> int:
        """Returns the nearest target in a direction, or `start` if there is none."""
        origin, distances = self._targets[start][1].area.center(), {}
        for index, (_, spot) in enumerate(self._targets):
            step = spot.area.center() - origin
            if (ahead := step.x() * dx + step.y() * dy) > 1:
                distances[index] = ahead + _SIDEWAYS_PENALTY * abs(step.x() * dy + step.y() * dx)
        return min(distances, key=distances.__getitem__, default=start)

    def _focus(self, index: int) -> None:
        self._focused = index
        plot, spot = self._targets[index]
        _pan_to(plot, spot.area.center())
        self.pointed.emit(spot.tip)
        self.viewport().update()

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        tabbed = event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        if tabbed and self._targets:
            self._focus(self._focused or 0)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.viewport().update()

    def drawForeground(self, painter: QPainter, area: QRectF) -> None:
        if self._focused is not None and self.hasFocus():
            plot, spot = self._targets[self._focused]
            outline = plot.vb.mapViewToScene(spot.area).boundingRect().adjusted(-2, -2, 2, 2)
            for colour, width in ((self.theme.paper, 4), (self.theme.ink, 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawRect(outline)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.pointed.emit("")

    def mouseDoubleClickEvent(self, event: QEvent) -> None:
        self.reset_zoom()

    def close(self) -> bool:
        # pyqtgraph's `close` clears the scene, which crashes under PySide6. Deleting the view is safe.
        return QWidget.close(self)
