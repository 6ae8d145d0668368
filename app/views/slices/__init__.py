"""The slice map: the L2 slice of every line, as measured or as the hash predicts it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF

from gematlas.app.support.formatting import format_value
from gematlas.app.views.axes import address, address_axis, size_axis
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import HIGHLIGHT
from gematlas.app.views.equations import equation_listing, held_out_score
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import CellLabels, Frames
from gematlas.app.views.raster import MAX_SAMPLES, add_raster
from gematlas.app.views.reading import Slices, number
from gematlas.app.views.selection import Place, Space, select_address, selected_place, selected_space
from gematlas.app.views.slices.colouring import Colouring, choose_colouring, isolated_slices
from gematlas.app.views.slices.folded import draw_folded
from gematlas.app.views.slices.sources import Source, source_of
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import Equations
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import slice_equations
from gematlas.atlas_data.util.units import KIB, LINE, MIB, PAGE, format_bytes

_SPANS = {"2m": (PAGE, 16 * KIB), "128k": (128 * KIB, 4 * KIB), "32m": (32 * MIB, 64 * KIB)}
"""The bytes that are in view at first, and the bytes in one row."""
_MAX_OUTLINES = 500
_MAX_TERM_SAMPLES = 256
"""Fewer lines are sampled for a term of the hash, because its equations are slower than the slice table."""


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    Slices.of(atlas)
    equations, shown = slice_equations(atlas), _choose_lines(atlas, choices)
    if equations is None:
        figure.lacks(
            schema.L2_SLICE_HASH.probe, "This atlas has no slice hash, so it knows only these lines."
        )
    else:
        figure.panel(equation_listing(equations))
    if equations and shown == "equations":
        figure.heading("the L2 slice hash")
        figure.lead(f"These equations give the L2 slice of any {equations.address} in their range.")
    elif equations and atlas.l2.hash and shown == "folded":
        draw_folded(atlas, figure, choices, atlas.l2.hash, equations)
    else:
        _draw_map(atlas, figure, choices, shown, equations)
    figure.note(held_out_score(atlas, schema.L2_SLICE_HASH, "The hash", "lines"))


def _choose_lines(atlas: Atlas, choices: Choices) -> str:
    options = {"measured": "Measured lines"}
    if atlas.l2.hash:
        predicted = {"hash": "Predicted, by offset", "physical": "Predicted, by physical address"}
        if atlas.l2.sets.frames is None:
            del predicted["physical"]
        options = predicted | {"folded": "Folded by the period"} | options
        options |= {"differences": "Where the two differ", "equations": "Equations only"}
    return choices.pick("Show", options, "physical" if selected_space(choices) is Space.PHYSICAL else "")


def _draw_map(
    atlas: Atlas, figure: Figure, choices: Choices, shown: str, equations: Equations | None
) -> None:
    slices, source = Slices.of(atlas), source_of(atlas, shown)
    if source.last_slice >= len(slices.fbp):
        raise ValueError(f"lines are in slice {source.last_slice}, but there are {len(slices.fbp)} slices")
    place = selected_place(atlas, choices)
    marked = _marked_slice(source, place)
    colouring = choose_colouring(
        atlas, figure, choices, has_gaps=source.has_gaps, equations=source.equations, marked_slice=marked
    )
    span, row_bytes = _extent(atlas, choices, source.size, whole=shown == "differences")
    labels_at = source.slices_at
    if colouring.term and source.equations:
        term, needed = colouring.term.name, _up_to(source.equations, colouring.term.name)
        labels_at = lambda addresses: needed.evaluate(addresses)[term]  # noqa: E731
    subject = f"the lines of {colouring.isolated}" if colouring.isolated.kind else ""
    figure.heading(f"{subject or f'{colouring.subject} of each {LINE} B line'}, {source.origin}")
    figure.lead(_summary(slices, source, colouring, equations))

    def describe(row: int, column: int) -> str:
        at = np.array([row * row_bytes + column * LINE])
        index, found = int(source.slices_at(at)[0]), "not known"
        if index >= 0:
            found = f"{slices.describe(index)}{colouring.remark(int(labels_at(at)[0]))}, {source.origin}"
        if atlas.l2.pages and shown == "differences":
            found += f"; the hash predicts slice {number(int(atlas.l2.pages.slices(at)[0]))}"
        return f"{source.space.label} {address(int(at[0]))}: {found}"

    def labels(rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[Any]:
        return labels_at(rows * row_bytes + columns * LINE)

    def painted(rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[np.uint8]:
        return np.asarray(colouring.table.take(labels(rows, columns), axis=0))

    axes = {"bottom": size_axis("bottom", LINE), "left": address_axis("left", row_bytes)}
    y_label = "Physical address" if source.space is Space.PHYSICAL else "Offset in the buffer"
    plot = figure.plot("Offset within the row", y_label, height=250, **axes)
    is_fixed = figure.canvas.printed and place is None
    figure.reserve_left(plot, address(source.start + span if is_fixed else source.size))
    shape = (-(-source.size // row_bytes), row_bytes // LINE)
    first_rows, samples = -(-span // row_bytes), _MAX_TERM_SAMPLES if colouring.term else MAX_SAMPLES
    add_raster(figure, plot, shape, painted, describe, first_rows, source.start // row_bytes, samples)
    grid = _Grid(figure, plot, row_bytes, QRectF(0, 0, shape[1], shape[0]))
    plot.addItem(CellLabels(labels, colouring.table, grid.whole))
    figure.on_click(
        plot, lambda x, y: select_address(max(int(y) * row_bytes + int(x) * LINE, 0), source.space)
    )
    if atlas.l2.pages and shown == "differences":
        _mark_differences(grid, source, atlas.l2.pages)
    if place:
        _mark_place(grid, place, source)
    _explain(atlas, figure, source, samples if max(shape[1], first_rows) > samples else None)


def _marked_slice(source: Source, place: Place | None) -> int:
    """Returns the slice of the selected line or, if that is not on the map, of the first line."""
    selected = source.address_of(place) if place else -1
    found = source.slices_at(np.array([selected if selected >= 0 else source.start]))
    return max(int(found[0]), 0)


def _up_to(equations: Equations, name: str) -> Equations:
    """Returns the equations without the steps that `name` does not need, which would slow a drag."""
    needed = {name}
    for step in reversed(equations.steps):
        if step.name in needed:
            needed |= set(step.operation.operands)
    return replace(equations, steps=tuple(step for step in equations.steps if step.name in needed))


def _summary(slices: Slices, source: Source, colouring: Colouring, equations: Equations | None) -> str:
    """Returns the lead sentence, from the lines of the first page."""
    if colouring.term and equations:
        step = next(step for step in equations.steps if step.name == colouring.term.name)
        return f"The colour is one term of the hash: {step.text()}."
    labels = source.slices_at(source.start + np.arange(0, PAGE, LINE))
    known = np.flatnonzero(labels >= 0)
    if not len(known):
        return f"No line of the first {format_bytes(PAGE)} has a known slice."
    first = f"the first {format_bytes(PAGE)}"
    if colouring.isolated.kind:
        members = isolated_slices(slices, colouring.isolated)
        return (
            f"In {first}, {colouring.isolated} holds {members[labels[known]].mean():.2%} of the lines, where "
            f"an even spread would give it {members.mean():.2%}."
        )
    slice_block, partition_block = (
        _block_bytes(known, of[known]) for of in (labels, slices.partition[labels])
    )
    summary = (
        f"Each aligned {format_bytes(slice_block)} of {first} goes to one of {len(slices.fbp)} L2 slices"
    )
    if len(np.unique(slices.partition)) > 1:
        summary += f", and each aligned {format_bytes(partition_block)} stays in one partition"
    return f"{summary}."


def _block_bytes(lines: NDArray[np.intp], labels: NDArray[Any]) -> int:
    """Returns the largest aligned block, up to a page, within which the lines always have the same label."""
    changes = np.flatnonzero(np.diff(labels))
    highest_differing_bit = ((lines[at] ^ lines[at + 1]).item().bit_length() - 1 for at in changes)
    return min((LINE << bit for bit in highest_differing_bit), default=PAGE)


def _explain(atlas: Atlas, figure: Figure, source: Source, samples: int | None) -> None:
    """`samples` is the number of cells that are drawn along an axis, if that is fewer than are in view."""
    figure.note(f"Each cell is a {LINE} B line. Addresses run along a row, and then down.")
    if source.space is Space.OFFSET and atlas.l2.hash:
        figure.note(
            "Offsets count from the start of the buffer that was probed. Another buffer lies on other pages, "
            "and has another pattern."
        )
    if atlas.l2.hash is None and atlas.knows(schema.L2_PARTITION_MASK):
        mask = format_value(atlas.findings[schema.L2_PARTITION_MASK])
        figure.note(f"Within a page, the partition is the XOR of the address bits in the mask {mask}.")
    if samples:
        figure.note(
            f"Beyond {samples} cells in a row or a column, a pixel shows one sampled line, so a "
            "pattern at this scale can come from the sampling."
        )
    if atlas.l2.hash:
        figure.hint("To see how the hash is built, colour by one XOR, or fold by the period.")
    figure.hint(
        "Click a line to select it. The wheel zooms, a drag pans, and a double click resets the zoom."
    )


def _extent(atlas: Atlas, choices: Choices, size: int, *, whole: bool) -> tuple[int, int]:
    """Returns the bytes that are in view at first, and the bytes in one row."""
    spans = {word: span for word, span in _SPANS.items() if span[0] < size or word == "2m"}
    if size > PAGE:
        spans["whole"] = (size, PAGE if size > 64 * MIB else 64 * KIB)
    titles = {word: "All " * (word == "whole") + format_bytes(span) for word, (span, _) in spans.items()}
    span, usual = spans[choices.pick("Span", titles, "whole" if whole else "")]
    widths = {f"row{width // KIB}k": width for width in (KIB << shift for shift in range(12))}
    titles = {word: format_bytes(width) for word, width in widths.items()}
    if (form := atlas.l2.hash) and form.period > 1 and form.period * form.window < size:
        widths["row-period"], titles["row-period"] = form.period * form.window, "One period"
    return span, widths.get(choices.pick("Row", {"row-auto": "Automatic"} | titles), usual)


@dataclass(frozen=True)
class _Grid:
    figure: Figure
    plot: Any
    row_bytes: int
    whole: QRectF

    def cell(self, offset: int) -> QRectF:
        row, within = divmod(offset, self.row_bytes)
        return QRectF(within // LINE, row, 1, 1)

    def outline(self, offsets: list[int], colour: str, min_side: float) -> None:
        cells = [*map(self.cell, offsets)]
        self.plot.addItem(Frames(cells, self.whole, colour, self.figure.theme.paper, min_side))


def _mark_differences(grid: _Grid, measured: Source, pages: PageMap) -> None:
    offsets = np.arange(0, measured.size, LINE)
    seen, predicted = measured.slices_at(offsets), pages.slices(offsets)
    both = (seen >= 0) & (predicted >= 0)
    differing = offsets[both & (seen != predicted)]
    grid.outline(differing[:_MAX_OUTLINES].tolist(), grid.figure.theme.ink, 10)
    outlined = f"The first {_MAX_OUTLINES} are" if len(differing) > _MAX_OUTLINES else "They are"
    grid.figure.note(
        f"The hash and the measurement differ on {len(differing):,} of {both.sum():,} lines."
        + f" {outlined} outlined." * bool(len(differing))
        + " The hash was fitted to these lines, so this is not its held-out score.",
        strong=True,
    )


def _mark_place(grid: _Grid, place: Place, source: Source) -> None:
    figure, at = grid.figure, source.address_of(place)
    if at < 0:
        figure.note(f"{place}. It is not on this map.", strong=True)
        return
    conflicts = Place(place.atlas, at, source.space).l2_conflicts.tolist()
    grid.outline(conflicts, HIGHLIGHT, 9)
    grid.outline([at], figure.theme.ink, 16)
    centre = grid.cell(at).center()
    figure.reveal(grid.plot, centre.x(), centre.y())
    others = " Any line of its set that is in view is outlined in orange." * bool(conflicts)
    figure.note(f"{place}. It is outlined.{others}", strong=True)
