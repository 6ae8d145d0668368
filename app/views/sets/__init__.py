"""The set map: the set of each line, and how evenly consecutive lines fill the sets."""

from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QRectF
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import BinaryAxis, address, count_axis
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import HIGHLIGHT, faded, qcolor, rgb
from gematlas.app.views.equations import equation_listing
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Dots, Frames, Lines, NamedRules, Rule, dashes
from gematlas.app.views.reading import cache_title
from gematlas.app.views.selection import Place, Space, select_address, selected_place
from gematlas.app.views.sets import sources
from gematlas.app.views.sets.filling import RANDOM_DRAWS, Counts, Filling, lines_that_fit
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.units import PAGE

_ROUNDS_IN_VIEW = 4
"""The plot of dots opens on this many lines for each set."""
_FEW_SETS = 32
_MAX_DOTS = 4096
_PLOTS = {"both": "Both", "map": "Each line", "filling": "Filling"}


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    first_mapped = next((cache for cache in sources.CACHES if sources.is_mapped(atlas, cache)), "")
    cache = choices.pick("Cache", {cache: cache_title(cache) for cache in sources.CACHES}, first_mapped)
    place = selected_place(atlas, choices)
    lines = sources.lines_of(atlas, cache, choices, place)
    figure.heading(f"how lines fill the {lines.label}s of {lines.subject}, {lines.origin}")
    if lines.origin == sources.ASSUMED:
        figure.mark(f"{sources.ASSUMED}.")
    filling, plots = Filling.of(lines.bins, lines.bin_count, lines.ways), choices.pick("Plot", _PLOTS)
    if len(filling.fullest):
        figure.lead(_conclusion(lines, filling))
    else:
        figure.lead(f"The {lines.label}s of these lines are not known.", warning=True)
        plots = "map"
    if plots != "filling":
        _plot_lines(figure, lines)
        figure.note(f"Each dot is a line in its {lines.label}, in address order.")
        figure.hint("Drag the dots to see further lines, and click one to select its line.")
        if place:
            _mark(figure, lines, place)
    if plots != "map":
        _plot_filling(figure, lines, filling)
        figure.note(
            f"The curves count the lines in the fullest and the emptiest {lines.label} as they are loaded in "
            f"address order. Random placement is computed, as the median of {RANDOM_DRAWS} draws."
        )
    if lines.equations:
        figure.panel(equation_listing(lines.equations))
    figure.note(" ".join(filter(None, lines.notes)))
    if lines.missing_probe:
        figure.lacks(lines.missing_probe, "This atlas has no index function yet.")
    figure.note("Timing shows which lines share a set. The hardware may number its sets differently.")


def _conclusion(lines: sources.Lines, filling: Filling) -> str:
    units = f"{lines.bin_count:,} {lines.label}s"
    fit = lines_that_fit(filling.fullest, lines.ways) if lines.ways else None
    if fit is None or lines.ways is None:
        held = " to ".join(dict.fromkeys(str(counts[-1]) for counts in (filling.emptiest, filling.fullest)))
        return (
            f"After {len(filling.fullest):,} consecutive lines, each of the {units} of {lines.subject} holds "
            f"{held}, where random placement would put {filling.random_fullest[-1]} in the fullest."
        )
    capacity = lines.bin_count * lines.ways
    by_chance = lines_that_fit(filling.random_fullest, lines.ways)
    chance = f", where random placement reaches {by_chance / capacity:.0%}" if by_chance else ""
    return (
        f"Consecutive lines fill {100 * fit // capacity}% of {lines.subject} ({units} of {lines.ways} ways) "
        f"before any set overflows{chance}."
    )


def _describe(lines: sources.Lines, index: int) -> str:
    if not 0 <= index < len(lines.addresses):
        return ""
    label, found = lines.labels[index], "not measured"
    if label >= 0:
        within = f"slice {lines.slices[index]} of " if lines.slices is not None else ""
        found = f"{lines.label} {label} of {within}{lines.subject}, {lines.origin}"
    return f"{lines.address_name} {address(int(lines.addresses[index]))}: {found}"


def _plot_lines(figure: Figure, lines: sources.Lines) -> None:
    def name(index: int) -> str:
        return address(int(lines.addresses[index])) if 0 <= index < len(lines.addresses) else ""

    def select(x: float, _: float) -> dict[str, str] | None:
        inside = 0 <= round(x) < len(lines.addresses)
        return select_address(int(lines.addresses[round(x)]), lines.space) if inside and lines.space else None

    # The lines of one slice are unevenly spaced, so they stand in order and are named by their addresses.
    axes = {"bottom": BinaryAxis("bottom", name, 30 + 7 * len(name(len(lines.addresses) - 1)))}
    axes["left"] = count_axis("left")
    plot = figure.plot(f"Lines in order, by {lines.address_name.lower()}", lines.label.capitalize(), **axes)
    figure.reserve_left(plot, "000")
    margin = max(0.5, 0.02 * lines.count)
    whole = QRectF(-0.5, -margin, len(lines.addresses), lines.count - 1 + 2 * margin)
    size = (3.5 if lines.count > _FEW_SETS else 6) * (0.6 if figure.narrow else 1)
    known = np.flatnonzero(lines.labels >= 0)
    plot.addItem(Dots(known, lines.labels[known], whole, figure.theme.accent, size))
    plot.addItem(Dots(lines.disputed, lines.labels[lines.disputed], whole, HIGHLIGHT, 2 * size))
    if len(lines.disputed):
        figure.legend(Swatches([("measured and predicted sets differ", [QColor(HIGHLIGHT)])]))
    home = QRectF(whole)
    home.setWidth(min(_ROUNDS_IN_VIEW * max(lines.count, _FEW_SETS // 2), len(lines.addresses)))
    plot.setMouseEnabled(y=False)
    plot.setLimits(minXRange=4, maxXRange=max(_MAX_DOTS, home.width()))
    figure.frame(plot, home, whole)
    figure.read_out(plot, lambda x, _: _describe(lines, round(x)))
    figure.on_click(plot, select)


def _plot_filling(figure: Figure, lines: sources.Lines, filling: Filling) -> None:
    theme, length = figure.theme, len(filling.fullest)
    axes = {"bottom": count_axis("bottom"), "left": BinaryAxis("left", str, 18)}
    plot = figure.plot("Consecutive lines loaded", f"Lines in a {lines.label}", row=len(figure.plots), **axes)
    figure.reserve_left(plot, "000")
    top = 1.1 * max(filling.fullest[-1], filling.random_fullest[-1], lines.ways or 0)
    home = QRectF(0, 0, length, top)
    curves = {
        "fullest, if placed at random": (filling.random_fullest, QColor(theme.faint_ink), 1.0),
        f"emptiest {lines.label}": (
            filling.emptiest,
            qcolor(faded(rgb(theme.accent), theme.paper, 0.55)),
            3.0,
        ),
        f"fullest {lines.label}": (filling.fullest, QColor(theme.accent), 1.8),
    }
    for counts, colour, width in curves.values():
        plot.addItem(Lines(_staircase(counts), home, QPen(colour, width)))
    entries = [(name, [colour]) for name, (_, colour, _) in reversed(curves.items())]
    if lines.ways:
        plot.addItem(Rule(lines.ways, home, dashes(theme.warning), upright=False))
        entries.append((f"{lines.ways} ways", [QColor(theme.warning)]))
        _mark_overflow(figure, plot, home, lines_that_fit(filling.fullest, lines.ways))
    figure.legend(Swatches(entries))
    figure.frame(plot, home, home)

    def describe(x: float, _: float) -> str:
        at = min(max(int(x), 0), length - 1)
        counts = ", ".join(f"{name} {values[at]}" for name, (values, _, _) in reversed(curves.items()))
        return f"After {at + 1:,} lines: {counts}"

    figure.read_out(plot, describe)


def _mark_overflow(figure: Figure, plot: Any, home: QRectF, fit: int | None) -> None:
    if fit is not None:
        plot.addItem(Rule(fit, home, dashes(figure.theme.faint_ink)))
        plot.addItem(NamedRules({f"{fit:,} lines fit": fit}, home, figure.theme.ink, at_foot=True))


def _staircase(counts: Counts) -> list[QLineF]:
    steps = np.flatnonzero(np.diff(counts, prepend=0)).tolist()
    segments, x, y = [], 0, 0
    for step in steps:
        segments += [QLineF(x, y, step, y), QLineF(step, y, step, counts[step])]
        x, y = step, int(counts[step])
    return [*segments, QLineF(x, y, len(counts), y)]


def _mark(figure: Figure, lines: sources.Lines, place: Place) -> None:
    selected = place.offset if lines.space is Space.OFFSET else place.address
    index = int(np.searchsorted(lines.addresses, selected, "right")) - 1
    line_bytes = int(np.diff(lines.addresses).min(initial=PAGE))
    is_line = lines.space is not None and index >= 0 and selected - lines.addresses[index] < line_bytes
    if not is_line or lines.labels[index] < 0:
        figure.note(f"{place.name} is not on this map.", strong=True)
        return
    others = np.flatnonzero(lines.bins == lines.bins[index]).tolist() if lines.label == "set" else []
    plot, theme, label = figure.plots[0], figure.theme, int(lines.labels[index])
    whole = plot.items[0].boundingRect()
    cells = [QRectF(at - 0.5, label - 0.5, 1, 1) for at in [*others, index]]
    plot.addItem(Frames(cells[:-1], whole, HIGHLIGHT, theme.paper, 7))
    plot.addItem(Frames(cells[-1:], whole, theme.ink, theme.paper, 15))
    figure.reveal(plot, index, label)
    rest = " The other lines of that set are outlined in orange." * (len(others) > 1)
    figure.note(f"{_describe(lines, index)}.{rest}", strong=True)
