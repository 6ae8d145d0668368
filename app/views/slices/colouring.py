"""The colours of the slice map: by slice, FBP, partition or latency, or by one term of the hash."""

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
from gematlas.app.views.reading import Slices, required
from gematlas.app.views.selection import Unit, offer_units, selected_unit
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import Division, Equations, Step, Xor
from gematlas.atlas_data.model import schema

_BY_PLACE = {"slice": "Slice", "fbp": "FBP", "partition": "Partition", "latency": "Latency"}
_MAX_SWATCHES = 8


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
    atlas: Atlas, figure: Figure, choices: Choices, equations: Equations | None
) -> Colouring:
    """Offers the colourings, with the terms of `equations` if there are any, and adds the legend."""
    terms = _terms(equations) if equations else {}
    titles = {word: f"XOR {s.name}" if word.startswith("xor") else "Remainder" for word, s in terms.items()}
    word = choices.pick("Colour by", _BY_PLACE | titles)
    if word in terms:
        return _by_term(figure, terms[word])
    return (
        _by_latency(atlas, figure, choices) if word == "latency" else _by_place(atlas, figure, choices, word)
    )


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


def _by_place(atlas: Atlas, figure: Figure, choices: Choices, word: str) -> Colouring:
    slices, theme = Slices.of(atlas), figure.theme
    colours = {
        "partition": partition_colours(slices.partition),
        "fbp": fbp_colours(slices.fbp_partition)[slices.fbp],
        "slice": slice_colours(slices.fbp, slices.fbp_partition),
    }[word]
    unit = offer_units(choices, "Isolate", "nothing", fbp=len(slices.fbp_partition), slice=len(slices.fbp))
    if unit.kind:
        members = isolated_slices(slices, unit)
        colours = np.where(members[:, None], colours, rgb(theme.paper))
        if unit.kind == "slice":
            colours[members] = rgb(theme.accent)
        entries = [(str(unit), [*map(qcolor, np.unique(colours[members], axis=0))])]
        entries.append(("elsewhere", [QColor(theme.paper)]))
    else:
        entries = _legend_entries(slices, colours, word)
    figure.legend(Swatches([*entries, ("not known", [QColor(theme.unknown)])]))
    subject = "the FBP" if word == "fbp" else f"the L2 {word}"
    return Colouring(subject, with_unknown(colours, theme.unknown), isolated=unit)


def isolated_slices(slices: Slices, unit: Unit) -> NDArray[np.bool_]:
    """Returns, for each slice, whether it is the unit or belongs to it."""
    return np.asarray((slices.fbp if unit.kind == "fbp" else np.arange(len(slices.fbp))) == unit.number)


def _legend_entries(slices: Slices, colours: NDArray[Any], word: str) -> list[tuple[str, list[QColor]]]:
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
