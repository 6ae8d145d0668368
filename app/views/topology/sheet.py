"""The topology's diagram. Each partition is a band of GPCs, a crossbar, FBPs and DRAM."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.colours import (
    HIGHLIGHT,
    fbp_colours,
    ink_on,
    partition_colours,
    qcolor,
    slice_colours,
)
from gematlas.app.views.diagram import LEFT, RIGHT, Diagram, text_width
from gematlas.app.views.reading import Slices, number
from gematlas.app.views.selection import Unit
from gematlas.app.views.topology.tint import Tint
from gematlas.app.views.topology.wiring import CROSSING, LEVELS, Wiring
from gematlas.atlas_data.model import schema

_LINE = 14
_PADDING = 3
_MAX_CELL = 34
_MIN_NUMBERED_CELL = 21
"""The width of a cell that holds the number of an SM."""


@dataclass(frozen=True)
class _Sizes:
    """The parts of the diagram in pixels. A compact one has no numbers in its cells or on its links."""

    is_compact: bool
    name: float
    link: float
    bar: float
    lane: float
    """The distance between the lines that join mirror FBPs."""
    cell_height: float
    gap: float
    """Between two GPCs or FBPs."""

    def lanes(self, wiring: Wiring) -> float:
        return self.lane * (len(wiring.mirrors) + 2)

    def cell_width(self, wiring: Wiring, width: float) -> float:
        fixed = 2 * (self.name + _PADDING + self.link + self.bar) + self.lanes(wiring)
        return min((width - fixed) / (wiring.max_tpcs + wiring.max_slices), _MAX_CELL)


_FULL = _Sizes(False, name=50, link=80, bar=22, lane=6, cell_height=15, gap=6)
_COMPACT = _Sizes(True, name=42, link=9, bar=16, lane=4, cell_height=9, gap=4)


class Sheet:
    def __init__(
        self, diagram: Diagram, width: float, wiring: Wiring, tint: Tint | None, outlined: int
    ) -> None:
        self.diagram, self.theme, self.wiring = diagram, diagram.theme, wiring
        self.tint, self.outlined = tint, outlined
        self.sizes = sizes = _FULL if _FULL.cell_width(wiring, width) >= _MIN_NUMBERED_CELL else _COMPACT
        self.cell = sizes.cell_width(wiring, width)
        self.gpc_width = sizes.name + wiring.max_tpcs * self.cell + _PADDING
        self.fbp_width = sizes.name + wiring.max_slices * self.cell + _PADDING
        self.crossbar_x = self.gpc_width + sizes.link
        self.fbp_x = self.crossbar_x + sizes.bar + sizes.link
        self.dram_x = self.fbp_x + self.fbp_width + sizes.lanes(wiring)
        self.gpc_height = 2 * (sizes.cell_height + _PADDING)
        self.fbp_height = sizes.cell_height + 2 * _PADDING + 3
        self._fbp_centres: dict[int, float] = {}

    @staticmethod
    def draw(diagram: Diagram, width: float, *, wiring: Wiring, tint: Tint | None, outlined: int) -> None:
        """`outlined` is the slice of the selected address, or -1."""
        sheet, top = Sheet(diagram, width, wiring, tint, outlined), 0.0
        if not sheet.sizes.is_compact:
            sheet._level_figures(width)
        for partition in sorted({*wiring.sms.partition, *(wiring.slices.partition if wiring.slices else ())}):
            top += sheet._partition_link(top) if top else 0
            top += sheet._band(int(partition), top)
        if wiring.slices:
            sheet._mirror_lines(wiring.slices)

    def _level_figures(self, width: float) -> None:
        """Writes the latency and bandwidth of each level above the bands, spread over their width."""
        levels = [[title, *lines] for title, keys in LEVELS.items() if (lines := self.wiring.figures(keys))]
        widths = [max(text_width(line, 11, bold=line is lines[0]) for line in lines) + 1 for lines in levels]
        right = min(max(self.dram_x + self.sizes.bar, sum(widths) + 12 * len(levels)), width)
        gap = (right - sum(widths)) / max(len(levels) - 1, 1)
        left, top = 0.0, -max(map(len, levels), default=0) * _LINE - 10
        for lines, own in zip(levels, widths, strict=True):
            for row, line in enumerate(lines):
                area = QRectF(left, top + row * _LINE, own + min(gap - 6, 0), _LINE)
                self.diagram.text(area, line, 11, bold=row == 0, align=LEFT)
            left += own + gap

    def _band(self, partition: int, top: float) -> float:
        """Draws one partition, and returns its height."""
        slices, sizes = self.wiring.slices, self.sizes
        gpcs = [gpc for own, gpc in self.wiring.tpcs if own == partition]
        fbps = np.unique(slices.fbp[slices.partition == partition]).tolist() if slices else []
        name = f"Partition {number(partition)}" + " crossbar" * (not sizes.is_compact)
        height = max(
            len(gpcs) * (self.gpc_height + sizes.gap),
            len(fbps) * (self.fbp_height + sizes.gap),
            text_width(name, 11, bold=True) + 10,
        )
        for row, gpc in enumerate(gpcs):
            self._gpc(gpc, partition, top + (row + 0.5) * height / len(gpcs))
        colour = qcolor(partition_colours(partition)) if partition >= 0 else QColor(self.theme.unknown)
        self._bar(QRectF(self.crossbar_x, top, sizes.bar, height), colour, name)
        if slices and fbps:
            for row, fbp in enumerate(fbps):
                self._fbp(slices, fbp, partition, top + (row + 0.5) * height / len(fbps))
            self._bar(QRectF(self.dram_x, top, sizes.bar, height), QColor(self.theme.faint_ink), "DRAM")
        else:
            area = QRectF(self.fbp_x, top, self.dram_x + sizes.bar - self.fbp_x, height)
            self.diagram.box(area, self.theme.unknown)
            self.diagram.text(area, "L2 not measured")
        return height

    def _bar(self, area: QRectF, fill: QColor, name: str) -> None:
        self.diagram.box(area, fill, tip=name)
        self.diagram.text(area, name, 11, bold=True, colour=ink_on(fill), upright=True)

    def _group(self, area: QRectF, name: str, tip: str) -> None:
        self.diagram.box(area, self.theme.panel, self.theme.rule, 3, tip=f"{name}: {tip}")
        label = QRectF(area.x() + _PADDING + 1, area.y(), self.sizes.name - _PADDING - 1, area.height())
        is_compact = self.sizes.is_compact
        self.diagram.text(label, name, 10 if is_compact else 11, bold=not is_compact, align=LEFT)

    def _unit(self, area: QRectF, unit: Unit, fill: QColor, tip: str) -> None:
        """Draws an SM or a slice. A click selects it, and a second click clears that."""
        tint, rate = self.tint, self.wiring.read_rate(*unit)
        is_selected = tint is not None and tint.unit == unit
        tip += f": {rate}" * bool(rate)
        if tint:
            fill = QColor(HIGHLIGHT) if is_selected else tint.colour(unit, self.theme.unknown)
            tip += tint.remark(unit)
        text = "" if self.sizes.is_compact else str(unit.number)
        self.diagram.cell(area, fill, text, tip, {"unit": "" if is_selected else unit.word})

    def _vacancy(self, area: QRectF, tip: str) -> None:
        self.diagram.add_spot(area, tip)
        self.diagram.outline(area.adjusted(0.5, 0.5, -0.5, -0.5), self.theme.faint_ink, 0.8, dashed=True)

    def _place(self, group: QRectF, column: int) -> QRectF:
        left = group.left() + self.sizes.name + column * self.cell
        return QRectF(left, group.top() + _PADDING, self.cell - 1, group.height() - 2 * _PADDING)

    def _gpc(self, gpc: int, partition: int, y: float) -> None:
        wiring, tpcs = self.wiring, self.wiring.tpcs[partition, gpc]
        area = QRectF(0, y - self.gpc_height / 2, self.gpc_width, self.gpc_height)
        self._group(area, f"GPC {number(gpc)}", f"{sum(map(len, tpcs))} SMs")
        lightness = 0.78 if self.sizes.is_compact else 0.86
        fill = (
            qcolor(partition_colours(partition, lightness)) if partition >= 0 else QColor(self.theme.unknown)
        )
        for column in range(len(tpcs), wiring.max_tpcs if gpc >= 0 else 0):
            self._vacancy(self._place(area, column), f"GPC {gpc} has fewer SMs than the fullest")
        for column, sms in enumerate(tpcs):
            place = self._place(area, column)
            step = (place.height() + 1) / len(sms)
            for row, sm in enumerate(sms):
                cell = QRectF(place.left(), place.top() + row * step, place.width(), step - 1)
                self._unit(cell, Unit("sm", sm), fill, wiring.sms.describe(sm))
        members = (wiring.sms.gpc == gpc) & (wiring.sms.partition == partition)
        self._link(
            self.gpc_width, y, members, wiring.slices.partition == partition if wiring.slices else None
        )
        if not self.sizes.is_compact:
            self.diagram.text(
                QRectF(self.gpc_width, y + 1, self.sizes.link, _LINE), wiring.read_rate("gpc", gpc), 11
            )

    def _fbp(self, slices: Slices, fbp: int, partition: int, y: float) -> None:
        members = np.flatnonzero(slices.fbp == fbp).tolist()
        self._fbp_centres[fbp] = y
        area = QRectF(self.fbp_x, y - self.fbp_height / 2, self.fbp_width, self.fbp_height)
        mirror = "".join(
            f", mirrored by FBP {sum(pair) - fbp}" for pair in self.wiring.mirrors if fbp in pair
        )
        self._group(area, f"FBP {fbp}", f"{len(members)} slices{mirror}")
        colours = slice_colours(slices.fbp, slices.fbp_partition)
        for column, index in enumerate(members):
            self._unit(
                self._place(area, column),
                Unit("slice", index),
                qcolor(colours[index]),
                slices.describe(index),
            )
        for column in range(len(members), self.wiring.max_slices):
            self._vacancy(self._place(area, column), f"FBP {fbp} has fewer slices than the fullest")
        if self.outlined in members:
            self.diagram.outline(
                self._place(area, members.index(self.outlined)).adjusted(-1, -2, 1, 2), self.theme.ink
            )
        self.diagram.wire(QPointF(area.right(), y - 3), QPointF(self.dram_x, y - 3), width=1.2)
        self._link(
            self.crossbar_x + self.sizes.bar, y, self.wiring.sms.partition == partition, slices.fbp == fbp
        )

    def _link(self, x: float, y: float, sms: NDArray[np.bool_], slices: NDArray[np.bool_] | None) -> None:
        self.diagram.wire(QPointF(x, y), QPointF(x + self.sizes.link, y), width=1.2)
        if self.wiring.detours is not None and slices is not None and not self.sizes.is_compact:
            paths = self.wiring.detours[np.ix_(sms, slices)]
            if np.isfinite(paths).any():
                mean = f"{np.nanmean(paths):+z.1f} cycles".replace("-", "−")
                self.diagram.text(QRectF(x + 1, y - _LINE - 1, self.sizes.link - 2, _LINE), mean, 11)

    def _partition_link(self, top: float) -> float:
        """Draws the link between two bands with the figures for crossing it, and returns its height."""
        x, right = self.crossbar_x + self.sizes.bar / 2, self.wiring.figures(CROSSING)
        pixels = 10 if self.sizes.is_compact else 11
        height = max(len(right), 1) * _LINE + (8 if self.sizes.is_compact else 14)
        self.diagram.wire(QPointF(x, top), QPointF(x, top + height), width=5)
        width = self.fbp_x + self.fbp_width - x - 4
        for row, line in enumerate(right):
            self.diagram.text(QRectF(x + 8, top + 4 + row * _LINE, width, _LINE), line, pixels, align=LEFT)
        for line in self.wiring.figures({"partition link": schema.LINK_PARTITION_BANDWIDTH}):
            self.diagram.text(QRectF(0, top, x - 8, height), line, pixels, align=RIGHT)
        return height

    def _mirror_lines(self, slices: Slices) -> None:
        edge, colours = self.fbp_x + self.fbp_width, fbp_colours(slices.fbp_partition, contrast=0)
        for lane, pair in enumerate(reversed(self.wiring.mirrors)):
            x = edge + (lane + 1.5) * self.sizes.lane
            upper, lower = (self._fbp_centres[fbp] + 4 for fbp in pair)
            corners = (QPointF(*at) for at in ((edge, upper), (x, upper), (x, lower), (edge, lower)))
            self.diagram.wire(*corners, colour=qcolor(colours[pair[0]]).name(), width=1.3, dashed=True)
