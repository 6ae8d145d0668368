"""One stretch of a story, drawn as rows: the accesses, their outcomes, and then the ways."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.axes import runs
from gematlas.app.views.colours import ink_on, pale_colour
from gematlas.app.views.diagram import RIGHT, Diagram
from gematlas.app.views.stories import HIT, MISS, Telling, held_name
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Access, Side

COLUMN, ROW = 19, 26
LABELS = 110
HIT_COLOUR, MISS_COLOUR, WRONG_COLOUR = QColor("#d3e6f7"), QColor("#33404d"), QColor("#d55e00")

_SIGNS = {HIT: "+", MISS: "−", "far hit": "F", "copy hit": "C", "": "·"}
_OPERATIONS = {Op.STORE: "st", Op.ATOMIC: "at", Op.DISCARD: "dis", Op.EVICT_FIRST: "ef", Op.EVICT_LAST: "el"}
_GAP = 0.4


def _origin(access: Access) -> str:
    return {Side.NEAR.value: "", Side.FAR.value: "far"}.get(access.sm, str(access.sm))


def rows_of(telling: Telling) -> float:
    return (4 if telling.story.plain else 6) + sum(ways + _GAP for ways in telling.ways_drawn) + 1


@dataclass(frozen=True)
class Band:
    sheet: Diagram
    telling: Telling
    accesses: range
    corner: QPointF
    marked: Sequence[int]
    """Accesses whose predicted outcome is a disagreement. The first gets a pointer."""
    step: int

    def _area(self, row: float, access: int, count: int = 1) -> QRectF:
        area = QRectF((access - self.accesses.start) * COLUMN, row * ROW, count * COLUMN, ROW)
        return area.translated(self.corner).adjusted(1, 2, -1, -2)

    def _label(self, row: float, text: str, *, bold: bool = False) -> None:
        area = QRectF(-LABELS - 8, row * ROW, LABELS, ROW).translated(self.corner)
        self.sheet.text(area, text, bold=bold, align=RIGHT)

    def draw(self) -> None:
        story, drawn = self.telling.story, self.telling.ways_drawn
        device = "Not run" if story.seen is None else "Twin" if story.simulated else "Card"
        heads = ["Access", *(() if story.plain else ("Operation", "From")), "Line"]
        for row, name in enumerate([*heads, device, self.telling.policy.name]):
            self._label(row, name, bold=row >= len(heads))
        for side, ways in enumerate(drawn):
            for way in range(ways):
                lane = len(heads) + 2 + sum(drawn[:side]) + (side + 1) * _GAP + way
                self._label(lane, f"{('near ', 'far ')[side] if len(drawn) > 1 else ''}way {way}")
                self._way(lane, side, way)
        for at in self.accesses:
            self._access(at, len(heads) - 1, device)
        if self.step in self.accesses:
            column = self._area(1, self.step).united(self._area(rows_of(self.telling) - 2, self.step))
            self.sheet.outline(column.adjusted(-1, -2, 1, 2), self.sheet.theme.accent, 1.8)

    def _way(self, row: float, side: int, way: int) -> None:
        start, touched = self.accesses.start, self.telling.story.held
        lane = self._area(row, start, len(self.accesses))
        ends = QPointF(lane.left(), lane.center().y()), QPointF(lane.right(), lane.center().y())
        self.sheet.wire(*ends, colour=self.sheet.theme.rule, width=0.6)
        for held, first, last in runs(self.telling.contents[start : self.accesses.stop, side, way]):
            if held < 0:
                continue
            fill, stay, copy = (
                pale_colour(held),
                self._area(row, start + first, last - first),
                held % 2 != side,
            )
            tip = f"The model holds {'a copy of ' * copy}line {held_name(held)} in way {way}"
            # A click on a stay goes to the access that ends it.
            ending = {"step": str(min(start + last + 1, len(touched)))}
            self.sheet.box(stay, fill, tip=tip, click=ending)
            if copy:
                self.sheet.outline(stay, self.sheet.theme.ink, 1, dashed=True)
            self.sheet.text(self._area(row, start + first), held_name(held), 11, colour=ink_on(fill))
            for at in range(start + first + 1, start + last):
                if touched[at] == held and copy == (self.telling.outcomes[at] == "copy hit"):
                    dot = QRectF(-3, -3, 6, 6).translated(self._area(row, at).center())
                    self.sheet.box(dot, MISS_COLOUR, radius=3)

    def _access(self, at: int, line_row: int, device: str) -> None:
        story, theme, click = self.telling.story, self.sheet.theme, {"step": str(at + 1)}
        access, held, seen = story.accesses[at], int(story.held[at]), story.seen and story.seen[at]
        timed = f" in {story.cycles[at]} cycles" if story.cycles and story.cycles[at] else ""
        observed = f"{device}: {seen}{timed}. " if seen else ""
        tip = f"Access {at + 1}: {access}. {observed}{self.telling.explain(at)}"
        first_marked = self.marked[0] if self.marked else -2
        if at == first_marked:
            self.sheet.text(self._area(0, at), "▼", 14, colour=WRONG_COLOUR)
        elif at == self.accesses.start or ((at + 1) % 8 == 0 and at > self.accesses.start + 1):
            self.sheet.text(
                self._area(0, at).adjusted(-COLUMN, 0, COLUMN, 0), str(at + 1), 11, colour=theme.faint_ink
            )
        if not story.plain:
            self.sheet.text(self._area(1, at), _OPERATIONS.get(access.op, ""), 11)
            self.sheet.text(self._area(2, at), _origin(access), 11)
        self.sheet.cell(self._area(line_row, at), pale_colour(held), held_name(held), tip, click)
        for model, outcome in enumerate((seen, self.telling.outcomes[at])):
            fill = MISS_COLOUR if outcome == MISS else HIT_COLOUR
            if model and at in self.marked:
                fill = WRONG_COLOUR
            elif not outcome or (model and at < story.settle):
                fill = QColor(theme.unknown)
            sign = _SIGNS[outcome] if isinstance(outcome, str) else ""
            self.sheet.cell(self._area(line_row + 1 + model, at), fill, sign, tip, click)
