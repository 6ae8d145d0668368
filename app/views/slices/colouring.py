"""The colours of the slice map: by partition, FBP, slice or latency, or by one term of the hash."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor

from gematlas.app.views.blocks import ColourBar, Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import (
    Colours,
    Scale,
    faded,
    fbp_colours,
    partition_colours,
    qcolor,
    rgb,
    slice_colours,
    with_unknown,
)
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import Slices, capitalised, required
from gematlas.app.views.selection import Unit, offer_units, selected_unit
from gematlas.app.views.theme import Theme
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import Division, Equations, Step, Xor
from gematlas.atlas_data.model import schema

Legend = list[tuple[str, list[QColor]]]

_BY_PLACE = {"slice": "Slice", "fbp": "FBP", "partition": "Partition", "latency": "Latency"}
_ONE_SLICE = {"one-slice": "Partition and one slice"}
_MAX_SWATCHES = 8
_BACKGROUND_FADING = 0.68


@dataclass(frozen=True)
class Colouring:
    subject: str
    """What the colour shows, for the title."""
    table: Colours
    """The colour of each label. The last is for lines that are unknown."""
    remark: Callable[[int], str] = lambda _: ""
    """What the read-out adds for a label."""
    term: Step | None = None
    """The step of the hash whose value is a line's label. Without one, the label is the slice."""
    isolated: Unit = Unit()  # noqa: RUF009


def choose_colouring(
    atlas: Atlas,
    figure: Figure,
    choices: Choices,
    *,
    has_gaps: bool,
    equations: Equations | None = None,
    marked_slice: int | None = None,
) -> Colouring:
    """Offers the colourings, with the terms of `equations` if there are any, and adds the legend.

    With a `marked_slice`, the first colouring shows that slice's lines on top of the partitions.
    """
    terms = _terms(equations) if equations else {}
    titles = {word: f"XOR {s.name}" if word.startswith("xor") else "Remainder" for word, s in terms.items()}
    word = choices.pick("Colour by", ({} if marked_slice is None else _ONE_SLICE) | _BY_PLACE | titles)
    if word in terms:
        return _by_term(figure, terms[word])
    if word == "latency":
        return _by_latency(atlas, figure, choices)
    if word in _ONE_SLICE and marked_slice is not None:
        colouring, entries = _over_partitions(Slices.of(atlas), figure.theme, choices, marked_slice)
    else:
        colouring, entries = _by_place(Slices.of(atlas), figure.theme, choices, word)
    if has_gaps:
        entries.append(("not known", [QColor(figure.theme.unknown)]))
    figure.legend(Swatches(entries))
    return colouring


def _terms(equations: Equations) -> dict[str, Step]:
    terms = {f"xor-{step.name}": step for step in equations.steps if isinstance(step.operation, Xor)}
    for step in equations.steps:
        if isinstance(step.operation, Division):
            terms["remainder"] = step
    return terms


def _by_term(figure: Figure, step: Step) -> Colouring:
    theme, name = figure.theme, step.name
    count = step.operation.divisor if isinstance(step.operation, Division) else 2
    scale = Scale(0, count - 1)
    colours = scale.colours(np.arange(count), theme.unknown)
    if isinstance(step.operation, Xor):
        colours = np.array([faded(rgb(theme.accent), theme.paper, 0.75), rgb(theme.accent)])
    if count <= _MAX_SWATCHES:
        figure.legend(Swatches([(f"{name} = {value}", [qcolor(colours[value])]) for value in range(count)]))
    else:
        figure.legend(ColourBar(scale, "Remainder"))
    subject = f"the XOR {name}" if isinstance(step.operation, Xor) else f"the remainder modulo {count}"
    return Colouring(subject, with_unknown(colours, theme.unknown), lambda value: f", {name} = {value}", step)


def _by_latency(atlas: Atlas, figure: Figure, choices: Choices) -> Colouring:
    unknown, matrix = figure.theme.unknown, required(atlas, schema.SLICE_LATENCY, "latency matrix")
    selected = selected_unit(choices, sm=len(matrix))
    sm = int(choices.pick("From", {f"sm{n}": f"SM {n}" for n in range(len(matrix))}, selected.word)[2:])
    cycles = matrix[sm]
    scale = Scale.over(cycles)
    figure.legend(ColourBar(scale, f"Atomic from SM {sm}, cycles with overhead", "not measured"))
    table = with_unknown(scale.colours(cycles, unknown), unknown)
    return Colouring("the latency to the slice", table, lambda at: f", {cycles[at]:.1f} cycles from SM {sm}")


def _choose_unit(slices: Slices, choices: Choices, default_title: str) -> Unit:
    return offer_units(
        choices, "Isolate", default_title, fbp=len(slices.fbp_partition), slice=len(slices.fbp)
    )


def _over_partitions(
    slices: Slices, theme: Theme, choices: Choices, marked_slice: int
) -> tuple[Colouring, Legend]:
    """Draws one slice or FBP in ink, over pale colours for the partitions."""
    isolated = _choose_unit(slices, choices, "the selected line's slice")
    unit = isolated if isolated.kind else Unit("slice", marked_slice)
    background = faded(partition_colours(slices.partition), theme.paper, _BACKGROUND_FADING)
    colours = np.where(isolated_slices(slices, unit)[:, None], rgb(theme.ink), background)
    entries = [
        (capitalised(str(unit)), [QColor(theme.ink)]),
        *_legend_entries(slices, background, "partition"),
    ]
    table = with_unknown(colours, theme.unknown)
    return Colouring(f"{unit}, and the partition", table, isolated=isolated), entries


def _by_place(slices: Slices, theme: Theme, choices: Choices, word: str) -> tuple[Colouring, Legend]:
    colours = {
        "partition": partition_colours(slices.partition),
        "fbp": fbp_colours(slices.fbp_partition)[slices.fbp],
        "slice": slice_colours(slices.fbp, slices.fbp_partition),
    }[word]
    unit = _choose_unit(slices, choices, "nothing")
    if unit.kind:
        members = isolated_slices(slices, unit)
        colours = np.where(members[:, None], colours, rgb(theme.paper))
        if unit.kind == "slice":
            colours[members] = rgb(theme.accent)
        entries = [(str(unit), [*map(qcolor, np.unique(colours[members], axis=0))])]
        entries.append(("elsewhere", [QColor(theme.paper)]))
    else:
        entries = _legend_entries(slices, colours, word)
    subject = "the FBP" if word == "fbp" else f"the L2 {word}"
    return Colouring(subject, with_unknown(colours, theme.unknown), isolated=unit), entries


def isolated_slices(slices: Slices, unit: Unit) -> NDArray[np.bool_]:
    """Returns, for each slice, whether it is the unit or belongs to it."""
    return np.asarray((slices.fbp if unit.kind == "fbp" else np.arange(len(slices.fbp))) == unit.number)


def _legend_entries(slices: Slices, colours: NDArray[Any], word: str) -> Legend:
    groups, name = (slices.partition, "Partition") if word == "partition" else (slices.fbp, "FBP")
    entries = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        if word == "slice":
            span = f"{members[0]}–{members[-1]}" if len(members) > 1 else members[0]
            entries.append((f"{span} (FBP {group})", [*map(qcolor, colours[members])]))
        else:
            entries.append((f"{name} {group}", [qcolor(colours[members[0]])]))
    return entries
