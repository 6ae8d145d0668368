"""Where one address lies in L2 and in L1, and the lines that compete with it for a set."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.axes import address
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.chain import Link, draw_chain, l2_links
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import HIGHLIGHT
from gematlas.app.views.diagram import LEFT, RIGHT, Diagram, present_fitted
from gematlas.app.views.explanation import DetailTable
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import Slices, missing, number
from gematlas.app.views.selection import NEIGHBOURHOOD, Place, Space, select_address, selected_place
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE, format_bytes

_MIN_WIDTH = 600
_MAX_L2_LINES, _MAX_L1_LINES = 256, 15
_LINES_IN_NOTES = 8
_ROW, _RULER, _SECTION_GAP = 20, 30, 22


@dataclass(frozen=True)
class _Level:
    """The address's place in one cache, and the other lines of its set within `span`."""

    cache: str
    heading: str
    links: list[Link]
    space: Space
    conflicts: NDArray[np.int64]
    span: range
    summary: str


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    if not (atlas.has_map(schema.LINE_SLICE) or atlas.knows(schema.L1_INDEX_BITS)):
        raise missing(atlas, schema.LINE_SLICE.probe, "slice map")
    place = selected_place(atlas, choices) or Place(atlas, 0)
    levels = [_in_l2(figure, place), _in_l1(figure, place)]
    figure.heading(f"the lines that share a set with {address(place.address)}")
    first, second = levels[::-1] if place.space is Space.VIRTUAL else levels
    figure.lead(f"{place}. {first.summary}")
    figure.note(second.summary)
    for level in (first, second):
        if len(level.conflicts):
            figure.panel(_table(level, place.line))
            if figure.canvas.exported:
                nearest = ", ".join(map(address, _nearest(level.conflicts, place.line, _LINES_IN_NOTES)))
                figure.note(f"The nearest lines of the same {level.cache} set are {nearest}.", strong=True)
    if any(len(level.conflicts) for level in levels):
        entries = {"this line": HIGHLIGHT, "another line of its set": figure.theme.accent}
        figure.legend(Swatches([(name, [QColor(colour)]) for name, colour in entries.items()]))
    figure.note(
        "L2 is indexed by the physical address, so an offset holds only for the buffer that was probed. "
        "L1 is indexed by the virtual address. The hardware may number its sets differently."
    )
    figure.hint("Type an address in the address bar, or click a line here or in another view.")
    present_fitted(figure, partial(_draw_levels, levels=levels, line=place.line), _MIN_WIDTH)


def _nearest(lines: NDArray[np.int64], origin: int, count: int) -> list[int]:
    return sorted(lines[np.argsort(np.abs(lines - origin))[:count]].tolist())


def _in_l2(figure: Figure, place: Place) -> _Level:
    atlas, found = place.atlas, place.l2
    links = [Link(place.space.label, address(place.address))]
    if place.space is Space.OFFSET and place.physical >= 0:
        links.append(Link(Space.PHYSICAL.label, address(place.physical)))
    if atlas.has_map(schema.SLICE_FBP):
        links += l2_links(Slices.of(atlas), found["slice"])
    links.append(Link("Set", number(found["set"])))
    start = place.address - place.address % NEIGHBOURHOOD
    conflicts, span = place.l2_conflicts, range(start, start + NEIGHBOURHOOD)
    if found["slice"] < 0:
        summary = place.why_not_in_l2
    elif found["set"] < 0:
        summary = "Its L2 set is not known."
        if atlas.l2.sets.index is None:
            figure.lacks(schema.L2_SET_INDEX.probe, "This atlas has no L2 set index.")
    else:
        if place.space is Space.OFFSET:
            span = range(start, min(span.stop, atlas.l2.size))
        ways = f"the {atlas.value(schema.L2_WAYS)} ways of " if atlas.knows(schema.L2_WAYS) else ""
        around = f"{len(conflicts)} other lines in the {format_bytes(len(span))} around it"
        summary = f"{around} compete for {ways}its L2 set."
    shown = np.array(_nearest(conflicts, place.line, _MAX_L2_LINES), np.int64)
    return _Level("L2", "In L2", links, place.space, shown, span, summary)


def _in_l1(figure: Figure, place: Place) -> _Level:
    atlas, found = place.atlas, place.l1
    links = [Link(Space.VIRTUAL.label, address(place.address))]
    links += [Link(name.capitalize(), number(part)) for name, part in found.items()]
    conflicts, span = place.l1_conflicts(_MAX_L1_LINES), range(0)
    if not atlas.knows(schema.L1_INDEX_BITS):
        summary = ""
        figure.lacks(
            schema.L1_INDEX_BITS.probe, missing(atlas, schema.L1_INDEX_BITS.probe, "L1 index").reason
        )
    elif found["set"] < 0:
        summary = f"The L1 index is known for addresses of up to {atlas.value(schema.L1_INDEX_BITS)} bits."
    else:
        size = atlas.l1.index.period << _MAX_L1_LINES.bit_length()
        span = range(place.line - place.line % size, place.line - place.line % size + size)
        ways = f"the {atlas.value(schema.L1_WAYS)} ways of " if atlas.knows(schema.L1_WAYS) else ""
        summary = f"One line in every {format_bytes(atlas.l1.index.period)} competes for {ways}its L1 set."
    heading = "In L1" if place.space is Space.VIRTUAL else "In L1, if the number is a virtual address"
    return _Level("L1", heading, links, Space.VIRTUAL, conflicts, span, summary)


def _distance(line: int, origin: int) -> str:
    return f"{format_bytes(abs(line - origin))} {'above' if line > origin else 'below'}"


def _table(level: _Level, origin: int) -> DetailTable:
    lines = level.conflicts.tolist()
    return DetailTable(
        f"Same {level.cache} set",
        (level.space.label, "Distance"),
        [(address(line), _distance(line, origin)) for line in lines],
        f"Each row is a {LINE} B line. Click one to select it.",
        [select_address(line, level.space) for line in lines],
    )


def _draw_levels(diagram: Diagram, width: float, *, levels: list[_Level], line: int) -> None:
    top = 0.0
    for level in levels:
        diagram.text(QRectF(0, top, width, _ROW), level.heading, 13, bold=True, align=LEFT)
        top = draw_chain(diagram, level.links, top + _ROW + 4, width)
        if len(level.conflicts):
            _draw_ruler(diagram, QRectF(0, top + 8, width, _RULER), level, line)
            top += 8 + _RULER + _ROW
        top += _SECTION_GAP


def _draw_ruler(diagram: Diagram, area: QRectF, level: _Level, origin: int) -> None:
    """Draws the range of addresses as a bar, with a tick for each line of the set."""
    theme, span = diagram.theme, level.span
    diagram.box(area, theme.panel, radius=0)
    diagram.wire(area.bottomLeft(), area.bottomRight(), colour=theme.rule, width=1)
    for line in [*level.conflicts.tolist(), origin]:
        x = area.left() + 2 + (area.width() - 4) * (line - span.start) / len(span)
        is_origin = line == origin
        ends = QPointF(x, area.top() + 6 * (not is_origin)), QPointF(x, area.bottom())
        diagram.wire(*ends, colour=HIGHLIGHT if is_origin else theme.accent, width=3 if is_origin else 1.5)
        tip = f"{level.space.label} {address(line)}" + f": {_distance(line, origin)}" * (not is_origin)
        diagram.add_spot(QRectF(x - 3, area.top(), 6, area.height()), tip, select_address(line, level.space))
    below = QRectF(area.left(), area.bottom(), area.width(), _ROW)
    diagram.text(below, address(span.start), 11, colour=theme.faint_ink, align=LEFT)
    diagram.text(below, format_bytes(len(span)), 11, colour=theme.faint_ink)
    diagram.text(below, address(span.stop), 11, colour=theme.faint_ink, align=RIGHT)
