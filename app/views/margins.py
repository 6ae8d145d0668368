"""Places the title, legends and notes around a figure's plots, and paints them."""

from typing import Any

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QGraphicsItem

from gematlas.app.views.blocks import Block, Text
from gematlas.app.views.theme import Theme, font

_GAP = 5


def stack_height(blocks: list[Block], width: float) -> float:
    return sum(block.height(width) + _GAP for block in blocks)


class Margins(QGraphicsItem):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._area = QRectF()
        self._placed: list[tuple[Block, QRectF]] = []

    def place(self, area: QRectF, above: list[Block], below: list[Block], plot_height: float) -> QRectF:
        """Returns the area that is left for the plots, which is at least `plot_height` high."""
        self.prepareGeometryChange()
        self._area, self._placed = area, []
        width = area.width()
        top = self._stack(above, area.top())
        below = self._blocks_that_fit(below, area.bottom() - top - plot_height)
        bottom = area.bottom() - stack_height(below, width) if plot_height else top
        self._stack(below, bottom + _GAP)
        return QRectF(area.left(), top, width, max(bottom - top, 1))

    def _stack(self, blocks: list[Block], top: float) -> float:
        for block in blocks:
            height = block.height(self._area.width())
            self._placed.append((block, QRectF(self._area.left(), top, self._area.width(), height)))
            top += height + _GAP
        return top

    def _blocks_that_fit(self, blocks: list[Block], room: float) -> list[Block]:
        """Drops the last blocks if the plots need their room, and adds a line that says so."""
        kept = list(blocks)
        notice: list[Block] = []
        while kept and stack_height(kept + notice, self._area.width()) > room + 1:
            kept.pop()
            notice = [Text("Make the figure taller to see the rest.", font(), self._theme.warning)]
        return kept + notice

    def boundingRect(self) -> QRectF:
        return self._area

    def paint(self, painter: QPainter, *_: Any) -> None:
        for block, area in self._placed:
            block.paint(painter, area, self._theme)
