"""A part of a replay, drawn as rows: the accesses, their outcomes, and the line in each way."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.axes import runs
from gematlas.app.views.colours import HIGHLIGHT, ink_on, pale_colour
from gematlas.app.views.diagram import RIGHT, Diagram
from gematlas.app.views.evictions.replays import HIT, MISS, ReplayResult, tag_name
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Access, AnySm

HIT_COLOUR, MISS_COLOUR, WRONG_COLOUR = QColor("#d3e6f7"), QColor("#4a5a6a"), QColor(HIGHLIGHT)

_SIGNS = {HIT: "+", MISS: "−", "far hit": "F", "copy hit": "C", "": "·"}
_OPERATIONS = {Op.STORE: "st", Op.ATOMIC: "at", Op.DISCARD: "dis", Op.EVICT_FIRST: "ef", Op.EVICT_LAST: "el"}
_GAP = 0.4
"""The space above each set, in rows."""
_NUMBER_EVERY = 8


def _requester(access: Access) -> str:
    return {AnySm.NEAR.value: "", AnySm.FAR.value: "far"}.get(access.sm, str(access.sm))


def _headings(result: ReplayResult) -> list[str]:
    return ["Access", *(() if result.trace.only_near_loads else ("Operation", "From")), "Line"]


def row_labels(result: ReplayResult) -> dict[float, str]:
    """Returns each row's label by its position, counted in rows."""
    heads, drawn = [*_headings(result), result.trace.device_kind, result.policy.name], result.ways_drawn
    labels: dict[float, str] = dict(enumerate(heads))
    for set_, ways in enumerate(drawn):
        for way in range(ways):
            name = f"{('near ', 'far ')[set_] if len(drawn) > 1 else ''}way {way}"
            labels[len(heads) + sum(drawn[:set_]) + (set_ + 1) * _GAP + way] = name
    return labels


def rows_of(result: ReplayResult) -> float:
    return max(row_labels(result)) + 1


@dataclass(frozen=True)
class Timeline:
    diagram: Diagram
    result: ReplayResult
    accesses: range
    first_cell: QRectF
    """The cell of the first access in the top row. The labels stand left of it."""
    label_width: float
    marked: Sequence[int]
    """The accesses whose predicted outcome disagrees. The first gets a pointer."""
    cursor: int | None

    def _area(self, row: float, access: int, count: int = 1) -> QRectF:
        cell = self.first_cell
        area = cell.translated((access - self.accesses.start) * cell.width(), row * cell.height())
        area.setWidth(count * cell.width())
        return area.adjusted(0.5, 1, -0.5, -1)

    def draw(self) -> None:
        result, heads = self.result, len(_headings(self.result))
        places = [(set_, way) for set_, ways in enumerate(result.ways_drawn) for way in range(ways)]
        for index, (row, label) in enumerate(row_labels(result).items()):
            area = self._area(row, self.accesses.start)
            area = QRectF(area.left() - self.label_width, area.top(), self.label_width - 6, area.height())
            self.diagram.text(area, label, 11, bold=heads <= index < heads + 2, align=RIGHT)
            if index >= heads + 2:
                self._way(row, *places[index - heads - 2])
        for at in self.accesses:
            self._access(at, heads - 1)
        if self.cursor is not None and self.cursor in self.accesses:
            column = self._area(1, self.cursor).united(self._area(rows_of(result) - 1, self.cursor))
            self.diagram.outline(column.adjusted(-1, -1, 1, 1), self.diagram.theme.accent, 1.8)

    def _way(self, row: float, set_: int, way: int) -> None:
        start, tags, theme = self.accesses.start, self.result.trace.tags, self.diagram.theme
        lane = self._area(row, start, len(self.accesses))
        ends = QPointF(lane.left(), lane.center().y()), QPointF(lane.right(), lane.center().y())
        self.diagram.wire(*ends, colour=theme.rule, width=0.6)
        for tag, first, last in runs(self.result.contents[start : self.accesses.stop, set_, way]):
            if tag < 0:
                continue
            fill, bar, is_copy = (
                pale_colour(tag),
                self._area(row, start + first, last - first),
                tag % 2 != set_,
            )
            tip = f"The model holds {'a copy of ' * is_copy}line {tag_name(tag)} in way {way}"
            # A click on a bar goes to the access that ends it.
            self.diagram.box(
                bar, fill, radius=0, tip=tip, click={"step": str(min(start + last + 1, len(tags)))}
            )
            if is_copy:
                self.diagram.outline(bar, theme.ink, 1, dashed=True)
            self.diagram.text(self._area(row, start + first), tag_name(tag), 11, colour=ink_on(fill))
            for at in range(start + first + 1, start + last):
                if tags[at] == tag and is_copy == (self.result.outcomes[at] == "copy hit"):
                    dot = QRectF(-2.5, -2.5, 5, 5).translated(self._area(row, at).center())
                    self.diagram.box(dot, MISS_COLOUR, radius=2.5)

    def _access(self, at: int, line_row: int) -> None:
        trace, theme, click = self.result.trace, self.diagram.theme, {"step": str(at + 1)}
        access, tag = trace.accesses[at], int(trace.tags[at])
        observed = None if trace.observed is None else trace.observed[at]
        timed = f" in {trace.cycles[at]} cycles" if trace.cycles and trace.cycles[at] else ""
        device = f"{trace.device_kind}: {observed}{timed}. " if observed else ""
        tip = f"Access {at + 1}: {access}. {device}{self.result.explain(at)}"
        self._number(at)
        if not trace.only_near_loads:
            self.diagram.text(self._area(1, at), _OPERATIONS.get(access.op, ""), 11)
            self.diagram.text(self._area(2, at), _requester(access), 11)
        self.diagram.cell(self._area(line_row, at), pale_colour(tag), tag_name(tag), tip, click)
        for is_model, outcome in enumerate((observed, self.result.outcomes[at])):
            fill = MISS_COLOUR if outcome == MISS else HIT_COLOUR
            if is_model and at in self.marked:
                fill = WRONG_COLOUR
            elif not outcome or (is_model and at < trace.warm_up):
                fill = QColor(theme.unknown)
            area = self._area(line_row + 1 + is_model, at)
            self.diagram.cell(area, fill, "" if outcome is None else _SIGNS[outcome])
            self.diagram.add_spot(area, tip, click)

    def _number(self, at: int) -> None:
        """Numbers some accesses, away from the pointer and from the ends of the row."""
        pointer, first, last = self.marked[0] if self.marked else -2, self.accesses[0], self.accesses[-1]
        area, is_round = self._area(0, at), (at + 1) % _NUMBER_EVERY == 0 and first + 2 < at < last
        if at == pointer:
            self.diagram.text(area, "▼", 12, colour=WRONG_COLOUR)
        elif (at == first or is_round) and abs(at - pointer) > 1:
            wide = area.adjusted(-area.width() / 2, 0, area.width() / 2, 0)
            self.diagram.text(wide, str(at + 1), 10, colour=self.diagram.theme.faint_ink)


def draw_overview(
    diagram: Diagram, area: QRectF, result: ReplayResult, marked: Sequence[int], shown: range
) -> None:
    """Draws the outcomes of the whole trace as a strip, and frames the part that the timeline shows."""
    outcomes = result.trace.observed or result.outcomes
    pitch = area.width() / len(outcomes)

    def part(first: int, count: int) -> QRectF:
        return QRectF(area.left() + first * pitch, area.top(), count * pitch, area.height())

    diagram.box(area, HIT_COLOUR, radius=0)
    for at, outcome in enumerate(outcomes):
        if outcome == MISS:
            diagram.box(part(at, 1), MISS_COLOUR, radius=0)
        diagram.add_spot(part(at, 1), f"Go to access {at + 1}", {"step": str(at + 1)})
    for at in marked:
        diagram.box(part(at, 1), WRONG_COLOUR, radius=0)
    diagram.outline(part(shown.start, len(shown)).adjusted(0, -2, 0, 2), diagram.theme.accent, 2)
