"""Whether a tensor's layout collides in the caches, and the padding that cures it."""

from functools import lru_cache

import numpy as np
from PySide6.QtGui import QColor

from gematlas.app.views.blocks import ColourBar, Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale
from gematlas.app.views.figure import Figure
from gematlas.app.views.layout_plots import plot_load
from gematlas.app.views.reading import missing
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.analysis.layout.analysis import Analysis, Level, Spread, analyse
from gematlas.atlas_data.analysis.layout.padding import Cure, find_cure
from gematlas.atlas_data.analysis.layout.placing import Allocation, Pages
from gematlas.atlas_data.analysis.layout.tensor import LayoutError, Tensor, listed, parse_numbers
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import LINE, PAGE, format_bytes

_EXAMPLE_SHAPE, _EXAMPLE_TILE = "16, 1024, 64", "16, 64, 64"
_STARTS = {"aligned": ("On a 2 MiB page", PAGE), "anywhere": ("At any multiple of 256 B", 256)}
_SHORTEST_SCALE = 4
_PAGES = {Pages.CONTIGUOUS.value: "Contiguous", Pages.SCATTERED.value: "Scattered"}


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    before, cure = _studied(atlas, *_asked(choices))
    if not before.spreads:
        raise missing(atlas, "slice_hash", "slice hash")
    tensor = before.tensor
    part = "all" if tensor.tile == tensor.shape else f"a {_times(tensor.tile)} tile"
    figure.heading(f"{part} of a {_times(tensor.shape)} tensor of {tensor.element_bytes} B elements")
    figure.lead(_diagnosis(before), warning=bool(before.colliding))
    if remedy := _remedy(before, cure):
        figure.lead(remedy)
    shown = {"As given. ": before, "Padded. ": cure.after} if cure.after else {"": before}
    figure.legend(_legend(figure))
    for row, level in enumerate(before.spreads):
        loads = {label: own.spreads[level].worst for label, own in shown.items() if level in own.spreads}
        most = max(max(load.busiest, load.ways or 0) for load in loads.values())
        if level is Level.L2_SETS:
            most = max(_SHORTEST_SCALE, *(load.busiest for load in loads.values()))
            figure.legend(
                ColourBar(Scale(0, most), f"Lines in an L2 set of {atlas.value('l2.ways')} ways, if any")
            )
        for column, (label, load) in enumerate(loads.items()):
            plot_load(figure, level, load, most, label, row, column)
    for level, reason in before.unknown.items():
        figure.note(f"{level} are not shown. {reason}")
    for note in _notes(before):
        figure.note(note)
    figure.table = lambda: _table(list(shown.values()))


def _asked(choices: Choices) -> tuple[Tensor, Allocation]:
    shape = choices.text("Shape", "shape", _EXAMPLE_SHAPE, "such as 4096, 64")
    strides = choices.text("Strides", "strides", "", "in elements; dense if empty")
    element = choices.text("Element bytes", "element", "2", "such as 2")
    # The example's tile goes with the example's shape.
    tile = choices.text(
        "Tile", "tile", _EXAMPLE_TILE * (shape == _EXAMPLE_SHAPE), "in use at once; all if empty"
    )
    start = choices.pick("Tensor starts", {word: title for word, (title, _) in _STARTS.items()})
    allocation = Allocation(Pages(choices.pick("Physical pages", _PAGES)), _STARTS[start][1])
    if len(sizes := parse_numbers(element, "Element bytes")) != 1:
        raise LayoutError("Element bytes is one number, such as 2 for half precision.")
    numbers = parse_numbers(strides, "Strides"), parse_numbers(tile, "Tile")
    return Tensor.of(parse_numbers(shape, "Shape"), sizes[0], *numbers), allocation


@lru_cache(maxsize=2)
def _studied(atlas: Atlas, tensor: Tensor, allocation: Allocation) -> tuple[Analysis, Cure]:
    """Kept, because a view is drawn again whenever the selection or the theme changes."""
    before = analyse(atlas, tensor, allocation)
    return before, find_cure(atlas, before)


def _times(extents: tuple[int, ...]) -> str:
    return " × ".join(map(str, extents))


def _diagnosis(found: Analysis) -> str:
    lines = next(iter(found.spreads.values())).worst.lines
    subject = f"Strides {listed(found.tensor.strides)} ({lines:,} lines, {format_bytes(lines * LINE)})"
    if not found.colliding:
        where = " or ".join(found.spreads) if found.unknown else "any cache"
        return f"{subject} do not collide in {where}.{_overflow(found)}"
    told = "; and ".join(_collision(level, found.spreads[level]) for level in found.colliding)
    return f"{subject} collide {told}.{_overflow(found)}"


def _collision(level: Level, spread: Spread) -> str:
    load, count = spread.worst, len(spread.loads)
    often = "all" if spread.collisions == count else f"{spread.collisions} of"
    return (
        f"in {level} at {often} {count} placements: the busiest gets {load.busiest:,} lines "
        f"where an even spread gives {load.even:,}"
    )


def _overflow(found: Analysis) -> str:
    told = ""
    for level, spread in found.spreads.items():
        if counts := [load.conflicts for load in spread.loads if load.conflicts]:
            seldom = f", at {len(counts)} of {len(spread.loads)} placements" * (
                len(counts) < len(spread.loads)
            )
            told += f" Up to {max(counts):,} lines overflow their {level[:2]} set{seldom}."
    return told


def _remedy(before: Analysis, cure: Cure) -> str:
    if (after := cure.after) is None:
        whole = before.tensor.tile == before.tensor.shape and not before.colliding
        return (
            cure.reason or "A part may still collide: give the tile that a kernel reads at one time." * whole
        )
    extra = after.tensor.span - before.tensor.span
    cost = f"{format_bytes(extra)}, or {100 * extra / before.tensor.span:.2g}%, more memory"
    fresh = f"{after.placements} fresh placements"
    if after.colliding:
        outcome = f"it helps, but {' and '.join(after.colliding)} still collide. {cure.reason}"
    else:
        outcome = f"no collision at {fresh}."
    overflow = _overflow(after) or (" The overflow is gone." if _overflow(before) else "")
    return f"Pad the strides to {listed(after.tensor.strides)} ({cost}): {outcome}{overflow}"


def _legend(figure: Figure) -> Swatches:
    theme = figure.theme
    return Swatches(
        [
            ("Lines in a slice or set", [QColor(theme.accent)]),
            ("Overloaded.  Solid line: an even spread.  Dashed line: the ways", [QColor(theme.warning)]),
        ]
    )


def _notes(found: Analysis) -> list[str]:
    def span(spread: Spread) -> str:
        return " to ".join(dict.fromkeys(f"{imbalance:.2f}" for imbalance in spread.imbalances)) + "×"

    ranges = ", ".join(f"{span(spread)} in {level}" for level, spread in found.spreads.items())
    return [
        "The imbalance (×) is the busiest slice or set against an even spread. It depends on where the "
        f"allocation and the tile lie: each plot is the worst of {found.placements} placements on "
        f"{found.allocation.pages} pages, aligned to {format_bytes(found.allocation.alignment)}. "
        f"As given it is {ranges}.",
        "Predicted from the atlas's hashes, not timed. L1 takes one SM to read the whole tile, and has less "
        "room for data than for tags. L2 counts home lines, without the copies that far reads leave.",
    ]


def _table(layouts: list[Analysis]) -> Table:
    rows = [
        (listed(found.tensor.strides), str(level), place[0], place[1] if load.ways else None, int(count))
        for found in layouts
        for level, spread in found.spreads.items()
        for load in [spread.worst]
        for place, count in np.ndenumerate(load.counts)
    ]
    return Table("layout", ("strides", "level", "slice", "set", "lines"), rows)
