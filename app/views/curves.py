"""Every curve, with its knees named."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from gematlas.app.support.formatting import format_quantity
from gematlas.app.views.axes import SizeAxis, count_axis
from gematlas.app.views.choices import Choices
from gematlas.app.views.curve_sources import FOOTPRINT, Curve, curves_of
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Dots, NamedRules, Rule, dashes
from gematlas.app.views.reading import missing
from gematlas.atlas_data import Atlas, Finding
from gematlas.atlas_data.util.units import format_bytes

_HEADROOM = 1.25
_STACKED = 3
"""Up to this many curves stand one above the other."""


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
        _mark_knees(figure, plot, own, home, falling=curve.unit != "cycles")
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
    margin = 0.03 * (np.ptp(reach) or 1)
    home = QRectF(reach.min() - margin, bottom, np.ptp(reach) + 2 * margin, top - bottom)
    plot.addItem(Dots(x, y, home, colour, 4.5, line=1.6))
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


def _mark_knees(figure: Figure, plot: Any, knees: dict[str, Finding], home: QRectF, *, falling: bool) -> None:
    placed = sorted((finding.value, key) for key, finding in knees.items() if finding.conclusive)
    named = {f"{_level(key)}: {format_bytes(size)}": math.log2(size) for size, key in placed}
    for at in named.values():
        plot.addItem(Rule(at, home, dashes(figure.theme.faint_ink)))
    # Left of a knee, a rising curve leaves the top free and a falling one the foot.
    plot.addItem(NamedRules(named, home, figure.theme.ink, at_foot=falling))


def _level(key: str) -> str:
    """`knee.latency.far_l2` reads `far L2`."""
    words = key.split(".", 2)[2].split("_")
    return " ".join(word if word in ("far", "near") or len(word) > 3 else word.upper() for word in words)
