"""The latency from every SM to every slice, in the order of the wiring."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import name_groups, runs
from gematlas.app.views.blocks import ColourBar
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Frames, Rule
from gematlas.app.views.raster import add_raster
from gematlas.app.views.reading import Slices, Sms, required
from gematlas.app.views.selection import offer_units, selected_place
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema

_ACCESSES = {
    "atomic": (schema.SLICE_LATENCY, "Atomic", "An atomic is served at the line's home slice, however far."),
    "load": (schema.LOAD_LATENCY, "Warm load", "A warm load of a far line is served by its copy nearby."),
}


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    slices, sms = Slices.of(atlas), Sms.of(atlas)
    access = choices.pick("Access", {word: title for word, (_, title, _) in _ACCESSES.items()})
    key, title, remark = _ACCESSES[access]
    order = sms.order
    cycles = required(atlas, key, "latency matrix")[order]
    figure.heading(f"{title.lower()} latency from each SM to each L2 slice")
    figure.lead(_summary(title, cycles, sms.partition[order][:, None] == slices.partition))
    scale = Scale.over(cycles)
    pixels = scale.colours(cycles, figure.theme.unknown)

    def describe(row: int, column: int) -> str:
        value = f"{cycles[row, column]:.1f} cycles" if np.isfinite(cycles[row, column]) else "not measured"
        return f"{sms.describe(int(order[row]))} to {slices.describe(column)}: {value}"

    plot = figure.plot("L2 slices, by FBP", "SMs, by GPC", height=290)
    add_raster(figure, plot, cycles.shape, lambda rows, columns: pixels[rows, columns], describe)
    figure.reserve_left(plot, "0")
    name_groups(plot.getAxis("left"), sms.gpc[order])
    name_groups(plot.getAxis("bottom"), slices.fbp)
    for side, groups, partitions in (
        ("right", sms.gpc[order], sms.partition[order]),
        ("top", slices.fbp, slices.partition),
    ):
        for labels, width in ((groups, 0.8), (partitions, 3)):
            for _, start, _ in runs(labels)[1:]:
                pen = QPen(QColor(figure.theme.paper), width)
                plot.addItem(Rule(start, QRectF(0, 0, *cycles.shape[::-1]), pen, upright=side == "top"))
        if len(np.unique(partitions)) > 1:
            name_groups(figure.axis(plot, side), partitions, "partition " if side == "top" else "P")
    figure.on_click(plot, lambda _, y: {"unit": f"sm{order[int(y)]}"} if 0 <= y < len(order) else None)
    _mark_selection(atlas, figure, choices, order.tolist(), cycles.shape[1])
    figure.legend(
        ColourBar(scale, "Cycles with overhead", "" if np.isfinite(cycles).all() else "not measured")
    )
    figure.note(remark)
    figure.note(
        "Rows are SMs and columns are L2 slices. Thin lines separate GPCs and FBPs, and thick lines "
        "separate partitions."
    )
    figure.hint("Point at a cell to read its latency, and click it to select its SM.")


def _summary(access: str, cycles: NDArray[Any], is_near: NDArray[np.bool_]) -> str:
    def span(chosen: NDArray[np.bool_]) -> str:
        known = cycles[chosen & np.isfinite(cycles)]
        return f"{known.min():.0f} to {known.max():.0f} cycles" if known.size else ""

    near, far = span(is_near), span(~is_near)
    spans = f"{near} within an SM's own partition, and {far} to the other" if near and far else near or far
    return (
        f"With the timing overhead, {access.lower()}s take {spans}." if spans else "No latency was measured."
    )


def _mark_selection(atlas: Atlas, figure: Figure, choices: Choices, order: list[int], slices: int) -> None:
    unit = offer_units(choices, "Outline", "nothing", sm=len(order), slice=slices)
    place, framed = selected_place(atlas, choices), {}
    if unit.kind == "sm":
        framed[str(unit)] = QRectF(0, order.index(unit.number), slices, 1)
    elif unit.kind:
        framed[str(unit)] = QRectF(unit.number, 0, 1, len(order))
    if place and place.l2["slice"] >= 0:
        framed[f"slice {place.l2['slice']}, the slice of the selected address"] = QRectF(
            place.l2["slice"], 0, 1, len(order)
        )
    if framed:
        whole, theme = QRectF(0, 0, slices, len(order)), figure.theme
        figure.plots[0].addItem(Frames(list(framed.values()), whole, theme.ink, theme.paper, 9))
        figure.note(f"Outlined: {' and '.join(framed)}.", strong=True)
