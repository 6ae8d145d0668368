"""The plots of the layout view: the lines in each slice or set."""

from typing import Any

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import BinaryAxis, count_axis
from gematlas.app.views.colours import Scale, rgb
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Bars, Rule
from gematlas.app.views.raster import add_raster
from gematlas.atlas_data.analysis.layout.analysis import Level
from gematlas.atlas_data.analysis.layout.load import Load, Verdict

_HEADROOM = 1.12
_AXIS_WIDTH = 52
_AXES = {
    Level.L2_SLICES: ("L2 slice", "Lines"),
    Level.L2_SETS: ("Set", "L2 slice"),
    Level.L1_SETS: ("L1 set, slice after slice", "Lines"),
}


def plot_load(figure: Figure, level: Level, load: Load, top: int, label: str, row: int, column: int) -> None:
    """`top` is the top of the scale, which the plots of one level share."""
    title = f"{label}{level}: {load.imbalance:.2f}×, {load.verdict}"
    axes = {"bottom": count_axis("bottom"), "left": BinaryAxis("left", str, 20)}
    plot = figure.plot(*_AXES[level], row=row, column=column, title=title, **axes)
    plot.getAxis("left").setWidth(_AXIS_WIDTH)

    def describe(index: int) -> str:
        slice_, *set_ = np.unravel_index(index, load.counts.shape)
        place = f"{level[:2]} slice {slice_}" + (f", set {set_[0]}" if set_ else "")
        ways = f" for {load.ways} ways" if load.ways else ""
        return f"{place}: {load.counts.flat[index]} lines{ways}; an even spread gives at most {load.even}"

    if level is Level.L2_SETS:
        pixels = Scale(0, top).colours(load.counts, figure.theme.unknown)
        pixels[load.counts == 0] = rgb(figure.theme.paper)
        slices, sets = load.counts.shape
        add_raster(
            figure, plot, (slices, sets), lambda y, x: pixels[y, x], lambda y, x: describe(y * sets + x)
        )
    else:
        _plot_bars(figure, plot, load, top)
        figure.read_out(plot, lambda x, _: describe(int(x)) if 0 <= x < load.counts.size else "")


def _plot_bars(figure: Figure, plot: Any, load: Load, top: int) -> None:
    counts, theme = load.counts.ravel(), figure.theme
    home = QRectF(0, 0, len(counts), _HEADROOM * top)
    over = counts > (load.ways or load.even)
    over &= load.ways is not None or load.verdict is Verdict.COLLIDES
    plot.addItem(Bars(counts * ~over, home, theme.accent))
    plot.addItem(Bars(counts * over, home, theme.warning))
    for height, style in ((load.even, Qt.PenStyle.SolidLine), (load.ways, Qt.PenStyle.DashLine)):
        if height:
            plot.addItem(Rule(height, home, QPen(QColor(theme.ink), 1.2, style), upright=False))
    plot.setMouseEnabled(y=False)
    plot.setLimits(minXRange=min(4, len(counts)))
    figure.frame(plot, home, home)
