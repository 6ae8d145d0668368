"""The title of one plot, which wraps to the plot's width."""

from typing import Any

from PySide6.QtCore import QSizeF
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QGraphicsSceneResizeEvent, QGraphicsWidget

from gematlas.app.views.blocks import Text
from gematlas.app.views.theme import Theme, font

_SPACE_BELOW = 6


class PlotTitle(QGraphicsWidget):
    def __init__(self, plot: Any, text: str, theme: Theme) -> None:
        """Takes the place of pyqtgraph's title, which never wraps and so widens its plot."""
        super().__init__(plot)
        self.text = text
        self._block, self._theme, self._row = Text(text, font(12, bold=True), theme.ink), theme, plot.layout
        self.setPreferredSize(QSizeF(0, 0))
        plot.layout.removeItem(plot.titleLabel)
        plot.layout.addItem(self, 0, 0, 1, 3)
        plot.titleLabel = self
        self._row.setRowFixedHeight(0, self._block.font.pixelSize() + _SPACE_BELOW)

    def resizeEvent(self, event: QGraphicsSceneResizeEvent) -> None:
        if event.newSize().width() != event.oldSize().width():
            self._row.setRowFixedHeight(0, self._block.height(event.newSize().width()) + _SPACE_BELOW)

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setClipRect(self.rect())
        self._block.paint(painter, self.rect(), self._theme)
