"""The latency from every SM to every slice, in the order of the wiring."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import name_groups, runs
from gematlas.app.views.blocks import ColourBar
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Frames, Rule
from gematlas.app.views.raster import add_raster
from gematlas.app.views.reading import Slices, Sms, needed
from gematlas.app.views.selection import selected_place, selected_unit
from gematlas.atlas_data import Atlas

_ACCESSES = {
    "atomic": ("slice_latency", "Atomic", "An atomic is served at the line's home slice, however far."),
    "load": ("load_latency", "Warm load", "A warm load of a far line is served by its copy nearby."),
}


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    slices, sms = Slices.of(atlas), Sms.of(atlas)
    access = choices.pick("Access", {word: title for word, (_, title, _) in _ACCESSES.items()})
    name, title, remark = _ACCESSES[access]
    order = sms.order
    cycles = needed(atlas, "slices", name, "latency matrix")[order]
    figure.heading(f"{title.lower()} latency from each SM to each L2 slice")
    scale = Scale.over(cycles)
    pixels = scale.colours(cycles, figure.theme.unknown)

    def describe(row: int, column: int) -> str:
        value = f"{cycles[row, column]:.1f} cycles" if np.isfinite(cycles[row, column]) else "not measured"
        return f"{sms.describe(int(order[row]))} to {slices.describe(column)}: {value}"

    plot = figure.plot("L2 slices, by FBP", "SMs, by GPC")
    add_raster(figure, plot, cycles.shape, lambda rows, columns: pixels[rows, columns], describe)
    name_groups(plot.getAxis("left"), sms.gpc[order])
    name_groups(plot.getAxis("bottom"), slices.fbp)
    for side, groups, partitions in (
        ("right", sms.gpc[order], sms.partition[order]),
        ("top", slices.fbp, slices.partition),
    ):
        for labels, width in ((groups, 1), (partitions, 4)):
            for _, start, _ in runs(labels)[1:]:
                pen = QPen(QColor(figure.theme.paper), width)
                plot.addItem(Rule(start, QRectF(0, 0, *cycles.shape[::-1]), pen, upright=side == "top"))
        if len(np.unique(partitions)) > 1:
            name_groups(figure.axis(plot, side), partitions, "partition " if side == "top" else "P")
    figure.on_click(plot, lambda _, y: {"unit": f"sm{order[int(y)]}"} if 0 <= y < len(order) else None)
    _mark_selection(atlas, figure, choices, order.tolist(), cycles.shape[1])
    figure.legend(ColourBar(scale, "Cycles", "" if np.isfinite(cycles).all() else "not measured"))
    figure.note(f"{remark} Cycles are as timed, with the timing overhead.")


def _mark_selection(atlas: Atlas, figure: Figure, choices: Choices, order: list[int], slices: int) -> None:
    kind, index = selected_unit(choices, len(order), slices)
    place, framed = selected_place(atlas, choices), {}
    if kind == "sm":
        framed[f"SM {index}"] = QRectF(0, order.index(index), slices, 1)
    elif kind:
        framed[f"slice {index}"] = QRectF(index, 0, 1, len(order))
    if place and place.l2["slice"] >= 0:
        framed[f"the slice of {place}"] = QRectF(place.l2["slice"], 0, 1, len(order))
    if framed:
        whole, theme = QRectF(0, 0, slices, len(order)), figure.theme
        figure.plots[0].addItem(Frames(list(framed.values()), whole, theme.ink, theme.paper, 9))
        figure.note(f"Outlined: {' and '.join(framed)}.", strong=True)
