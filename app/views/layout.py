"""Whether a tile of a tensor fits the caches and spreads over them, and the padding that helps."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QColor

from gematlas.app.views.blocks import ColourBar, Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale
from gematlas.app.views.figure import Figure
from gematlas.app.views.layout_plots import plot_load
from gematlas.app.views.reading import missing
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.analysis.layout.analysis import Analysis, Level, Readers, analyse
from gematlas.atlas_data.analysis.layout.load import Verdict
from gematlas.atlas_data.analysis.layout.padding import Checkpoint, Padding, find_padding
from gematlas.atlas_data.analysis.layout.placing import Allocation, Pages
from gematlas.atlas_data.analysis.layout.sentences import diagnosis, padding_advice
from gematlas.atlas_data.analysis.layout.tensor import LayoutError, Tensor, listed, parse_numbers
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import PAGE, format_bytes

_EXAMPLE_SHAPE, _EXAMPLE_TILE = "16, 1024, 64", "16, 64, 64"
_STARTS = {"aligned": ("On a 2 MiB page", PAGE), "anywhere": ("At any multiple of 256 B", 256)}
_PAGES = {Pages.CONTIGUOUS.value: "Contiguous", Pages.SCATTERED.value: "Scattered"}
_READERS = {Readers.ALL_SMS.value: "All SMs", Readers.HOME_PARTITION.value: "Each line's home partition"}
_PLOTS = {"automatic": "Automatic", "every": "Every level"} | {
    level.lower().replace(" ", "-"): level.value for level in Level
}
_MIN_SCALE = 4
_MIN_ROW_HEIGHT = 135


class Question(NamedTuple):
    tensor: Tensor
    allocation: Allocation
    readers: Readers


@dataclass(frozen=True)
class Answer:
    given: Analysis
    padding: Padding


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    draw_answer(figure, _cached_answer(atlas, read_question(choices)), read_plots(choices))


def read_question(choices: Choices) -> Question:
    shape = choices.text("Shape", "shape", _EXAMPLE_SHAPE, "such as 4096, 64")
    strides = choices.text("Strides", "strides", "", "in elements; dense if empty")
    element = choices.text("Element bytes", "element", "2", "such as 2")
    # The example's tile goes with the example's shape.
    tile = choices.text(
        "Tile", "tile", _EXAMPLE_TILE * (shape == _EXAMPLE_SHAPE), "in use at once; all if empty"
    )
    readers = Readers(choices.pick("Read by", _READERS))
    start = choices.pick("Tensor starts", {word: title for word, (title, _) in _STARTS.items()})
    allocation = Allocation(Pages(choices.pick("Physical pages", _PAGES)), _STARTS[start][1])
    if len(sizes := parse_numbers(element, "Element bytes")) != 1:
        raise LayoutError("Element bytes is one number, such as 2 for half precision.")
    numbers = parse_numbers(strides, "Strides"), parse_numbers(tile, "Tile")
    return Question(Tensor.of(parse_numbers(shape, "Shape"), sizes[0], *numbers), allocation, readers)


def read_plots(choices: Choices) -> str:
    return choices.pick("Plot", _PLOTS)


def _plotted_levels(figure: Figure, given: Analysis, plots: str) -> list[Level]:
    """Where there is no room for all levels, the automatic choice is the worst one."""
    if named := [level for level in given.spreads if level == _PLOTS[plots]]:
        return named
    # In one column the padded plots stand below the others, and all of them would be taller than a page.
    has_room = not figure.narrow and figure.free_height >= _MIN_ROW_HEIGHT * len(given.spreads)
    if plots == "every" or has_room:
        return list(given.spreads)
    return [max(given.spreads, key=lambda level: list(Verdict).index(given.spreads[level].worst.verdict))]


def answer(atlas: Atlas, question: Question, checkpoint: Checkpoint = lambda: None) -> Answer:
    """Counts the tile's load and searches for a padding. Any thread may call it."""
    given = analyse(atlas, *question)
    if not given.spreads:
        raise missing(atlas, "slice_hash", "slice hash")
    return Answer(given, find_padding(atlas, given, checkpoint))


_cached_answer = lru_cache(maxsize=2)(answer)
"""A view is drawn again whenever its size or the theme changes."""


def draw_answer(figure: Figure, result: Answer, plots: str) -> None:
    given, padded, tensor = result.given, result.padding.after, result.given.tensor
    part = "all" if tensor.tile == tensor.shape else f"a {_times(tensor.tile)} tile"
    figure.heading(f"{part} of a {_times(tensor.shape)} tensor of {tensor.element_bytes} B elements")
    figure.lead(diagnosis(given))
    if advice := padding_advice(given, result.padding):
        figure.lead(advice)
    shown = {"As given. ": given, "Padded. ": padded} if padded else {"": given}
    figure.legend(_legend(figure))
    for row, level in enumerate(_plotted_levels(figure, given, plots)):
        loads = {label: own.spreads[level].worst for label, own in shown.items() if level in own.spreads}
        top = max(max(load.busiest, load.ways or 0) for load in loads.values())
        if level is Level.L2_SETS:
            top, first = (
                max(_MIN_SCALE, *(load.busiest for load in loads.values())),
                given.spreads[level].worst,
            )
            counted = "Lines and copies" if first.replicas > 1 else "Lines"
            figure.legend(ColourBar(Scale(0, top), f"{counted} in an L2 set of {first.ways} ways, if any"))
        for column, (label, load) in enumerate(loads.items()):
            plot_load(figure, level, load, top, label, row, column)
    for level, reason in given.unknown.items():
        figure.note(f"{level} are not shown. {reason}")
    for note in _notes(given):
        figure.note(note)
    figure.table = lambda: _table(list(shown.values()))


def _times(extents: tuple[int, ...]) -> str:
    return " × ".join(map(str, extents))


def _legend(figure: Figure) -> Swatches:
    theme = figure.theme
    return Swatches(
        [
            ("Lines in a slice or set", [QColor(theme.accent)]),
            ("Overloaded", [QColor(theme.warning)]),
        ]
    )


def _notes(found: Analysis) -> list[str]:
    ranges = ", ".join(
        " to ".join(dict.fromkeys(f"{imbalance:.2f}" for imbalance in spread.imbalances)) + f"× in {level}"
        for level, spread in found.spreads.items()
    )
    return [
        "The imbalance (×) is the load of the busiest slice or set, divided by that of an even spread. "
        f"With the given strides it is {ranges}.{_by_chance(found)}",
        "It depends on where the tensor and the tile lie, so each plot shows the worst of "
        f"{found.placements} placements on {found.allocation.pages} pages, aligned to "
        f"{format_bytes(found.allocation.alignment)}.",
        "The solid line marks an even spread, and the dashed line marks the number of ways.",
        "The counts are predicted from the atlas's hashes, and not timed. L1 is counted as if one SM without "
        "shared memory read the whole tile. A slice counts the lines whose home it is.",
    ]


def _by_chance(found: Analysis) -> str:
    """Gives the imbalance of a random hash, if the slices are uneven."""
    spread = found.spreads.get(Level.L2_SLICES)
    if spread is None or (load := spread.worst).verdict is Verdict.EVEN:
        return ""
    size = round(load.group_size)
    grouped = f", since they move in groups of {size}" * (size > 1)
    return (
        f" A random hash would typically give these lines {load.random_imbalance:.2f}× in L2 slices{grouped}."
    )


def _table(layouts: list[Analysis]) -> Table:
    rows = [
        (listed(found.tensor.strides), str(level), place[0], place[1] if load.ways else None, int(count))
        for found in layouts
        for level, spread in found.spreads.items()
        for load in [spread.worst]
        for place, count in np.ndenumerate(load.counts)
    ]
    return Table("layout", ("strides", "level", "slice", "set", "lines"), rows)
