"""Latency and bandwidth against footprint, and any other curve that an atlas holds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from gematlas.app.support.formatting import format_quantity, format_value
from gematlas.app.support.plain_words import in_words
from gematlas.app.views.axes import SizeAxis, count_axis
from gematlas.app.views.choices import Choices
from gematlas.app.views.curves.knees import Knee, knees_of
from gematlas.app.views.curves.sources import FOOTPRINT, Curve, curves_of
from gematlas.app.views.explanation import DetailTable
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Dots, NamedRules, Rule, dashes
from gematlas.app.views.reading import listed, missing
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import format_bytes

_HEADROOM, _HEADROOM_PER_KNEE = 1.12, 0.14
_MAX_STACKED = 3
"""More curves than this stand in two columns."""
_PRINT_HEIGHT, _KNEE_NAME_HEIGHT = 135, 14
_PROBE_TITLES = {
    schema.LATENCY_CURVE.probe: "Data caches and DRAM",
    schema.TLB_CURVE.probe: "TLBs",
    schema.ICACHE_CURVE.probe: "Instruction caches",
    schema.GCC_CURVE.probe: "Constants in the GCC",
    schema.L1_DATA_BYTES.probe: "L1 capacity",
}


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    curves = _choose_curves(atlas, choices)
    kinds = dict.fromkeys("latency" if curve.unit == "cycles" else "bandwidth" for curve in curves)
    by_footprint = all(curve.against == FOOTPRINT for curve in curves)
    figure.heading(f"{' and '.join(kinds)} against footprint" if by_footprint else "curves")
    rows = len(curves) if len(curves) <= _MAX_STACKED or figure.narrow else math.ceil(len(curves) / 2)
    all_knees: list[Knee] = []
    for index, curve in enumerate(curves):
        column, row = divmod(index, rows)
        alongside = [
            other for other in curves if (other.probe, other.against) == (curve.probe, curve.against)
        ]
        x_label = curve.against if curve is alongside[-1] or row == rows - 1 else ""
        axes = {"bottom": SizeAxis() if curve.against == FOOTPRINT else count_axis("bottom")}
        height = _PRINT_HEIGHT + 25 * bool(x_label) + 40 * (len(curves) == 1 or not figure.narrow)
        knees, is_falling = knees_of(atlas, curve), curve.unit != "cycles"
        height += _KNEE_NAME_HEIGHT * len(knees) * (not is_falling)
        place = {"row": row, "column": column, "height": height}
        plot = figure.plot(
            x_label, "Cycles" if curve.unit == "cycles" else curve.unit, title=curve.title, **place, **axes
        )
        x_range = np.concatenate([_positions(other) for other in alongside])
        # The names of a rising curve's knees stand above it, one below the other.
        headroom = _HEADROOM + _HEADROOM_PER_KNEE * len(knees) * (not is_falling)
        home = _plot_curve(figure, plot, curve, x_range, headroom)
        _mark_knees(figure, plot, knees, home, falling=is_falling)
        all_knees += knees
    figure.lead(_summary(curves[0], knees_of(atlas, curves[0])))
    _explain(atlas, figure, all_knees)
    figure.hint("Point at a curve to read its values. The wheel zooms, and a double click resets the zoom.")


def _choose_curves(atlas: Atlas, choices: Choices) -> list[Curve]:
    curves = curves_of(atlas)
    if not curves:
        raise missing(atlas, schema.LATENCY_CURVE.probe, "curves")
    probes = {curve.probe: _PROBE_TITLES.get(curve.probe, in_words(curve.probe)) for curve in curves}
    probe = choices.pick("Curves of", probes | ({"all": "Everything"} if len(probes) > 1 else {}))
    curves = [curve for curve in curves if probe in (curve.probe, "all")]
    if len(curves) == 1:
        return curves
    only = choices.pick("Curve", {"every": "Every curve"} | {curve.name: curve.title for curve in curves})
    return [curve for curve in curves if only in (curve.name, "every")]


def _summary(curve: Curve, knees: list[Knee]) -> str:
    known = np.flatnonzero(np.isfinite(curve.y.astype(float)))
    if not len(known):
        return f"{curve.title} was not measured."
    ends = (float(curve.y[at]) for at in known[[0, -1]])
    first, last = (format_quantity(round(y) if curve.unit == "cycles" else y, curve.unit) for y in ends)
    sizes = [format_bytes(knee.finding.value) for knee in knees if knee.finding.conclusive]
    steps = f", with {'steps' if len(sizes) > 1 else 'a step'} after {listed(sizes)}" if sizes else ""
    subject, _, condition = curve.title.partition(", ")
    return f"{subject}{f' ({condition})' * bool(condition)} goes from {first} to {last}{steps}."


def _explain(atlas: Atlas, figure: Figure, knees: list[Knee]) -> None:
    if any(knee.finding.conclusive for knee in knees):
        figure.note("A dashed line is a knee: the largest footprint that still behaves like its level.")
    if sum("L2 " in knee.name and "TLB" not in knee.name for knee in knees) > 1:
        figure.note(
            f"No knee is the size of L2, which the driver gives as {format_bytes(atlas.card.l2_bytes)}. "
            "Knees differ from it and from each other with the number of SMs that read, and with the room "
            "that copies of far lines take."
        )
    for name, finding in knees:
        if not finding.conclusive:
            figure.note(f"The knee “{name}” is inconclusive, because {finding.reason}.")
    if knees:
        rows = [
            (name, format_value(finding) if finding.conclusive else "inconclusive") for name, finding in knees
        ]
        tips = [finding.method or f"It is inconclusive: {finding.reason}." for _, finding in knees]
        caption = "A knee is where a behaviour ends, which is not always the size of a cache."
        figure.panel(DetailTable("Knees", ("Knee", "Footprint"), rows, caption, tips=tips))


def _positions(curve: Curve) -> NDArray[np.float64]:
    return np.asarray(np.log2(curve.x) if curve.against == FOOTPRINT else curve.x, np.float64)


def _plot_curve(
    figure: Figure, plot: Any, curve: Curve, reach: NDArray[np.float64], headroom: float
) -> QRectF:
    x, y, colour = _positions(curve), curve.y.astype(float), figure.theme.accent
    finite = y[np.isfinite(y)]
    top = headroom * (float(finite.max(initial=0)) or 1)
    bottom = float(finite.min(initial=0)) - 0.09 * top
    figure.reserve_left(plot, "0000")
    plot.getAxis("left").setStyle(maxTickLevel=1, maxTextLevel=1)
    plot.getAxis("left").setTickDensity(0.7)
    plot.showGrid(x=True, y=True, alpha=0.22)
    margin = 0.03 * (np.ptp(reach) or 1)
    home = QRectF(reach.min() - margin, bottom, np.ptp(reach) + 2 * margin, top - bottom)
    plot.addItem(Dots(x, y, home, colour, 2.6 if figure.narrow else 4.5, line=1.2 if figure.narrow else 1.6))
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


def _mark_knees(figure: Figure, plot: Any, knees: list[Knee], home: QRectF, *, falling: bool) -> None:
    sizes = {name: finding.value for name, finding in knees if finding.conclusive}
    named = {f"{name}: {format_bytes(size)}": math.log2(size) for name, size in sizes.items()}
    for at in named.values():
        plot.addItem(Rule(at, home, dashes(figure.theme.faint_ink)))
    # Left of a knee, a rising curve leaves the top free, and a falling one the bottom.
    plot.addItem(NamedRules(named, home, figure.theme.ink, at_foot=falling))
