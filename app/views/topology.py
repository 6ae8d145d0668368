"""How the card is wired. Each partition is a band: GPCs, crossbar, FBPs with their slices, DRAM."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.support.formatting import format_quantity
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import fbp_colours, ink_on, partition_colours, qcolor, slice_colours
from gematlas.app.views.diagram import LEFT, RIGHT, Diagram
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import Slices, Sms, number, stated
from gematlas.app.views.selection import selected_place
from gematlas.app.views.topology_tint import Tint
from gematlas.atlas_data import Atlas

_SM_WIDTH, _TPC_HEIGHT = 29, 36
_SLICE = QRectF(0, 0, 24, 22)
_GPC_PITCH, _FBP_PITCH = 56, 39
_NAME_WIDTH = 58
_EDGE = 104
_BAR = 30
_BETWEEN_BANDS = 66
_LINE = 17
_HEAD_WIDTH = 160
_MIRROR_STEP = 7


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    tint, place = Tint.of(atlas, choices), selected_place(atlas, choices)
    sheet = _Sheet(atlas, Diagram(figure), tint, place.l2["slice"] if place else -1)
    counts = (("sms", "SMs"), ("tpcs", "TPCs"), ("gpcs", "GPCs"))
    counted = {f"topology.{key}": name for key, name in counts} | {
        "l2.fbps": "FBPs",
        "l2.slices": "L2 slices",
    }
    known = [f"{atlas.value(key)} {name}" for key, name in counted.items() if atlas.knows(key)]
    figure.heading(", ".join(known) or "topology")
    sheet.draw()
    if tint:
        tint.add_legend(figure)
    if place:
        figure.note(f"{place}.{' Its slice is ringed.' * (place.l2['slice'] >= 0)}", strong=True)
    pairing = "stacked SMs share a TPC" if sheet.paired else "which SMs share a TPC is not known"
    notes = [f"Numbers are SM ids and slices; {pairing}."]
    if sheet.vacant:
        notes.append("A dotted outline is a unit that the fullest GPC or FBP has and this one lacks.")
    if sheet.slices is None:
        notes.append("Run the `slices` probe to see the L2.")
    elif sheet.detours is not None:
        notes.append(
            "An edge at a crossbar says how much longer (+) or shorter (−) than the mean the near L2 hits "
            f"through it take{', and what a GPC alone reads from L2' * atlas.knows('link.gpc.bandwidth')}."
        )
    if sheet.mirrors:
        notes.append("Dashed lines join mirror FBPs: each holds the copies of the other's lines.")
    if absent := [f"`{probe}`" for probe in ("latency", "bandwidth", "links") if not atlas.is_current(probe)]:
        notes.append(f"Run {', '.join(absent)} for more figures on the edges.")
    if (sheet.sms.partition < 0).any():
        figure.legend(Swatches([("partition not measured", [QColor(figure.theme.unknown)])]))
    figure.note(" ".join(notes))


class _Sheet:
    def __init__(self, atlas: Atlas, diagram: Diagram, tint: Tint | None, home_slice: int) -> None:
        self.tint, self.home_slice, self.vacant = tint, home_slice, 0
        self.atlas, self.diagram, self.theme = atlas, diagram, diagram.theme
        self.sms = Sms.of(atlas)
        self.slices = Slices.of(atlas) if atlas.has_map("slices", "slice_fbp") else None
        self.detours = self._detours()
        mirror = atlas.map("slices", "fbp_mirror") if atlas.has_map("slices", "fbp_mirror") else np.empty(0)
        self.mirrors = sorted({(min(a, b), max(a, b)) for a, b in enumerate(map(int, mirror)) if b >= 0})
        self._fbp_heights: dict[int, float] = {}

        self.paired = bool((self.sms.tpc >= 0).all())
        self.most_columns = columns = max(
            len(self._columns(*unit)) for unit in set(zip(self.sms.gpc, self.sms.partition, strict=True))
        )
        self.most_slices = most_slices = int(np.bincount(self.slices.fbp).max()) if self.slices else 8
        self.gpc_width = max(_NAME_WIDTH + columns * (_SM_WIDTH + 4) + 3, 2 * _HEAD_WIDTH)
        self.fbp_width = max(_NAME_WIDTH + most_slices * (_SLICE.width() + 2) + 4, 1.2 * _HEAD_WIDTH)
        self.crossbar_x = self.gpc_width + _EDGE
        self.fbp_x = self.crossbar_x + _BAR + _EDGE
        self.dram_x = self.fbp_x + self.fbp_width + 40 + _MIRROR_STEP * max(len(self.mirrors), 4)

    def _detours(self) -> NDArray[np.float64] | None:
        """SM × slice: a near hit's cycles beyond the mean. A difference is free of the timing overhead."""
        if self.slices is None or not self.atlas.has_map("slices", "load_latency"):
            return None
        near = self.sms.partition[:, None] == self.slices.partition
        cycles = np.where(near, self.atlas.map("slices", "load_latency"), np.nan)
        return cycles - np.nanmean(cycles) if np.isfinite(cycles).any() else None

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

    def _rate(self, unit: str, index: int, lead: str = "") -> str:
        """What one unit reads from L2. Where the finding is inconclusive, these are only lower bounds."""
        name = f"{unit}_read_rate"
        if index < 0 or not (
            self.atlas.knows(f"link.{unit}.bandwidth") and self.atlas.has_map("links", name)
        ):
            return ""
        rates = self.atlas.records["links"].maps[name]
        return lead + format_quantity(float(rates.data[index]), rates.unit)

    def _column_heads(self) -> None:
        """Above each column, what holds for all of its units."""
        remote = self._figures(("SM to SM", "link.sm_to_sm.latency"))
        links = [(f"per {unit}", f"link.{unit.lower()}.bandwidth") for unit in ("SM", "GPC", "slice")]
        right = self.dram_x + _BAR
        heads = [
            (0.0, "Shared memory", self._level("shared", "load", "latency") + remote),
            (self.gpc_width / 2, "L1", self._level("l1", "hit", "latency")),
            (self.gpc_width + 30, "Crossbar links", self._figures(*links)),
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

    def _cell(self, area: QRectF, kind: str, index: int, fill: QColor, about: str) -> None:
        """An SM or a slice. A click selects it, and a second takes that back."""
        tint, about = self.tint, about + self._rate(kind, index, ": ")
        selected = tint is not None and (tint.kind, tint.index) == (kind, index)
        if tint:
            fill = QColor(self.theme.warning) if selected else tint.colour(kind, index, self.theme.unknown)
            about += tint.remark(kind, index)
        self.diagram.cell(area, fill, str(index), about, {"unit": "" if selected else f"{kind}{index}"})

    def _vacancy(self, area: QRectF, tip: str) -> None:
        self.vacant += 1
        self.diagram.box(area, self.theme.panel, tip=tip)
        self.diagram.outline(area.adjusted(1, 1, -1, -1), self.theme.faint_ink, 0.8, dashed=True)

    def _columns(self, gpc: int, partition: int) -> list[NDArray[np.intp]]:
        """A GPC's SMs, by TPC. Where TPCs are not known, each SM stands alone."""
        sms = np.flatnonzero((self.sms.gpc == gpc) & (self.sms.partition == partition))
        keys = self.sms.tpc[sms] if self.paired else sms
        return [sms[keys == key] for key in np.unique(keys)]

    def _gpc(self, gpc: int, partition: int, y: float) -> None:
        members = (self.sms.gpc == gpc) & (self.sms.partition == partition)
        self._unit(QRectF(0, y - 23, self.gpc_width, 46), f"GPC {number(gpc)}", f"{members.sum()} SMs")
        fill = qcolor(partition_colours(partition, 0.86)) if partition >= 0 else QColor(self.theme.unknown)
        columns = self._columns(gpc, partition)
        for column in range(len(columns), self.most_columns if gpc >= 0 else 0):
            area = QRectF(_NAME_WIDTH + column * (_SM_WIDTH + 4), y - _TPC_HEIGHT / 2, _SM_WIDTH, _TPC_HEIGHT)
            self._vacancy(area, f"GPC {gpc} has fewer SMs than the fullest")
        for column, sms in enumerate(columns):
            x, step = _NAME_WIDTH + column * (_SM_WIDTH + 4), _TPC_HEIGHT / len(sms)
            for row, sm in enumerate(map(int, sms)):
                area = QRectF(x, y - _TPC_HEIGHT / 2 + row * step + 0.5, _SM_WIDTH, step - 1)
                self._cell(area, "sm", sm, fill, self.sms.describe(sm))
        near = self.slices.partition == partition if self.slices else None
        self._edge(self.gpc_width, y, members, near)
        if rate := self._rate("gpc", gpc):
            self.diagram.text(QRectF(self.gpc_width + 4, y + 1, _EDGE - 8, _LINE), rate)

    def _fbp(self, fbp: int, partition: int, y: float) -> None:
        assert self.slices is not None
        members = self.slices.fbp == fbp
        self._fbp_heights[fbp] = y
        area = QRectF(self.fbp_x, y - 15, self.fbp_width, 30)
        mirror = "".join(f", mirrored by FBP {sum(pair) - fbp}" for pair in self.mirrors if fbp in pair)
        self._unit(area, f"FBP {fbp}", f"{members.sum()} slices{mirror}")
        colours = slice_colours(self.slices.fbp, self.slices.fbp_partition)
        indices = np.flatnonzero(members).tolist()
        left = self.fbp_x + _NAME_WIDTH
        places = [_SLICE.translated(left + n * (_SLICE.width() + 2), y - 11) for n in range(self.most_slices)]
        for place, index in zip(places, indices, strict=False):
            self._cell(place, "slice", index, qcolor(colours[index]), self.slices.describe(index))
        for place in places[len(indices) :]:
            self._vacancy(place, f"FBP {fbp} has fewer slices than the fullest")
        if self.home_slice in indices:
            self.diagram.outline(
                places[indices.index(self.home_slice)].adjusted(-2, -3, 2, 3), self.theme.ink
            )
        self.diagram.wire(QPointF(area.right(), y - 5), QPointF(self.dram_x, y - 5))
        self._edge(self.crossbar_x + _BAR, y, self.sms.partition == partition, members)

    def _edge(self, x: float, y: float, sms: NDArray[np.bool_], slices: NDArray[np.bool_] | None) -> None:
        self.diagram.wire(QPointF(x, y), QPointF(x + _EDGE, y))
        if self.detours is not None and slices is not None:
            paths = self.detours[np.ix_(sms, slices)]
            if np.isfinite(paths).any():
                mean = f"{np.nanmean(paths):+z.1f} cycles".replace("-", "−")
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
        if self.slices is None:
            return
        edge, colours = self.fbp_x + self.fbp_width, fbp_colours(self.slices.fbp_partition, contrast=0)
        for lane, pair in enumerate(reversed(self.mirrors)):
            x = edge + 18 + lane * _MIRROR_STEP
            upper, lower = (self._fbp_heights[fbp] + 6 for fbp in pair)
            corners = (edge, upper), (x, upper), (x, lower), (edge, lower)
            self.diagram.wire(
                *(QPointF(*at) for at in corners),
                colour=qcolor(colours[pair[0]]).name(),
                width=1.6,
                dashed=True,
            )
