"""How the card is wired. Each partition is a band: GPCs, crossbar, FBPs with their slices, DRAM."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.formatting import format_quantity
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import ink_on, partition_colours, qcolor, slice_colours
from gematlas.app.views.diagram import LEFT, RIGHT, Diagram
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import Slices, Sms, stated
from gematlas.atlas_data import Atlas

_SM = QRectF(0, 0, 29, 17)
_SLICE = QRectF(0, 0, 24, 22)
_GPC_PITCH, _FBP_PITCH = 56, 39
_NAME_WIDTH = 54
_EDGE = 104
_BAR = 30
_BETWEEN_BANDS = 66
_LINE = 17
_HEAD_WIDTH = 160
_MIRROR_STEP = 7


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    sheet = _Sheet(atlas, Diagram(figure))
    counts = (("sms", "SMs"), ("tpcs", "TPCs"), ("gpcs", "GPCs"))
    counted = {f"topology.{key}": name for key, name in counts} | {
        "l2.fbps": "FBPs",
        "l2.slices": "L2 slices",
    }
    known = [f"{atlas.value(key)} {name}" for key, name in counted.items() if atlas.knows(key)]
    figure.heading(", ".join(known) or "topology")
    sheet.draw()
    notes = ["Numbers are SM ids and slices; stacked SMs share a TPC."]
    if sheet.slices is None:
        notes.append("Run the `slices` probe to see the L2.")
    elif sheet.hits is not None:
        notes.append(
            "An edge at a crossbar gives the whole round trip of a near L2 hit, averaged over the paths "
            f"through that edge, {'less' if sheet.corrected else 'including'} the timing overhead."
        )
    if sheet.mirrors:
        notes.append("Dashed lines join mirror FBPs: each holds the copies of the other's lines.")
    if absent := [f"`{probe}`" for probe in ("latency", "bandwidth") if not atlas.is_current(probe)]:
        notes.append(f"Run {' and '.join(absent)} for more figures on the edges.")
    if (sheet.sms.partition < 0).any():
        figure.legend(Swatches([("partition not measured", [QColor(figure.theme.unknown)])]))
    figure.note(" ".join(notes))


class _Sheet:
    def __init__(self, atlas: Atlas, diagram: Diagram) -> None:
        self.atlas, self.diagram, self.theme = atlas, diagram, diagram.theme
        self.sms = Sms.of(atlas)
        self.slices = Slices.of(atlas) if atlas.has_map("slices", "slice_fbp") else None
        self.hits = atlas.map("slices", "load_latency") if atlas.has_map("slices", "load_latency") else None
        near = atlas.findings.get("l2.latency.near")
        self.corrected = False
        if self.hits is not None and near is not None and near.conclusive and near.raw is not None:
            self.hits, self.corrected = self.hits - (near.raw - near.value), True
        mirror = atlas.map("slices", "fbp_mirror") if atlas.has_map("slices", "fbp_mirror") else np.empty(0)
        self.mirrors = sorted({(min(a, b), max(a, b)) for a, b in enumerate(map(int, mirror)) if b >= 0})
        self._fbp_heights: dict[int, float] = {}

        most_tpcs = max(len(set(self.sms.tpc[self.sms.gpc == gpc])) for gpc in set(self.sms.gpc))
        most_slices = int(np.bincount(self.slices.fbp).max()) if self.slices else 8
        self.gpc_width = _NAME_WIDTH + most_tpcs * (_SM.width() + 4) + 3
        self.fbp_width = _NAME_WIDTH + most_slices * (_SLICE.width() + 2) + 4
        self.crossbar_x = self.gpc_width + _EDGE
        self.fbp_x = self.crossbar_x + _BAR + _EDGE
        self.dram_x = self.fbp_x + self.fbp_width + 40 + _MIRROR_STEP * max(len(self.mirrors), 4)

    def draw(self) -> None:
        self._column_heads()
        top = 0.0
        partitions = sorted({*self.sms.partition, *(self.slices.partition if self.slices else ())})
        for partition in partitions:
            if top:
                self._partition_link(top)
                top += _BETWEEN_BANDS
            top += self._band(int(partition), top)
        self._mirror_lines()
        self.diagram.present()

    def _figures(self, *labelled: tuple[str, str]) -> list[str]:
        return [text for label, key in labelled for text in stated(self.atlas, label, key)]

    def _level(self, level: str, label: str, latency: str) -> list[str]:
        rates = ((way, f"{level}.bandwidth.{way}") for way in ("read", "write"))
        return self._figures((label, f"{level}.{latency}"), *rates)

    def _column_heads(self) -> None:
        """Above each column, what holds for all of its units."""
        remote = self._figures(("SM to SM", "link.sm_to_sm.latency"))
        links = [(f"per {unit}", f"link.{unit.lower()}.bandwidth") for unit in ("SM", "GPC", "slice")]
        right = self.dram_x + _BAR
        heads = [
            (0.0, "Shared memory", self._level("shared", "load", "latency") + remote),
            (max(self.gpc_width / 2, _HEAD_WIDTH), "L1", self._level("l1", "hit", "latency")),
            (max(self.gpc_width + 30, 2 * _HEAD_WIDTH), "Crossbar links", self._figures(*links)),
            (self.fbp_x, "L2", self._level("l2", "near hit", "latency.near")),
            (right - 0.8 * _HEAD_WIDTH, "DRAM", self._level("dram", "near", "latency.near")),
        ]
        top = -(max(len(lines) for _, _, lines in heads) + 1) * _LINE - 12
        for (x, title, lines), end in zip(heads, [x for x, _, _ in heads[1:]] + [right + 8], strict=True):
            for row, line in enumerate([title, *lines] if lines else []):
                area = QRectF(x, top + row * _LINE, end - x - 8, _LINE)
                self.diagram.text(area, line, bold=row == 0, align=LEFT)

    def _band(self, partition: int, top: float) -> float:
        gpcs = np.unique(self.sms.gpc[self.sms.partition == partition])
        fbps = np.unique(self.slices.fbp[self.slices.partition == partition]) if self.slices else ()
        height = max(len(gpcs) * _GPC_PITCH, len(fbps) * _FBP_PITCH, 3 * _GPC_PITCH)
        colour = qcolor(partition_colours(partition)) if partition >= 0 else QColor(self.theme.unknown)
        for row, gpc in enumerate(gpcs):
            self._gpc(int(gpc), partition, top + (row + 0.5) * height / len(gpcs))
        for row, fbp in enumerate(fbps):
            self._fbp(int(fbp), partition, top + (row + 0.5) * height / len(fbps))
        name = f"Partition {partition}" if partition >= 0 else "Partition unknown"
        self._bar(QRectF(self.crossbar_x, top, _BAR, height), colour, f"{name} crossbar")
        if len(fbps):
            self._bar(QRectF(self.dram_x, top, _BAR, height), QColor(self.theme.faint_ink), "DRAM")
        else:
            gap = QRectF(self.fbp_x, top, self.dram_x + _BAR - self.fbp_x, height)
            self.diagram.box(gap, self.theme.unknown)
            self.diagram.text(gap, "L2 not measured", 14)
        return height

    def _bar(self, area: QRectF, fill: QColor, name: str) -> None:
        self.diagram.box(area, fill, radius=6, tip=name)
        self.diagram.text(area.adjusted(0, 4, 0, -4), name, 14, bold=True, colour=ink_on(fill), upright=True)

    def _unit(self, area: QRectF, name: str, tip: str) -> None:
        self.diagram.box(area, self.theme.panel, self.theme.rule, tip=f"{name}: {tip}")
        label = QRectF(area.x() + 6, area.y(), _NAME_WIDTH - 9, area.height())
        self.diagram.text(label, name, bold=True, align=LEFT)

    def _gpc(self, gpc: int, partition: int, y: float) -> None:
        members = (self.sms.gpc == gpc) & (self.sms.partition == partition)
        tpcs = np.unique(self.sms.tpc[members])
        self._unit(
            QRectF(0, y - 23, self.gpc_width, 46), f"GPC {gpc}", f"{members.sum()} SMs in {len(tpcs)} TPCs"
        )
        fill = qcolor(partition_colours(partition, 0.86)) if partition >= 0 else QColor(self.theme.unknown)
        for column, tpc in enumerate(tpcs):
            pair = np.flatnonzero(members & (self.sms.tpc == tpc))
            step = 2 * (_SM.height() + 1) / max(len(pair), 2)
            for row, sm in enumerate(map(int, pair)):
                x = _NAME_WIDTH + column * (_SM.width() + 4)
                area = QRectF(x, y - _SM.height() - 0.5 + row * step, _SM.width(), step - 1)
                self.diagram.cell(area, fill, str(sm), self.sms.describe(sm))
        near = self.slices.partition == partition if self.slices else None
        self._edge(self.gpc_width, y, members, near)

    def _fbp(self, fbp: int, partition: int, y: float) -> None:
        assert self.slices is not None
        members = self.slices.fbp == fbp
        self._fbp_heights[fbp] = y
        area = QRectF(self.fbp_x, y - 15, self.fbp_width, 30)
        self._unit(area, f"FBP {fbp}", f"{members.sum()} slices")
        colours = slice_colours(self.slices.fbp, self.slices.fbp_partition)
        for column, index in enumerate(map(int, np.flatnonzero(members))):
            place = _SLICE.translated(self.fbp_x + _NAME_WIDTH + column * (_SLICE.width() + 2), y - 11)
            self.diagram.cell(place, qcolor(colours[index]), str(index), self.slices.describe(index))
        self.diagram.wire(QPointF(area.right(), y - 5), QPointF(self.dram_x, y - 5))
        self._edge(self.crossbar_x + _BAR, y, self.sms.partition == partition, members)

    def _edge(self, x: float, y: float, sms: NDArray[np.bool_], slices: NDArray[np.bool_] | None) -> None:
        self.diagram.wire(QPointF(x, y), QPointF(x + _EDGE, y))
        if self.hits is not None and slices is not None:
            paths = self.hits[np.ix_(sms, slices)]
            if np.isfinite(paths).any():
                mean = format_quantity(round(float(np.nanmean(paths))), "cycles")
                self.diagram.text(QRectF(x + 4, y - _LINE, _EDGE - 8, _LINE), mean)

    def _partition_link(self, top: float) -> None:
        x = self.crossbar_x + _BAR / 2
        self.diagram.wire(QPointF(x, top), QPointF(x, top + _BETWEEN_BANDS), width=6)
        right = self._figures(
            ("far L2 hit", "l2.latency.far"),
            ("hit on its local copy", "l2.latency.copy"),
            ("far DRAM", "dram.latency.far"),
        )
        for index, line in enumerate(right):
            y = top + (_BETWEEN_BANDS - len(right) * _LINE) / 2 + index * _LINE
            self.diagram.text(QRectF(x + 14, y, _EDGE + self.fbp_width - 10, _LINE), line, align=LEFT)
        for line in self._figures(("partition link", "link.partition.bandwidth")):
            self.diagram.text(QRectF(x - 214, top, 200, _BETWEEN_BANDS), line, align=RIGHT)

    def _mirror_lines(self) -> None:
        edge = self.fbp_x + self.fbp_width
        for lane, pair in enumerate(reversed(self.mirrors)):
            x = edge + 18 + lane * _MIRROR_STEP
            upper, lower = (self._fbp_heights[fbp] + 6 for fbp in pair)
            corners = (edge, upper), (x, upper), (x, lower), (edge, lower)
            self.diagram.wire(
                *(QPointF(*at) for at in corners), colour=self.theme.accent, width=1.2, dashed=True
            )
