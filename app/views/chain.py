"""A row of boxes that leads from an address to its place in a cache."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.colours import fbp_colours, ink_on, partition_colours, qcolor, slice_colours
from gematlas.app.views.diagram import Diagram, text_width
from gematlas.app.views.reading import Slices, number

_HEIGHT, _ARROW, _PADDING, _ROW_GAP = 40, 18, 12, 6
_MAX_SPARE = 60
"""How much wider than its text a box may grow."""


class Link(NamedTuple):
    name: str
    value: str
    colour: QColor | None = None


def l2_links(slices: Slices, index: int) -> list[Link]:
    """Returns the partition, FBP and slice of an L2 slice, in the colours that all views give them."""
    if index < 0:
        return [Link(name, number(index)) for name in ("Partition", "FBP", "Slice")]
    partition, fbp = int(slices.partition[index]), int(slices.fbp[index])
    return [
        Link("Partition", str(partition), qcolor(partition_colours(partition))),
        Link("FBP", str(fbp), qcolor(fbp_colours(slices.fbp_partition)[fbp])),
        Link("Slice", str(index), qcolor(slice_colours(slices.fbp, slices.fbp_partition)[index])),
    ]


def draw_chain(diagram: Diagram, links: Sequence[Link], top: float, width: float) -> float:
    """Draws the boxes in as many rows as they need, and returns the y below them."""
    for row in _rows(links, width):
        left, spare = 0.0, min((width - _row_width(row)) / len(row), _MAX_SPARE)
        for link in row:
            area = QRectF(left, top, _box_width(link) + spare, _HEIGHT)
            _draw_box(diagram, area, link)
            if left:
                tip = QPointF(left - 3, area.center().y())
                diagram.wire(tip - QPointF(_ARROW - 6, 0), tip, width=1.2)
                diagram.wire(tip + QPointF(-5, -4), tip, tip + QPointF(-5, 4), width=1.2)
            left = area.right() + _ARROW
        top += _HEIGHT + _ROW_GAP
    return top


def _rows(links: Sequence[Link], width: float) -> list[list[Link]]:
    """If one row is too short, the addresses get a row of their own, and the other boxes wrap."""
    if _row_width(links) <= width:
        return [list(links)]
    addresses = [link for link in links if link.value.startswith("0x")]
    rows: list[list[Link]] = [[]]
    for link in links[len(addresses) :]:
        if _row_width([*rows[-1], link]) > width:
            rows.append([])
        rows[-1].append(link)
    return [row for row in (addresses, *rows) if row]


def _box_width(link: Link) -> float:
    return max(text_width(link.name, 11), text_width(link.value, 15, bold=True)) + _PADDING


def _row_width(row: Sequence[Link]) -> float:
    return sum(map(_box_width, row)) + _ARROW * (len(row) - 1)


def _draw_box(diagram: Diagram, area: QRectF, link: Link) -> None:
    theme = diagram.theme
    fill = QColor(theme.unknown) if link.value == "?" else link.colour or QColor(theme.panel)
    diagram.box(area, fill, "" if link.colour else theme.rule, 6)
    diagram.text(area.adjusted(0, 3, 0, -22), link.name, 11, colour=ink_on(fill))
    diagram.text(area.adjusted(0, 17, 0, -3), link.value, 15, bold=True, colour=ink_on(fill))
