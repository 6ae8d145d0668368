"""The L2 slice of every line: as measured, or as the hash predicts it over the whole probed buffer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gematlas.app.support.formatting import format_trust
from gematlas.app.views.axes import address, address_axis
from gematlas.app.views.blocks import ColourBar, Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import (
    Colours,
    Scale,
    fbp_colours,
    ink_on,
    partition_colours,
    qcolor,
    slice_colours,
    with_unknown,
)
from gematlas.app.views.explanation import Listing
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import CellTexts, Frames
from gematlas.app.views.raster import MAX_SAMPLES, add_raster
from gematlas.app.views.reading import Slices, needed, number, stated
from gematlas.app.views.selection import Place, select_address, selected_place, selected_unit
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.util.units import KIB, LINE, MIB, PAGE, format_bytes

_SPANS = {"2m": (PAGE, 16 * KIB), "128k": (128 * KIB, 4 * KIB), "32m": (32 * MIB, 64 * KIB)}
"""The bytes in view at first, and in one row."""
_COLOURINGS = {"slice": "Slice", "fbp": "FBP", "partition": "Partition", "latency": "Latency"}
_MOST_OUTLINES = 500


@dataclass(frozen=True)
class _Source:
    size: int
    last_slice: int
    slices_at: Callable[[NDArray[np.int64]], NDArray[Any]]
    origin: str
    """How a line's slice is known."""


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    slices = Slices.of(atlas)
    form = atlas.l2.hash
    shown = {"hash": "Predicted by the hash"} if form else {}
    shown |= {"measured": "Measured lines"} | (
        {"differences": "Where they differ", "equations": "The hash in full"} if form else {}
    )
    show = choices.pick("Show", shown)
    if form and show == "equations":
        _all_equations(atlas, figure, form.equations())
        return
    # What `atlas.l2.locate` gives, without the cost of the sets.
    pages = atlas.l2.pages if show == "hash" else None
    source = _predicted(pages) if pages else _measured(atlas)
    if source.last_slice >= len(slices.fbp):
        raise ValueError(f"lines are in slice {source.last_slice}, but there are {len(slices.fbp)} slices")
    colouring = choices.pick("Colour by", _COLOURINGS)
    span, row_bytes = _extent(atlas, choices, source.size, whole=show == "differences")
    table, extra = _colour_table(atlas, figure, choices, slices, colouring)
    subject = {"fbp": "FBP", "latency": "latency to the slice"}.get(colouring, f"L2 {colouring}")
    figure.heading(f"{subject} of each {LINE} B line, {source.origin}")

    def describe(row: int, column: int) -> str:
        offset = row * row_bytes + column * LINE
        index = int(source.slices_at(np.array([offset]))[0])
        found = f"{slices.describe(index)}{extra(index)}, {source.origin}" if index >= 0 else "not measured"
        if atlas.l2.pages and show == "differences":
            found += f"; the hash predicts slice {number(int(atlas.l2.pages.slices([offset])[0]))}"
        return f"Offset {address(offset)}: {found}"

    def lettered(row: int, column: int) -> tuple[str, QColor]:
        index = int(source.slices_at(np.array([row * row_bytes + column * LINE]))[0])
        return number(index), ink_on(qcolor(table[index]))

    axes = {"bottom": address_axis("bottom", LINE), "left": address_axis("left", row_bytes)}
    plot = figure.plot("Offset within the row", "Offset in the probed buffer", **axes)
    plot.getAxis("left").setWidth(100)
    shape = (-(-source.size // row_bytes), row_bytes // LINE)
    add_raster(
        figure,
        plot,
        shape,
        lambda rows, columns: table[source.slices_at(rows * row_bytes + columns * LINE)],
        describe,
        -(-span // row_bytes),
    )
    grid = _Grid(figure, plot, row_bytes, QRectF(0, 0, shape[1], shape[0]))
    plot.addItem(CellTexts(lettered, grid.whole))
    figure.on_click(plot, lambda x, y: select_address(max(int(y) * row_bytes + int(x) * LINE, 0)))
    if atlas.l2.pages and show == "differences":
        _mark_differences(grid, source, atlas.l2.pages)
    if place := selected_place(atlas, choices):
        _mark_place(grid, place, source.size)
    notes = [
        f"Partition mask {mask}, over the bits within a page."
        for mask in stated(atlas, "", "l2.partition_mask")
    ]
    if form and show == "hash":
        figure.panel(Listing("Equations", form.equations()))
        notes = [_hash_note(atlas)]
    elif not form:
        notes.append("Run the `slice_hash` probe to see the whole buffer and the hash's equations.")
    if max(shape[1], span // row_bytes) > MAX_SAMPLES:
        notes.append("At this span a pixel shows one sampled line: zoom in to see them all.")
    figure.note(" ".join(notes))


def _extent(atlas: Atlas, choices: Choices, size: int, *, whole: bool) -> tuple[int, int]:
    """The bytes in view at first, and in one row."""
    spans = {word: span for word, span in _SPANS.items() if span[0] < size or word == "2m"}
    if size > PAGE:
        spans["whole"] = (size, PAGE if size > 64 * MIB else 64 * KIB)
    titles = {word: "All " * (word == "whole") + format_bytes(span) for word, (span, _) in spans.items()}
    span, usual = spans[choices.pick("Span", titles, "whole" if whole else "")]
    widths = {f"row{width // KIB}k": width for width in (KIB << shift for shift in range(12))}
    if (form := atlas.l2.hash) and form.period > 1 and form.period * form.window < size:
        widths["row-period"] = form.period * form.window
    titles = {
        word: format_bytes(width) + " (one period)" * (word == "row-period") for word, width in widths.items()
    }
    return span, widths.get(
        choices.pick("Row", {"row-auto": f"Auto ({format_bytes(usual)})"} | titles), usual
    )


@dataclass(frozen=True)
class _Grid:
    figure: Figure
    plot: Any
    row_bytes: int
    whole: QRectF

    def cell(self, offset: int) -> QRectF:
        row, within = divmod(offset, self.row_bytes)
        return QRectF(within // LINE, row, 1, 1)

    def outline(self, offsets: list[int], colour: str, least: float) -> None:
        self.plot.addItem(
            Frames([*map(self.cell, offsets)], self.whole, colour, self.figure.theme.paper, least)
        )


def _mark_differences(grid: _Grid, measured: _Source, pages: PageMap) -> None:
    offsets = np.arange(0, measured.size, LINE)
    seen, predicted = measured.slices_at(offsets), pages.slices(offsets)
    both = (seen >= 0) & (predicted >= 0)
    differing = offsets[both & (seen != predicted)]
    grid.outline(differing[:_MOST_OUTLINES].tolist(), grid.figure.theme.ink, 10)
    outlined = f"The first {_MOST_OUTLINES} are" if len(differing) > _MOST_OUTLINES else "They are"
    grid.figure.note(
        f"The hash and the measurement differ on {len(differing):,} of {both.sum():,} lines."
        + f" {outlined} outlined." * bool(len(differing))
        + " The hash was fitted to these lines, so this is not its held-out agreement.",
        strong=True,
    )


def _mark_place(grid: _Grid, place: Place, size: int) -> None:
    figure = grid.figure
    if place.address >= size:
        figure.note(f"{place}. It lies beyond this map.", strong=True)
        return
    conflicts = place.l2_conflicts.tolist()
    grid.outline(conflicts, figure.theme.warning, 9)
    grid.outline([place.line], figure.theme.ink, 16)
    centre = grid.cell(place.line).center()
    figure.reveal(grid.plot, centre.x(), centre.y())
    others = " It is outlined, as are in orange the lines near it that share its L2 set." if conflicts else ""
    figure.note(f"{place}.{others}", strong=True)


def _predicted(pages: PageMap) -> _Source:
    return _Source(pages.size, int(pages.hash.table.max()), pages.slices, "predicted by the hash")


def _measured(atlas: Atlas) -> _Source:
    # The hash's own labels come from the allocation that its predictions are for.
    probe = "slice_hash" if atlas.has_map("slice_hash", "line_slice") else "slices"
    labels = needed(atlas, probe, "line_slice", "slice map")
    padded = np.append(labels, -1)
    origin = "as timed on the twin" if atlas.card.simulated else "as measured"
    return _Source(
        len(labels) * LINE,
        int(labels.max()),
        lambda offsets: padded.take(offsets // LINE, mode="clip"),
        origin,
    )


def _colour_table(
    atlas: Atlas, figure: Figure, choices: Choices, slices: Slices, colouring: str
) -> tuple[Colours, Callable[[int], str]]:
    """The colour of each slice, and what the read-out adds for it. Also gives the figure its legend."""
    unknown = figure.theme.unknown
    if colouring == "latency":
        matrix = needed(atlas, "slices", "slice_latency", "latency matrix")
        kind, selected = selected_unit(choices, *matrix.shape)
        sm = choices.pick("From", {f"sm{n}": f"SM {n}" for n in range(len(matrix))}, f"{kind}{selected}")[2:]
        cycles = matrix[int(sm)]
        scale = Scale.over(cycles)
        figure.legend(ColourBar(scale, f"Atomic from SM {sm}, cycles with overhead", "not measured"))
        table = with_unknown(scale.colours(cycles, unknown), unknown)
        return table, lambda index: f", {cycles[index]:.1f} cycles from SM {sm}"
    groups, name = (slices.partition, "Partition") if colouring == "partition" else (slices.fbp, "FBP")
    colours = {
        "partition": partition_colours(slices.partition),
        "fbp": fbp_colours(slices.fbp_partition)[slices.fbp],
        "slice": slice_colours(slices.fbp, slices.fbp_partition),
    }[colouring]
    entries = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        if colouring == "slice":
            entries.append((f"{members[0]}–{members[-1]} (FBP {group})", [*map(qcolor, colours[members])]))
        else:
            entries.append((f"{name} {group}", [qcolor(colours[members[0]])]))
    figure.legend(Swatches([*entries, ("not measured", [QColor(unknown)])]))
    return with_unknown(colours, unknown), lambda index: ""


def _hash_note(atlas: Atlas) -> str:
    finding = atlas.findings.get("l2.slice_hash")
    trust = format_trust(finding) if finding else ""
    bits = "l2.slice_hash.address_bits"
    reach = f"; bits from {atlas.value(bits)} up are not known" if atlas.knows(bits) else ""
    return (
        f"a12 is bit 12 of the physical address{reach}. {f'Agreement: {trust}. ' if trust else ''}"
        "The equations hold for the card, up to a constant; where each page lies holds only for the "
        "probed allocation."
    )


def _all_equations(atlas: Atlas, figure: Figure, equations: list[str]) -> None:
    figure.heading("the L2 slice hash")
    figure.panel(Listing("Equations", equations))
    figure.note(_hash_note(atlas))
