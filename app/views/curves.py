"""Every curve, with its knees named."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt

from gematlas.app.formatting import format_quantity
from gematlas.app.views.axes import SizeAxis, count_axis
from gematlas.app.views.choices import Choices
from gematlas.app.views.curve_sources import FOOTPRINT, Curve, curves_of
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import missing
from gematlas.app.views.theme import font
from gematlas.atlas_data import Atlas, Finding
from gematlas.atlas_data.units import format_bytes

_HEADROOM = 1.25
_STACKED = 3
"""Up to this many curves stand one above the other."""
_LABEL_SHARE = 0.25
"""Of a plot's width, what a knee's name may need."""


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    curves = _chosen(atlas, choices)
    kinds = dict.fromkeys("latency" if curve.unit == "cycles" else "bandwidth" for curve in curves)
    by_footprint = all(curve.against == FOOTPRINT for curve in curves)
    figure.heading(f"{' and '.join(kinds)} against footprint" if by_footprint else "curves")
    rows = len(curves) if len(curves) <= _STACKED else math.ceil(len(curves) / 2)
    knees: dict[str, Finding] = {}
    for index, curve in enumerate(curves):
        column, row = divmod(index, rows)
        alongside = [
            other for other in curves if (other.probe, other.against) == (curve.probe, curve.against)
        ]
        x_label = curve.against if curve is alongside[-1] or row == rows - 1 else ""
        axis = SizeAxis() if curve.against == FOOTPRINT else count_axis("bottom")
        plot = figure.plot(x_label, curve.unit, row=row, column=column, title=curve.title, bottom=axis)
        home = _plot_curve(figure, plot, curve, np.concatenate([_positions(other) for other in alongside]))
        own = {key: item for key, item in atlas.findings.items() if key.startswith(f"knee.{curve.name}.")}
        _mark_knees(figure, plot, own, home)
        knees |= own
    if knees:
        doubts = [f"{key} is inconclusive: {item.reason}." for key, item in knees.items() if item.reason]
        figure.note(" ".join(["Dashed lines are knees, each named for the level that ends there.", *doubts]))


def _chosen(atlas: Atlas, choices: Choices) -> list[Curve]:
    curves = curves_of(atlas)
    if not curves:
        raise missing(atlas, "footprint", "curves")
    probes = {curve.probe: curve.probe for curve in curves}
    probe = choices.pick("Probe", probes | ({"all": "all"} if len(probes) > 1 else {}))
    curves = [curve for curve in curves if probe in (curve.probe, "all")]
    if len(curves) == 1:
        return curves
    only = choices.pick("Curve", {"every": "Every curve"} | {curve.name: curve.title for curve in curves})
    return [curve for curve in curves if only in (curve.name, "every")]


def _positions(curve: Curve) -> NDArray[np.float64]:
    return np.asarray(np.log2(curve.x) if curve.against == FOOTPRINT else curve.x, np.float64)


def _plot_curve(figure: Figure, plot: Any, curve: Curve, reach: NDArray[np.float64]) -> QRectF:
    x, y, colour = _positions(curve), curve.y.astype(float), figure.theme.accent
    finite = y[np.isfinite(y)]
    top = _HEADROOM * (float(finite.max(initial=0)) or 1)
    bottom = float(finite.min(initial=0)) - 0.03 * top
    plot.getAxis("left").setWidth(62)
    plot.getAxis("left").setStyle(maxTickLevel=1, maxTextLevel=1)
    plot.getAxis("left").setTickDensity(0.7)
    plot.showGrid(x=True, y=True, alpha=0.22)
    dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour}
    plot.plot(x, y, pen=pg.mkPen(colour, width=1.6), connect="finite", antialias=True, **dots)
    margin = 0.03 * (np.ptp(reach) or 1)
    home = QRectF(reach.min() - margin, bottom, np.ptp(reach) + 2 * margin, top - bottom)
    plot.setLimits(minXRange=margin, minYRange=top / 1000)
    figure.frame(plot, home, home)

    def describe(at: float, _: float) -> str:
        nearest = int(np.abs(x - at).argmin())
        value = format_quantity(y[nearest], curve.unit) if np.isfinite(y[nearest]) else "not measured"
        if curve.against == FOOTPRINT:
            return f"{curve.title} at {format_bytes(curve.x[nearest])}: {value}"
        return f"{curve.against}: {x[nearest]:g}. {curve.title}: {value}"

    figure.read_out(plot, describe)
    return home


def _mark_knees(figure: Figure, plot: Any, knees: dict[str, Finding], home: QRectF) -> None:
    """Names stand left of their lines, over the level that they name, and step down where they crowd."""
    room, previous, step = _LABEL_SHARE * home.width(), -math.inf, 0
    pen = pg.mkPen(figure.theme.faint_ink, style=Qt.PenStyle.DashLine)
    for size, key in sorted((finding.value, key) for key, finding in knees.items() if finding.conclusive):
        x = math.log2(size)
        step = step + 1 if x - previous < room else 0
        leftwards = x - home.left() > room
        previous = x if leftwards else x + room
        line, anchor = pg.InfiniteLine(x, pen=pen), (int(leftwards), -0.7 * step)
        label = pg.InfLineLabel(line, "", position=1, anchors=[anchor, anchor], color=figure.theme.ink)
        label.setFont(font(12, bold=True))
        words = key.split(".", 2)[2].split("_")
        level = " ".join(word.upper() if len(word) <= 3 else word for word in words)
        label.setFormat(f"{level}: {format_bytes(size)}".replace("{", "{{").replace("}", "}}"))
        plot.addItem(line)
