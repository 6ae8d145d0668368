"""What a view draws on: plots with legends, and the explanation that goes with them."""

import html
import math
from collections.abc import Callable
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen, QResizeEvent

from gematlas.app.support.plain_words import plain_message
from gematlas.app.views.axes import Axis
from gematlas.app.views.blocks import Block, Code, Text
from gematlas.app.views.canvas import Canvas, inches_of
from gematlas.app.views.explanation import DetailTable, Explanation, Lead, Listing, Scroll, card_marks
from gematlas.app.views.margins import Margins, stack_height
from gematlas.app.views.names import ViewError
from gematlas.app.views.navigation import NavigableView
from gematlas.app.views.plot_title import PlotTitle
from gematlas.app.views.theme import Theme, font
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.model.card import Card

_MARGIN, _PRINT_MARGIN = 12, 2
_NARROW_WIDTH = 560
"""Below this width in pixels (4.9 in), two plots with their axes do not fit side by side."""
_PLOT_HEIGHT, _NARROW_PLOT_HEIGHT = 240, 170
_MIN_PLOT_HEIGHT = 90
_MIN_PLOT_SHARE = 0.5
"""The share of a fixed height that legends and notes leave to the plots."""
_LABEL_OVERHANG = 16
"""How far the last label of an axis may reach beyond its plot."""
_AXIS_TITLE_ROOM = 30
_ROW_SPACING = 8


class Figure(NavigableView):
    def __init__(self, card: Card, theme: Theme, canvas: Canvas) -> None:
        super().__init__(theme)
        self.card, self.canvas = card, canvas
        self.plots: list[Any] = []
        self.explanation = Explanation()
        self.table: Callable[[], Table] | None = None
        """The numbers behind the figure, if the view offers them as CSV."""
        self.scrolling: Scroll | None = None
        self._card_marks = card_marks(card)
        self._legends: list[Block] = []
        self._row_heights: dict[int, float] = {}
        self._fixed_height = 0.0
        self._margin = _PRINT_MARGIN if canvas.printed else _MARGIN
        self._margins = Margins(theme)
        self._grid = pg.GraphicsLayout()
        self._grid.setContentsMargins(0, 6, _LABEL_OVERHANG, 0)
        self._grid.layout.setHorizontalSpacing(18)
        self._grid.layout.setVerticalSpacing(_ROW_SPACING)
        self.addItem(self._margins)
        self.addItem(self._grid)

    @property
    def room(self) -> int:
        """The width in pixels that the plots get. A view thins its detail to fit it."""
        return self.canvas.width - 2 * self._margin

    @property
    def free_height(self) -> float:
        """The height in pixels that the title, legends and notes added so far leave to the plots."""
        if self.canvas.height is None:
            return math.inf
        above, below = self._blocks(has_plots=True)
        free = self.canvas.height - 2 * self._margin - stack_height(above + below, self.room)
        return max(free, _MIN_PLOT_SHARE * self.canvas.height)

    @property
    def narrow(self) -> bool:
        """Whether the figure is about one column wide. Its plots then stand one above the other."""
        return self.canvas.width < _NARROW_WIDTH

    def heading(self, subject: str) -> None:
        """Sets the title of a saved figure, which starts with the card's name."""
        self.explanation.subject = subject

    def lead(self, text: str, *, warning: bool = False) -> None:
        """Adds a sentence that says what the view shows about this card."""
        self.explanation.leads.append(Lead(plain_message(text), warning))

    def mark(self, text: str) -> None:
        """Adds a warning that the data were not measured. It is kept even without a title and notes."""
        self.explanation.marks.append(text)

    def legend(self, block: Block) -> None:
        self._legends.append(block)

    def note(self, text: str, *, strong: bool = False) -> None:
        """Adds a paragraph on how to read the figure. A strong one is shown first."""
        if text:
            (self.explanation.results if strong else self.explanation.notes).append(plain_message(text))

    def hint(self, text: str) -> None:
        """Adds advice on using the view in the window. It is never saved."""
        self.explanation.hints.append(text)

    def panel(self, panel: Listing | DetailTable) -> None:
        """Adds a listing or a table, which the window shows beside the figure."""
        self.explanation.panels.append(panel)

    def lacks(self, probe: str, text: str) -> None:
        """Notes that a part of the view is missing. The window offers to run the first such probe."""
        if not self.card.hypothetical:
            self.explanation.missing_probe = self.explanation.missing_probe or probe
        self.note(text)

    @property
    def title(self) -> str:
        return ": ".join(filter(None, (self.card.title, self.explanation.subject)))

    @property
    def marks(self) -> list[str]:
        return list(dict.fromkeys(self._card_marks + card_marks(self.card) + self.explanation.marks))

    @property
    def text(self) -> str:
        """The title, legends, notes and listings, for screen readers."""
        about = self.explanation
        parts = [self.title, *self.marks, *(lead.text for lead in about.leads), *map(str, self._legends)]
        listed = [line for listing in about.listings for line in listing.lines]
        return "\n".join(parts + about.results + about.notes + listed)

    def plot(
        self,
        x_label: str,
        y_label: str,
        *,
        row: int = 0,
        column: int = 0,
        rows: int = 1,
        title: str = "",
        height: float = 0,
        **axes: Any,
    ) -> Any:
        """Adds a plot that spans `rows`. `bottom` and `left` replace its axes.

        `height` is what the plot needs, in pixels, where the content decides the figure's height.
        """
        if self.narrow:
            row, column, rows = len(self.plots), 0, 1
        axes = {side: axes.get(side) or Axis(side) for side in ("left", "bottom", "right", "top")}
        # The menu is off because it offers pyqtgraph's SVG exporter, which crashes.
        plot = self._grid.addPlot(row, column, rows, axisItems=axes, enableMenu=False)
        plot.hideButtons()
        plot.showAxes(False)
        self.axis(plot, "bottom", x_label)
        self.axis(plot, "left", y_label)
        if title:
            PlotTitle(plot, title, self.theme)
        height = height or (_NARROW_PLOT_HEIGHT if self.narrow else _PLOT_HEIGHT)
        for spanned in range(row, row + rows):
            self._row_heights[spanned] = max(self._row_heights.get(spanned, 0), height / rows)
            self._grid.layout.setRowStretchFactor(spanned, round(self._row_heights[spanned]))
            self._grid.layout.setRowPreferredHeight(spanned, self._row_heights[spanned])
        self.plots.append(plot)
        return plot

    def sheet(self, width: float, height: float) -> Any:
        """Adds a plot without axes, for a diagram that needs this many pixels."""
        if self.canvas.printed and width > self.room + 1:
            needed = math.ceil(10 * inches_of(width + 2 * self._margin)) / 10
            raise ViewError(f"This view needs a width of {needed:g} in to keep its text legible.")
        plot = self.plot("", "", height=height)
        plot.showAxes(False)
        plot.layout.setContentsMargins(0, 0, 0, 0)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._fixed_height = height
        return plot

    def axis(self, plot: Any, side: str, label: str = "") -> Any:
        plot.showAxis(side)
        axis = plot.getAxis(side)
        # A pen of pyqtgraph's own is one device pixel wide, which vanishes in print.
        axis.setPen(QPen(QColor(self.theme.rule), 1))
        # Grid lines belong to the axes, and must lie under the data.
        axis.setZValue(plot.vb.zValue() - 1)
        axis.setTextPen(self.theme.ink)
        axis.setStyle(
            showValues=True, tickFont=font(11), tickLength=4, maxTickLevel=0, hideOverlappingLabels=False
        )
        axis.enableAutoSIPrefix(False)
        if label:
            axis.label.setFont(font())
            axis.setLabel(html.escape(label), **{"color": self.theme.ink, "font-size": "12px"})
        return axis

    def reserve_left(self, plot: Any, widest_label: str) -> None:
        """Fixes the width of the left axis, so that it does not change while the user zooms."""
        plot.getAxis("left").setWidth(
            QFontMetricsF(font(11)).horizontalAdvance(widest_label) + _AXIS_TITLE_ROOM
        )

    def _blocks(self, *, has_plots: bool = False) -> tuple[list[Block], list[Block]]:
        """Returns what is painted above and below the plots."""
        canvas, about, theme = self.canvas, self.explanation, self.theme
        if not canvas.exported:
            return [], self._legends
        above: list[Block] = []
        below = list(self._legends)
        size = 11 if canvas.printed else 12
        if canvas.title:
            above.append(Text(self.title, font(13 if canvas.printed else 16, bold=True), theme.ink))
        above += [Text(mark, font(size, bold=True), theme.warning) for mark in self.marks]
        if canvas.notes:
            above += [
                Text(text, font(size + 1), theme.warning if bad else theme.ink) for text, bad in about.leads
            ]
            below += [Text(text, font(size), theme.ink) for text in about.results]
            below += [Text(" ".join(about.notes), font(size), theme.faint_ink)] * bool(about.notes)
        if not (self.plots or has_plots):
            below = [*(Code(listing.lines) for listing in about.listings), *below]
        elif canvas.notes:
            below += [Code(listing.lines) for listing in about.listings if listing.saved]
        return above, below

    def needed_height(self) -> int:
        """Returns the canvas's height or, if it has none, the height of the content."""
        above, below = self._blocks()
        around = stack_height(above + below, self.room) + 2 * self._margin
        if self.canvas.height is None:
            return math.ceil(around + sum(self._row_heights.values()) + _ROW_SPACING * len(self._row_heights))
        least = around + (self._fixed_height or _MIN_PLOT_HEIGHT * len(self._row_heights))
        if self.canvas.printed and self.canvas.height < least:
            needed = math.ceil(10 * inches_of(least)) / 10
            raise ViewError(f"This view needs a height of {needed:g} in to keep its text legible.")
        return self.canvas.height

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event is not None:
            area = QRectF(self.rect()).adjusted(self._margin, self._margin, -self._margin, -self._margin)
            reserved = (
                1 if self.canvas.printed or not self.canvas.exported else _MIN_PLOT_SHARE * area.height()
            )
            self._grid.setGeometry(self._margins.place(area, *self._blocks(), reserved * bool(self.plots)))
            self.setAccessibleDescription(self.text)

    def paint_onto(self, painter: QPainter, target: QRectF) -> None:
        self.scene().prepareForPaint()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        painter.fillRect(target, self.theme.paper)
        self.scene().render(painter, target, QRectF(self.rect()), Qt.AspectRatioMode.IgnoreAspectRatio)
