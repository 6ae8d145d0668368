"""The text and legends above and below a figure's plots. Text is never read as markup."""

import math
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QLinearGradient, QPainter, QPen

from gematlas.app.views.colours import Scale, qcolor, ramp
from gematlas.app.views.theme import Theme, font

_WRAPPED = Qt.AlignmentFlag.AlignLeft | Qt.TextFlag.TextWordWrap
_MIDDLE = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ROW, _CODE_ROW = 17, 14
_SWATCH = 11
_MIN_BAR_WIDTH, _MAX_BAR_WIDTH, _BAR_INDENT = 130, 320, 16
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(?:[KMG]i)?B\b)")
_CONTINUATION = "    "
_MAX_CODE_COLUMN = 64
"""Longer lines are wrapped if that makes room for another column."""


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

    @property
    def _unbroken(self) -> str:
        """The text with each size kept on one line with its unit."""
        return _SPACE_BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", self.text)

    def height(self, width: float) -> float:
        return (
            QFontMetricsF(self.font).boundingRect(QRectF(0, 0, width, 0), _WRAPPED, self._unbroken).height()
        )

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(self.font)
        painter.setPen(QColor(self.colour))
        painter.drawText(area, _WRAPPED, self._unbroken)


@dataclass
class Code(Block):
    """Lines in a fixed-width font, in as many columns as fit. Lines that are too long are wrapped."""

    lines: Sequence[str]

    def _columns(self, width: float) -> tuple[list[list[str]], float]:
        """Returns the lines of each column, and the distance between columns."""
        letter = QFontMetricsF(_code_font()).horizontalAdvance("0")
        fitting = max(int(width / letter), 2 * len(_CONTINUATION))
        # Comments are prose, so they must not decide how wide a column is.
        longest = max((len(line) for line in self.lines if not line.startswith("#")), default=fitting)
        count = max(fitting // (min(longest, _MAX_CODE_COLUMN) + 3), 1)
        letters = fitting // count - 3 * (count > 1)
        lines = [
            part
            for line in self.lines
            for part in textwrap.wrap(
                line, letters, subsequent_indent="# " if line[:1] == "#" else _CONTINUATION
            )
        ]
        rows = max(math.ceil(len(lines) / count), 1)
        return [lines[start : start + rows] for start in range(0, len(lines), rows)], width / count

    def height(self, width: float) -> float:
        return max(map(len, self._columns(width)[0]), default=0) * _CODE_ROW

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(_code_font())
        painter.setPen(QColor(theme.ink))
        columns, pitch = self._columns(area.width())
        for column, lines in enumerate(columns):
            for row, line in enumerate(lines):
                place = QRectF(area.x() + column * pitch, area.y() + row * _CODE_ROW, pitch, _CODE_ROW)
                painter.drawText(place, _MIDDLE, line)


def _code_font() -> QFont:
    return font(11, fixed=True)


@dataclass
class Swatches(Block):
    """A legend of named colours, or of named runs of colours. An entry without any is only text."""

    entries: Sequence[tuple[str, Sequence[QColor]]]

    def __str__(self) -> str:
        return ", ".join(name for name, _ in self.entries)

    def _places(self, width: float) -> list[QPointF]:
        metrics, places, x, y = QFontMetricsF(_legend_font()), [], 0.0, 0.0
        for name, colours in self.entries:
            needed = _run_width(colours) + 5 + metrics.horizontalAdvance(name)
            if x and x + needed > width:
                x, y = 0, y + _ROW
            places.append(QPointF(x, y))
            x += needed + 12
        return places

    def height(self, width: float) -> float:
        return self._places(width)[-1].y() + _ROW

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(_legend_font())
        for (name, colours), place in zip(self.entries, self._places(area.width()), strict=True):
            x, y = area.x() + place.x(), area.y() + place.y()
            for index, colour in enumerate(colours):
                step = _run_width(colours) / len(colours)
                painter.fillRect(QRectF(x + index * step, y + (_ROW - _SWATCH) / 2, step, _SWATCH), colour)
            painter.setPen(QPen(QColor(theme.rule), 0.6))
            if colours:
                painter.drawRect(QRectF(x, y + (_ROW - _SWATCH) / 2, _run_width(colours), _SWATCH))
            painter.setPen(QColor(theme.ink))
            painter.drawText(QRectF(x + _run_width(colours) + 5, y, area.width(), _ROW), _MIDDLE, name)


def _legend_font() -> QFont:
    return font(11)


def _run_width(colours: Sequence[QColor]) -> float:
    return max(_SWATCH, 4 * len(colours)) if colours else 0


@dataclass
class ColourBar(Block):
    scale: Scale
    label: str
    unknown: str = ""
    """The name of the grey, if the figure can have any."""

    def __str__(self) -> str:
        return f"{self.label}: {self.scale.low:.4g} to {self.scale.high:.4g}"

    def _bar(self, width: float) -> QRectF:
        """Places the bar right of its label or, if that leaves too little room, below it."""
        metrics = QFontMetricsF(_legend_font())
        right = width - (metrics.horizontalAdvance(self.unknown) + 40 if self.unknown else _BAR_INDENT)
        left = metrics.horizontalAdvance(self.label) + _BAR_INDENT
        left, top = (left, 0) if right - left >= _MIN_BAR_WIDTH else (_BAR_INDENT, _ROW)
        return QRectF(left, top + 3, min(_MAX_BAR_WIDTH, right - left), _SWATCH)

    def height(self, width: float) -> float:
        return self._bar(width).bottom() + 17

    def paint(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        painter.setFont(_legend_font())
        painter.setPen(QColor(theme.ink))
        painter.drawText(QRectF(area.x(), area.y(), area.width(), _ROW), _MIDDLE, self.label)
        bar = self._bar(area.width()).translated(area.topLeft())
        gradient = QLinearGradient(bar.topLeft(), bar.topRight())
        for step in range(0, 256, 15):
            gradient.setColorAt(step / 255, qcolor(ramp()[step]))
        painter.fillRect(bar, gradient)
        if self.unknown:
            beside = QRectF(bar.right() + 20, bar.top() - 3, 200, _ROW)
            Swatches([(self.unknown, [QColor(theme.unknown)])]).paint(painter, beside, theme)
        for value in self._ticks(bar.width()):
            x = bar.x() + bar.width() * (value - self.scale.low) / ((self.scale.high - self.scale.low) or 1)
            painter.drawLine(QPointF(x, bar.bottom()), QPointF(x, bar.bottom() + 3))
            under = QRectF(x - 40, bar.bottom() + 3, 80, 14)
            painter.drawText(under, Qt.AlignmentFlag.AlignCenter, f"{value:.4g}")

    def _ticks(self, width: float) -> list[float]:
        levels = pg.AxisItem("bottom").tickValues(self.scale.low, self.scale.high, width)
        inside = (
            [value for value in levels[0][1] if self.scale.low <= value <= self.scale.high] if levels else []
        )
        return inside if len(inside) > 1 else sorted({self.scale.low, self.scale.high})
