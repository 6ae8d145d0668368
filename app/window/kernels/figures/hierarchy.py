"""The memory hierarchy with a kernel's bytes on its edges, and the causes of its DRAM reads."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF

from gematlas.app.support.traffic_text import CAUSES, QUANTITIES, least_time, verdict
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import ink_on
from gematlas.app.views.diagram import BLEED, LEFT, RIGHT, Diagram, text_width
from gematlas.app.views.figure import Figure
from gematlas.app.window.kernels.analysis import Explained
from gematlas.app.window.kernels.figures.common import CAUSE_COLOURS, caption
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.traffic.results import NSIGHT_COUNTERS, Traffic

_HEIGHT_ACROSS, _HEIGHT_STACKED = 256, 490
"""Of the whole sheet, with the levels side by side or one above the other."""
_PAGE_MARGINS = 30
_MAX_WIDTH, _MIN_WIDTH_ACROSS = 1000, 640
_MAX_ENLARGEMENT = 1.4
_WIDTHS = (1.05, 1.35, 1.6, 1.0)
"""Of the four levels, in units of which a gap between them has 0.9."""
_LINE = 18
_LEVEL_HEIGHT, _L2_HEIGHT = 112, 168
_STACKED_HEIGHT, _STACKED_L2_HEIGHT, _STACKED_GAP = 46, 104, 40
_MIN_ARROW, _MAX_ARROW = 1.5, 15.0
_BAR_HEIGHT = 22
_MIN_MERGED_SHARE = 0.005
_LIMITS_OF_LEVEL = (("the reads of SM", "the reads of GPC"), ("L2", "the link"), ("DRAM",))
"""How the names of the bandwidth limits of L1, L2 and DRAM begin."""


@dataclass(frozen=True)
class _Level:
    name: str
    facts: tuple[str, ...]
    tip: str


@dataclass(frozen=True)
class _Flow:
    """The bytes that go one way along an edge."""

    verb: str
    bytes: int
    tip: str


class _Sheet(Diagram):
    def arrow(self, tail: QPointF, head: QPointF, width: float, colour: str) -> None:
        """Draws a level or an upright arrow."""
        along = (head - tail) / (head - tail).manhattanLength()
        across, barb = QPointF(-along.y(), along.x()), width / 2 + 4
        neck = head - along * (barb + 2)
        side = [(tail, width / 2), (neck, width / 2), (neck, barb)]
        points = (
            [at + across * out for at, out in side] + [head] + [at - across * out for at, out in side[::-1]]
        )
        shape = QPolygonF(points)

        def stroke(painter: QPainter) -> None:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colour))
            painter.drawPolygon(shape)

        self._add(shape.boundingRect(), stroke)


def _describe(traffic: Traffic, field: str) -> str:
    counter = f" Nsight Compute counts it as {NSIGHT_COUNTERS[field]}." if field in NSIGHT_COUNTERS else ""
    return f"{QUANTITIES[field]}: {format_bytes(getattr(traffic, field))}.{counter}"


def _levels(result: Explained) -> list[_Level]:
    traffic, card, blocks = result.traffic, result.atlas.card, len(result.kernel.block_requests)
    merged = 1 - traffic.l2_read_bytes / traffic.l1_fill_bytes if traffic.l1_fill_bytes else 0
    return [
        _Level(
            "Kernel",
            (f"{blocks:,} block{'s' * (blocks != 1)}", f"{result.kernel.resident} per SM"),
            f"The kernel makes {traffic.requests:,} requests, one for each line that a warp touches.",
        ),
        _Level(
            "L1",
            (
                f"{traffic.l1_hit_rate:.1%} hits",
                *[f"{merged:.0%} of misses merge"] * (merged >= _MIN_MERGED_SHARE),
                f"{card.sms} × {format_bytes(traffic.l1_capacity_bytes)}",
            ),
            "L1 has the room that shared memory leaves. If SMs of one GPC miss the same line at the same "
            "time, their misses merge into one L2 read.",
        ),
        _Level(
            "L2",
            (f"{traffic.l2_hit_rate:.1%} hits", format_bytes(traffic.l2_capacity_bytes)),
            "As in Nsight Compute, an access that crosses the link is looked up in both partitions.",
        ),
        _Level(
            "DRAM",
            (format_bytes(card.memory_bytes),),
            f"{format_bytes(traffic.dirty_bytes)} is still dirty in L2 at the end, and reaches DRAM later.",
        ),
    ]


def _edges(traffic: Traffic) -> list[tuple[_Flow, _Flow]]:
    """Returns the reads and the writes of each edge, from the kernel outwards."""

    def flow(verb: str, *fields: str, also: str = "") -> _Flow:
        told = [
            field for field in (*fields, also) if field == fields[0] or (field and getattr(traffic, field))
        ]
        tip = " ".join(_describe(traffic, field) for field in told)
        return _Flow(verb, sum(getattr(traffic, field) for field in fields), tip)

    return [
        (flow("loads", "load_bytes"), flow("stores", "store_bytes")),
        (
            flow("reads", "l2_read_bytes", also="l1_fill_bytes"),
            flow("writes", "l2_write_bytes", "l2_atomic_bytes"),
        ),
        (flow("reads", "dram_read_bytes"), flow("writes", "dram_write_bytes", also="dirty_bytes")),
    ]


class _Chart:
    def __init__(self, figure: Figure, result: Explained) -> None:
        self.sheet, self._theme, self._traffic = _Sheet(figure), figure.theme, result.traffic
        self._levels, self._edges = _levels(result), _edges(result.traffic)
        self._width = min(figure.room, _MAX_WIDTH) - 2 * BLEED
        self._largest = max(
            1, result.traffic.far_bytes, *(flow.bytes for edge in self._edges for flow in edge)
        )
        self._partitions = int(result.traffic.slice_partition.max()) + 1

    def draw(self) -> None:
        bottom = self._across() if self._width >= _MIN_WIDTH_ACROSS else self._stacked()
        self._causes(bottom + 10)
        self.sheet.present()

    def _across(self) -> float:
        unit, middle = self._width / (sum(_WIDTHS) + 3 * 0.9), _L2_HEIGHT / 2
        left = 0.0
        for index, level in enumerate(self._levels):
            is_l2 = level.name == "L2"
            width, height = _WIDTHS[index] * unit, _L2_HEIGHT if is_l2 else _LEVEL_HEIGHT
            area = QRectF(left, middle - height / 2, width, height)
            lines = [level.name, "  ·  ".join(level.facts)] if is_l2 else [level.name, *level.facts]
            self._level(index, area, lines, at_top=is_l2)
            if is_l2:
                self._inside_l2(area.adjusted(10, 2 * _LINE + 14, -10, -10), upright=True)
            left = area.right() + 0.9 * unit
            for way, flow in (
                zip((-1, 1), self._edges[index], strict=True) if index < len(self._edges) else ()
            ):
                y = middle + 15 * way
                ends = QPointF(area.right() + 3, y), QPointF(left - 3, y)
                self._arrow(flow, *ends[::way])
                label = QRectF(area.right(), y + way * 21 - _LINE / 2, 0.9 * unit, _LINE)
                self.sheet.text(label, format_bytes(flow.bytes), 13, bold=True)
                self.sheet.text(label.translated(0, way * 15), flow.verb, 11, colour=self._theme.faint_ink)
                self.sheet.add_spot(label.adjusted(0, -_LINE, 0, _LINE).translated(0, -way * 3), flow.tip)
        return _L2_HEIGHT

    def _stacked(self) -> float:
        top, middle = 0.0, self._width / 2
        for index, level in enumerate(self._levels):
            is_l2 = level.name == "L2"
            area = QRectF(0, top, self._width, _STACKED_L2_HEIGHT if is_l2 else _STACKED_HEIGHT)
            self._level(index, area, [level.name, "  ·  ".join(level.facts)], at_top=is_l2)
            if is_l2:
                self._inside_l2(area.adjusted(10, 2 * _LINE + 14, -10, -10), upright=False)
            top = area.bottom() + _STACKED_GAP
            for way, flow in (
                zip((-1, 1), self._edges[index], strict=True) if index < len(self._edges) else ()
            ):
                x = middle + 16 * way
                ends = QPointF(x, area.bottom() + 3), QPointF(x, top - 3)
                self._arrow(flow, *ends[::way])
                label = QRectF(x + 18 if way > 0 else 0, area.bottom(), middle - 34, _STACKED_GAP)
                text = f"{flow.verb} {format_bytes(flow.bytes)}"
                self.sheet.text(label, text, bold=True, align=LEFT if way > 0 else RIGHT)
                self.sheet.add_spot(label, flow.tip)
        return top - _STACKED_GAP

    def _level(self, index: int, area: QRectF, lines: list[str], *, at_top: bool) -> None:
        limits, theme = self._traffic.limits, self._theme
        is_limit = index > 0 and bool(limits) and limits[0].part.startswith(_LIMITS_OF_LEVEL[index - 1])
        self.sheet.box(area, theme.panel, theme.rule, 6, self._levels[index].tip)
        if is_limit:
            self.sheet.outline(area, theme.warning, 2)
        top = area.top() + 6 if at_top else area.center().y() - len(lines) * _LINE / 2
        for number, line in enumerate(lines):
            place = QRectF(area.left() + 4, top + number * _LINE, area.width() - 8, _LINE)
            self.sheet.text(place, line, 12 if number else 14, bold=not number)

    def _inside_l2(self, area: QRectF, *, upright: bool) -> None:
        """Draws the first partition, the others, and the link between them."""
        traffic, theme = self._traffic, self._theme
        if self._partitions == 1:
            self.sheet.box(area, theme.paper, theme.rule)
            self.sheet.text(area, f"{len(traffic.slice_bytes)} slices", 11)
            return
        first, second = QRectF(area), QRectF(area)
        if upright:
            first.setHeight(26)
            second.setTop(area.bottom() - 26)
            x = area.left() + 0.22 * area.width()
            ends = QPointF(x, first.bottom() + 2), QPointF(x, second.top() - 2)
            label = QRectF(x + 16, area.center().y() - _LINE + 1, area.right() - x - 16, _LINE)
            places, align = (label, label.translated(0, _LINE - 2)), LEFT
        else:
            first.setWidth(0.3 * area.width())
            second.setLeft(area.right() - first.width())
            y = area.center().y() + 10
            ends = QPointF(first.right() + 2, y), QPointF(second.left() - 2, y)
            label = QRectF(first.right(), area.top() - 2, second.left() - first.right(), _LINE)
            places, align = (label, QRectF()), Qt.AlignmentFlag.AlignCenter
        others = "Partition 1" if self._partitions == 2 else f"Partitions 1 to {self._partitions - 1}"
        for box, name in ((first, "Partition 0"), (second, others)):
            self.sheet.box(box, theme.paper, theme.rule)
            self.sheet.text(box, name, 11)
        far = _Flow("cross the link", traffic.far_bytes, _describe(traffic, "far_bytes"))
        for end in ends:
            self._arrow(far, (ends[0] + ends[1]) / 2, end)
        self.sheet.text(places[0], format_bytes(far.bytes), 13, bold=True, align=align)
        if upright:
            self.sheet.text(places[1], far.verb, 11, colour=theme.faint_ink, align=align)
        self.sheet.add_spot(area, far.tip)

    def _arrow(self, flow: _Flow, tail: QPointF, head: QPointF) -> None:
        width = max(_MAX_ARROW * flow.bytes / self._largest, _MIN_ARROW)
        self.sheet.arrow(tail, head, width, self._theme.accent if flow.bytes else self._theme.rule)

    def _causes(self, top: float) -> None:
        traffic, sheet, total = self._traffic, self.sheet, self._traffic.dram_read_bytes
        heading = QRectF(0, top, self._width, _LINE + 4)
        if traffic.limits:
            beside = self._width >= _MIN_WIDTH_ACROSS
            sheet.text(
                heading, least_time(traffic), colour=self._theme.warning, align=RIGHT if beside else LEFT
            )
            heading = heading.translated(0, 0 if beside else _LINE + 8)
        if not total:
            return
        sheet.text(heading, "Why DRAM is read", 13, bold=True, align=LEFT)
        bar = QRectF(0, heading.bottom() + 2, 0, _BAR_HEIGHT)
        key = QRectF(0, bar.bottom() + 6, 0, _LINE)
        for field, text in CAUSES.items():
            size, fill = getattr(traffic.causes, field), QColor(CAUSE_COLOURS[field])
            tip = f"{text.title}: {format_bytes(size)}. {text.meaning}"
            bar = QRectF(bar.right(), bar.top(), self._width * size / total, _BAR_HEIGHT)
            if size:
                sheet.box(bar, fill, radius=0, tip=tip)
            if text_width(share := f"{text.title} {size / total:.0%}") + 8 < bar.width():
                sheet.text(bar, share, colour=ink_on(fill))
            named = f"{text.title} {format_bytes(size)}"
            key = QRectF(key.right(), key.top(), text_width(named) + 38, _LINE)
            if key.right() - 20 > self._width:
                key.moveTo(0, key.bottom())
            sheet.box(QRectF(key.left(), key.center().y() - 5, 10, 10), fill, radius=2)
            sheet.text(key.adjusted(16, 0, -20, 0), named, align=LEFT)
            sheet.add_spot(key, tip)


def height_at(width: int) -> int:
    """Returns the height that the figure needs on a page of this width."""
    room = width - _PAGE_MARGINS
    if room < _MIN_WIDTH_ACROSS:
        return _HEIGHT_STACKED + _PAGE_MARGINS
    return round(_HEIGHT_ACROSS * min(max(room / _MAX_WIDTH, 1), _MAX_ENLARGEMENT)) + _PAGE_MARGINS


def traffic_table(traffic: Traffic) -> Table:
    rows = [(field, getattr(traffic, field), NSIGHT_COUNTERS.get(field, "")) for field in QUANTITIES]
    rows += [(field, getattr(traffic.causes, field), "") for field in (*CAUSES, "unused_bytes")]
    return Table("traffic", ("quantity", "predicted", "nsight_compute_counter"), rows)


def draw_hierarchy(result: Explained, figure: Figure, choices: Choices) -> None:
    caption(figure, result, "Memory traffic")
    figure.lead(verdict(result.traffic))
    figure.table = lambda: traffic_table(result.traffic)
    _Chart(figure, result).draw()
