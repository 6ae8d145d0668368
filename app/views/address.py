"""Where one address lives, level by level, and the lines that compete with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.axes import address
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import fbp_colours, ink_on, partition_colours, qcolor, slice_colours
from gematlas.app.views.diagram import LEFT, Diagram
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import Slices, missing, number
from gematlas.app.views.selection import NEIGHBOURHOOD, Place, select_address, selected_place
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.units import LINE, format_bytes

_WIDTH = 1000
_BOX = QRectF(0, 0, 150, 64)
_STRIDE = 200
_PER_ROW = 8
_MOST_L2_LINES, _MOST_L1_LINES = 48, 15
_ROW = 28


@dataclass
class _Sheet:
    diagram: Diagram
    top: float = 0

    def line(self, text: str, pixels: int = 13, *, bold: bool = False) -> None:
        self.diagram.text(QRectF(0, self.top, _WIDTH, _ROW), text, pixels, bold=bold, align=LEFT)
        self.top += _ROW

    def path(self, steps: list[tuple[str, str, QColor | None]]) -> None:
        theme = self.diagram.theme
        for index, (name, value, colour) in enumerate(steps):
            area = _BOX.translated(index * _STRIDE, self.top + 4)
            fill = QColor(theme.unknown) if value == "?" else colour or QColor(theme.panel)
            self.diagram.box(area, fill, theme.rule, 8)
            self.diagram.text(area.adjusted(4, 6, -4, -38), name, colour=ink_on(fill))
            self.diagram.text(area.adjusted(6, 22, -6, -4), value, 20, bold=True, colour=ink_on(fill))
            if index:
                tip = QPointF(area.left() - 4, area.center().y())
                self.diagram.wire(QPointF(area.left() - _STRIDE + _BOX.width() + 4, tip.y()), tip)
                self.diagram.wire(tip + QPointF(-8, -5), tip, tip + QPointF(-8, 5))
        self.top += _BOX.height() + 16

    def lines(self, addresses: NDArray[Any], origin: int) -> None:
        width = _WIDTH / _PER_ROW
        for index, line in enumerate(addresses.tolist()):
            row, column = divmod(index, _PER_ROW)
            area = QRectF(column * width, self.top + row * _ROW, width - 6, _ROW - 5)
            tip = (
                f"{address(line)}: {format_bytes(abs(line - origin))} {'above' if line > origin else 'below'}"
            )
            self.diagram.box(area, self.diagram.theme.panel, tip=tip, click=select_address(line))
            self.diagram.text(area, address(line), fixed=True, colour=self.diagram.theme.accent)
        self.top += -(-len(addresses) // _PER_ROW) * _ROW


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    if not (atlas.has_map("slices", "line_slice") or atlas.knows("l1.index_bits")):
        raise missing(atlas, "slices", "slice map")
    place = selected_place(atlas, choices) or Place(atlas, 0)
    figure.heading(f"where {address(place.address)} lives")
    sheet = _Sheet(Diagram(figure))
    _in_l2(sheet, place)
    sheet.top += _ROW
    _in_l1(sheet, place)
    sheet.diagram.present()
    if not choices.value("address"):
        figure.note("Type an address above the tabs, or click a line here or in another view.", strong=True)
    figure.note(
        "L2 is indexed by physical address, so its answer holds for offsets in the buffer that was probed. "
        "L1's holds for any virtual address. Set numbers tell sets apart, and need not be the hardware's own."
    )


def _in_l2(sheet: _Sheet, place: Place) -> None:
    atlas, found = place.atlas, place.l2
    sheet.line("In L2, as an offset in the probed buffer", 15, bold=True)
    colours: list[QColor | None] = [None] * 4
    if found["slice"] >= 0:
        slices = Slices.of(atlas)
        colours[:3] = [
            qcolor(partition_colours(found["partition"])),
            qcolor(fbp_colours(slices.fbp_partition)[found["fbp"]]),
            qcolor(slice_colours(slices.fbp, slices.fbp_partition)[found["slice"]]),
        ]
    steps = zip(("Partition", "FBP", "Slice", "Set"), map(number, found.values()), colours, strict=True)
    sheet.path([(f"{LINE} B line", address(place.line), None), *steps])
    if found["slice"] < 0:
        known = atlas.has_map("slices", "line_slice")
        sheet.line(
            f"Only lines of the first {format_bytes(atlas.l2.size)} can be located."
            if known
            else "Run the `slices` probe."
        )
    elif found["set"] < 0:
        sheet.line("Its set is not known. The `sets` and `set_index` probes find it.")
    else:
        lines = place.l2_conflicts
        nearest = np.sort(lines[np.argsort(np.abs(lines - place.line))[:_MOST_L2_LINES]])
        around = f"the {format_bytes(min(NEIGHBOURHOOD, atlas.l2.size))} around it"
        some = f" The nearest {len(nearest)}:" if len(nearest) < len(lines) else ""
        sheet.line(
            f"{len(lines)} other lines in {around} share this set's {atlas.value('l2.ways')} ways.{some}"
        )
        sheet.lines(nearest, place.line)


def _in_l1(sheet: _Sheet, place: Place) -> None:
    atlas, found = place.atlas, place.l1
    sheet.line("In L1, as a virtual address", 15, bold=True)
    sheet.path(
        [
            (f"{LINE} B line", address(place.line), None),
            *((name.capitalize(), number(part), None) for name, part in found.items()),
        ]
    )
    if not atlas.knows("l1.index_bits"):
        sheet.line(str(missing(atlas, "l1_index", "L1 index")))
    elif found["set"] < 0:
        sheet.line(f"The index is known only for addresses of up to {atlas.value('l1.index_bits')} bits.")
    else:
        ways = f"{atlas.value('l1.ways')} " if atlas.knows("l1.ways") else ""
        sheet.line(
            f"One line in every {format_bytes(atlas.l1.index.period)} shares this set's {ways}ways. Nearby:"
        )
        sheet.lines(place.l1_conflicts(_MOST_L1_LINES), place.line)
