"""Every curve against footprint, with its knees named.

A probe gives curves by leaving a map whose name ends in `footprints`, and others along the same axis. The
knees of the map NAME are the findings `knee.NAME.LEVEL`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt

from gematlas.app.formatting import format_quantity
from gematlas.app.views.axes import SizeAxis
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import missing
from gematlas.app.views.theme import font
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.record import Array
from gematlas.atlas_data.units import format_bytes

_HEADROOM = 1.22
_STACKED = 3
"""Up to this many curves stand one above the other, sharing their sizes."""


@dataclass(frozen=True)
class _Curve:
    probe: str
    name: str
    footprints: NDArray[Any]
    values: Array


def _curves(atlas: Atlas) -> list[_Curve]:
    curves = []
    for probe in filter(atlas.is_current, atlas.records):
        maps = atlas.records[probe].maps
        sizes = {x.axes: x.data for name, x in maps.items() if name.endswith("footprints") and x.data.size}
        found = [
            _Curve(probe, name, sizes[values.axes], values)
            for name, values in maps.items()
            if values.axes in sizes and not name.endswith("footprints")
        ]
        curves += sorted(found, key=lambda curve: (curve.values.unit != "cycles", curve.values.unit))
    return curves


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    curves = _curves(atlas)
    if not curves:
        raise missing(atlas, "footprint", "curves")
    probes = {curve.probe: curve.probe for curve in curves}
    probe = choices.pick("Probe", probes | ({"all": "all"} if len(probes) > 1 else {}))
    curves = [curve for curve in curves if probe in (curve.probe, "all")]
    if len(curves) > 1:
        only = choices.pick(
            "Curve", {"every": "Every curve"} | {c.name: c.values.description for c in curves}
        )
        curves = [curve for curve in curves if only in (curve.name, "every")]
    kinds = dict.fromkeys("latency" if curve.values.unit == "cycles" else "bandwidth" for curve in curves)
    figure.heading(f"{' and '.join(kinds)} against footprint")
    rows = len(curves) if len(curves) <= _STACKED else math.ceil(len(curves) / 2)
    doubts = []
    for index, curve in enumerate(curves):
        last = index % rows == rows - 1 or index == len(curves) - 1
        plot = figure.plot(
            "Footprint" if last else "",
            curve.values.unit,
            row=index % rows,
            column=index // rows,
            title=curve.values.description,
            bottom=SizeAxis(),
        )
        _plot_curve(figure, plot, curve, [other for other in curves if other.probe == curve.probe])
        doubts += _mark_knees(atlas, figure, plot, curve)
    figure.note(" ".join(["Dashed lines are the knees, each named for the level that ends there.", *doubts]))


def _plot_curve(figure: Figure, plot: Any, curve: _Curve, alongside: list[_Curve]) -> None:
    x, y, colour = np.log2(curve.footprints), curve.values.data.astype(float), figure.theme.accent
    finite = y[np.isfinite(y)]
    top = _HEADROOM * (float(finite.max(initial=0)) or 1)
    bottom = float(finite.min(initial=0)) - 0.03 * top
    plot.getAxis("left").setWidth(62)
    plot.getAxis("left").setStyle(maxTickLevel=1, maxTextLevel=1)
    plot.getAxis("left").setTickDensity(0.7)
    plot.showGrid(x=True, y=True, alpha=0.22)
    dots = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": colour}
    plot.plot(x, y, pen=pg.mkPen(colour, width=1.6), connect="finite", antialias=True, **dots)
    reach = np.log2(np.concatenate([other.footprints for other in alongside]))
    home = QRectF(reach.min() - 0.4, bottom, np.ptp(reach) + 0.8, top - bottom)
    figure.frame(plot, home, home)

    def describe(at: float, _: float) -> str:
        nearest = int(np.abs(x - at).argmin())
        value = format_quantity(y[nearest], curve.values.unit) if np.isfinite(y[nearest]) else "not measured"
        return f"{curve.values.description} at {format_bytes(curve.footprints[nearest])}: {value}"

    figure.read_out(plot, describe)


def _mark_knees(atlas: Atlas, figure: Figure, plot: Any, curve: _Curve) -> list[str]:
    """Gives a sentence for each knee that could not be placed."""
    prefix = f"knee.{curve.name}."
    knees = {key: finding for key, finding in atlas.findings.items() if key.startswith(prefix)}
    placed = sorted((finding.value, key) for key, finding in knees.items() if finding.conclusive)
    for index, (size, key) in enumerate(placed):
        level = " ".join(word.upper() if len(word) <= 3 else word for word in key[len(prefix) :].split("_"))
        line = pg.InfiniteLine(
            math.log2(size), pen=pg.mkPen(figure.theme.faint_ink, style=Qt.PenStyle.DashLine)
        )
        # Neighbouring knees take opposite sides, so that their names do not collide.
        crowded = index + 1 < len(placed) and placed[index + 1][0] < 8 * size
        anchor = (1, 0) if crowded or (size > curve.footprints.max() / 3 and not index) else (0, 0)
        label = pg.InfLineLabel(line, "", position=1, anchors=[anchor, anchor], color=figure.theme.ink)
        label.setFont(font(12, bold=True))
        label.setFormat(f"{level}: {format_bytes(size)}".replace("{", "{{").replace("}", "}}"))
        plot.addItem(line)
    return [f"{key} is inconclusive: {item.reason}." for key, item in knees.items() if not item.conclusive]
