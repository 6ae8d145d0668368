"""The set of every line: a stretch of lines against their sets, above a map of all of them."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.axes import BinaryAxis, address, count_axis
from gematlas.app.views.blocks import ColourBar, Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale, rgb
from gematlas.app.views.explanation import Listing
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Dots, Frames
from gematlas.app.views.raster import MAX_SAMPLES, add_raster
from gematlas.app.views.reading import cache_title
from gematlas.app.views.selection import select_address, selected_place
from gematlas.app.views.set_sources import CACHES, Lines, is_mapped, lines_of
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.units import PAGE

_ROUNDS_IN_VIEW = 8
"""The upper plot opens on this many lines for each set."""
_NARROWEST_ROW = 32
_MOST_DOTS = 4096


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    first_mapped = next((cache for cache in CACHES if is_mapped(atlas, cache)), "")
    cache = choices.pick("Cache", {cache: cache_title(cache) for cache in CACHES}, first_mapped)
    place = selected_place(atlas, choices)
    lines = lines_of(atlas, cache, choices, place)
    figure.heading(f"the {lines.label} of each line of {lines.subject}, {lines.origin}")
    scale = Scale(0, lines.count - 1)
    _against_sets(figure, lines)
    columns = _map(figure, lines, scale)
    if lines.selectable:
        figure.on_click(figure.plots[0], lambda x, _: _select(lines, round(x)))
        figure.on_click(figure.plots[1], lambda x, y: _select(lines, int(y) * columns + int(x)))
    if place:
        _mark(figure, lines, columns, place.address)
    figure.legend(ColourBar(scale, lines.label.capitalize(), "not measured"))
    if len(lines.disputed):
        figure.legend(Swatches([("measured and predicted sets differ", [QColor(figure.theme.warning)])]))
    figure.note(
        " ".join([*lines.notes, "Timing shows which lines share a set, not the hardware's numbering."])
    )
    if lines.equations:
        figure.panel(Listing("Equations", lines.equations))


def _describe(lines: Lines, index: int) -> str:
    if not 0 <= index < len(lines.addresses):
        return ""
    label = lines.labels[index]
    found = f"{lines.label} {label} of {lines.subject}, {lines.origin}" if label >= 0 else "not measured"
    return f"{lines.address_name} {address(int(lines.addresses[index]))}: {found}"


def _line_axis(side: str, lines: Lines, step: int) -> BinaryAxis:
    """Lines stand evenly, and take their addresses as names: those of one slice are unevenly spaced."""

    def name(cell: int) -> str:
        return address(int(lines.addresses[cell * step])) if 0 <= cell * step < len(lines.addresses) else ""

    return BinaryAxis(side, name, 90 if side == "bottom" else 30)


def _against_sets(figure: Figure, lines: Lines) -> None:
    axes = {"bottom": _line_axis("bottom", lines, 1), "left": count_axis("left")}
    plot = figure.plot(f"{lines.address_name}, line by line", lines.label.capitalize(), **axes)
    plot.getAxis("left").setWidth(92)
    margin = max(0.5, 0.02 * lines.count)
    whole = QRectF(-0.5, -margin, len(lines.addresses), lines.count - 1 + 2 * margin)
    size = 3.5 if lines.count > _NARROWEST_ROW else 6
    known, theme = np.flatnonzero(lines.labels >= 0), figure.theme
    plot.addItem(Dots(known, lines.labels[known], whole, theme.accent, size))
    plot.addItem(Dots(lines.disputed, lines.labels[lines.disputed], whole, theme.warning, 2 * size))
    home = QRectF(whole)
    home.setWidth(min(_ROUNDS_IN_VIEW * max(lines.count, _NARROWEST_ROW), len(lines.addresses)))
    plot.setMouseEnabled(y=False)
    plot.setLimits(minXRange=4, maxXRange=max(_MOST_DOTS, home.width()))
    figure.frame(plot, home, whole)
    figure.read_out(plot, lambda x, _: _describe(lines, round(x)))


def _map(figure: Figure, lines: Lines, scale: Scale) -> int:
    """Gives the lines in a row."""
    columns = min(max(lines.count, _NARROWEST_ROW), MAX_SAMPLES)
    while 4 * columns**2 <= len(lines.labels) and 2 * columns <= MAX_SAMPLES:
        columns *= 2
    rows = -(-len(lines.labels) // columns)
    pixels = np.empty((rows * columns, 3), np.uint8)
    pixels[:] = rgb(figure.theme.paper)
    pixels[: len(lines.labels)] = scale.colours(
        np.where(lines.labels >= 0, lines.labels, np.nan), figure.theme.unknown
    )
    axes = {"bottom": count_axis("bottom"), "left": _line_axis("left", lines, columns)}
    plot = figure.plot("Line within the row", lines.address_name, row=1, **axes)
    plot.getAxis("left").setWidth(92)
    add_raster(
        figure,
        plot,
        (rows, columns),
        lambda row, column: pixels[row * columns + column],
        lambda row, column: _describe(lines, row * columns + column),
    )
    return columns


def _select(lines: Lines, index: int) -> dict[str, str] | None:
    return select_address(int(lines.addresses[index])) if 0 <= index < len(lines.addresses) else None


def _mark(figure: Figure, lines: Lines, columns: int, selected: int) -> None:
    index = int(np.searchsorted(lines.addresses, selected, "right")) - 1
    step = int(np.diff(lines.addresses).min(initial=PAGE))
    if (
        not lines.selectable
        or index < 0
        or selected - lines.addresses[index] >= step
        or lines.labels[index] < 0
    ):
        figure.note(f"{address(selected)} has no place in this map.", strong=True)
        return
    alike = lines.labels == lines.labels[index]
    if lines.slices is not None:
        alike &= lines.slices == lines.slices[index]
    others = np.flatnonzero(alike).tolist() if lines.label == "set" else []
    theme, label = figure.theme, int(lines.labels[index])
    cells: tuple[Callable[[int], QRectF], ...] = (
        lambda at: QRectF(at - 0.5, label - 0.5, 1, 1),
        lambda at: QRectF(at % columns, at // columns, 1, 1),
    )
    for plot, cell in zip(figure.plots, cells, strict=True):
        whole = plot.items[0].boundingRect()
        plot.addItem(Frames([*map(cell, others)], whole, theme.warning, theme.paper, 7))
        plot.addItem(Frames([cell(index)], whole, theme.ink, theme.paper, 15))
        figure.reveal(plot, cell(index).center().x(), cell(index).center().y())
    rest = f" The {len(others) - 1} other lines of that set are outlined too." if others else ""
    figure.note(f"{_describe(lines, index)}.{rest}", strong=True)
