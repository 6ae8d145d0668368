"""The text and legends above and below a picture. All text is drawn as it is, never as markup."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QLinearGradient, QPainter, QPen

from gematlas.app.views.colours import Scale, qcolor, ramp
from gematlas.app.views.theme import Theme, font

_WRAPPED = Qt.AlignmentFlag.AlignLeft | Qt.TextFlag.TextWordWrap
_MIDDLE = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ROW = 19
_SWATCH = 12


class Block(ABC):
    """A strip as wide as the figure."""

    @abstractmethod
    def height(self, width: float) -> float: ...

    @abstractmethod
    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None: ...


@dataclass
class Text(Block):
    text: str
    font: QFont
    colour: str

    def __str__(self) -> str:
        return self.text

    def height(self, width: float) -> float:
        return QFontMetricsF(self.font).boundingRect(QRectF(0, 0, width, 0), _WRAPPED, self.text).height()

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(self.font)
        painter.setPen(QColor(self.colour))
        painter.drawText(area, _WRAPPED, self.text)


@dataclass
class Columns(Block):
    """Equations: the first across the whole width, the rest in as many columns as fit."""

    lines: Sequence[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def _cells(self, width: float) -> list[tuple[Text, QRectF]]:
        face, metrics = font(11, fixed=True), QFontMetricsF(font(11, fixed=True))
        first, *rest = self.lines
        head = Text(first, font(12, fixed=True, bold=True), "")
        cells = [(head, QRectF(0, 0, width, head.height(width)))]
        needed = max(map(metrics.horizontalAdvance, rest), default=0) + 20
        columns = max(int(width // needed), 1)
        rows = math.ceil(len(rest) / columns)
        for column in range(columns):
            text = Text("\n".join(rest[column * rows : (column + 1) * rows]), face, "")
            left = column * needed
            cells.append(
                (text, QRectF(left, cells[0][1].bottom() + 2, width - left, text.height(width - left)))
            )
        return cells

    def height(self, width: float) -> float:
        return max(area.bottom() for _, area in self._cells(width))

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        for text, place in self._cells(area.width()):
            replace(text, colour=theme.ink).paint(painter, place.translated(area.topLeft()), theme)


@dataclass
class Swatches(Block):
    """A legend of named colours, or of named runs of colours."""

    entries: Sequence[tuple[str, Sequence[QColor]]]

    def __str__(self) -> str:
        return ", ".join(name for name, _ in self.entries)

    def _places(self, width: float) -> list[QPointF]:
        metrics, places, x, y = QFontMetricsF(font()), [], 0.0, 0.0
        for name, colours in self.entries:
            needed = _run_width(colours) + 5 + metrics.horizontalAdvance(name)
            if x and x + needed > width:
                x, y = 0, y + _ROW
            places.append(QPointF(x, y))
            x += needed + 16
        return places

    def height(self, width: float) -> float:
        return self._places(width)[-1].y() + _ROW

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(font())
        for (name, colours), place in zip(self.entries, self._places(area.width()), strict=True):
            x, y = area.x() + place.x(), area.y() + place.y()
            step = _run_width(colours) / len(colours)
            for index, colour in enumerate(colours):
                painter.fillRect(QRectF(x + index * step, y + (_ROW - _SWATCH) / 2, step, _SWATCH), colour)
            painter.setPen(QPen(QColor(theme.rule), 0.6))
            painter.drawRect(QRectF(x, y + (_ROW - _SWATCH) / 2, _run_width(colours), _SWATCH))
            painter.setPen(QColor(theme.ink))
            painter.drawText(QRectF(x + _run_width(colours) + 5, y, area.width(), _ROW), _MIDDLE, name)


def _run_width(colours: Sequence[QColor]) -> float:
    return max(_SWATCH, 6 * len(colours))


@dataclass
class ColourBar(Block):
    scale: Scale
    label: str
    unknown: str = ""
    """The name of the grey, where the picture can have any."""

    def __str__(self) -> str:
        return f"{self.label}: {self.scale.low:.4g} to {self.scale.high:.4g}"

    def height(self, width: float) -> float:
        return 32

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(font())
        painter.setPen(QColor(theme.ink))
        painter.drawText(QRectF(area.x(), area.y(), area.width(), _ROW), _MIDDLE, self.label)
        left = area.x() + QFontMetricsF(font()).horizontalAdvance(self.label) + 16
        bar = QRectF(left, area.y() + 3, max(80, min(360, area.right() - left - 140)), _SWATCH)
        gradient = QLinearGradient(bar.topLeft(), bar.topRight())
        for step in range(0, 256, 15):
            gradient.setColorAt(step / 255, qcolor(ramp()[step]))
        painter.fillRect(bar, gradient)
        if self.unknown:
            beside = QRectF(bar.right() + 22, area.y(), 200, _ROW)
            Swatches([(self.unknown, [QColor(theme.unknown)])]).paint(painter, beside, theme)
        painter.setFont(font(11))
        for value in self._ticks(bar.width()):
            x = bar.x() + bar.width() * (value - self.scale.low) / ((self.scale.high - self.scale.low) or 1)
            painter.drawLine(QPointF(x, bar.bottom()), QPointF(x, bar.bottom() + 3))
            under = QRectF(x - 40, bar.bottom() + 3, 80, 14)
            painter.drawText(under, Qt.AlignmentFlag.AlignCenter, f"{value:g}")

    def _ticks(self, width: float) -> list[float]:
        levels = pg.AxisItem("bottom").tickValues(self.scale.low, self.scale.high, width)
        inside = (
            [value for value in levels[0][1] if self.scale.low <= value <= self.scale.high] if levels else []
        )
        return inside if len(inside) > 1 else [self.scale.low, self.scale.high]
