"""The eviction timeline of one L2 set: a kernel's accesses to it, and the line in each way."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.axes import runs
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import HIGHLIGHT, ink_on
from gematlas.app.views.diagram import BLEED, RIGHT, Diagram
from gematlas.app.views.evictions.timeline import HIT_COLOUR, MISS_COLOUR
from gematlas.app.views.explanation import Scroll
from gematlas.app.views.figure import Figure
from gematlas.app.window.kernels.analysis import Explained
from gematlas.app.window.kernels.figures.common import caption
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.engine.traffic.results import SetHistory

MAX_COLUMNS = 96
"""The most accesses that are drawn at once, however wide the window is."""
_LABEL_WIDTH, _COLUMN = 62, 24
_MIN_ROW, _MAX_ROW, _PRINTED_ROW = 13, 24, 14
_HEADINGS = ("Access", "Kind", "Line", "Outcome")
_NUMBER_EVERY = 5
_ALLOCATION_COLOURS = ("#b5dcc4", "#d5c6ee", "#ecdfa6", "#9fd3dc", "#eec3d8", "#cbd99a")
"""From the allocation with the most accesses on. They are pale, so that the misses stand out."""
_OTHER_COLOUR = "#d0d4d9"
_MAX_ALLOCATIONS_IN_LEGEND = 8
_KINDS = (
    "Kind is ld for a load, st for a store or an atomic, and far for a load of a line whose home is in "
    "another partition."
)


class Timeline:
    """A set's history in the terms that the figure uses. Positions count from the history's start."""

    def __init__(self, result: Explained, history: SetHistory) -> None:
        self.result, self.history = result, history
        addresses, firsts = np.unique(history.addresses, return_index=True)
        order = np.argsort(firsts)
        self.line_numbers = {address: number for number, address in enumerate(addresses[order].tolist(), 1)}
        """Lines are numbered in the order of their first access."""
        self._allocations = dict(zip(addresses.tolist(), history.allocations[firsts].tolist(), strict=True))
        used, counts = np.unique(history.allocations, return_counts=True)
        self._colours = dict(zip(used[np.argsort(-counts)].tolist(), _ALLOCATION_COLOURS, strict=False))

    @cached_property
    def repeated_misses(self) -> NDArray[np.bool_]:
        """Whether each access is to a line that the set held earlier and has lost."""
        held: set[int] = set()
        lost = np.zeros(len(self.history.addresses), bool)
        contents: list[int] = []
        for at, (address, after) in enumerate(
            zip(self.history.addresses.tolist(), self.history.contents.tolist(), strict=True)
        ):
            lost[at] = address in held and address not in contents
            held.update(contents := after)
        return lost

    @property
    def first_of_interest(self) -> int:
        """The number of the first repeated miss or, if there is none, of the first eviction."""
        for marked in (self.repeated_misses, self.history.evicted >= 0):
            if marked.any():
                return self.history.start + int(marked.argmax())
        return self.history.start

    def summary(self) -> str:
        history, count = self.history, len(self.history.addresses)
        name = f"Set {history.set} of slice {history.slice}"
        if not history.total:
            return f"{name} gets no access."
        whole = f"{name} gets {history.total:,} accesses"
        if count < history.total:
            whole += f". Numbers {history.start + 1:,} to {history.start + count:,} go"
        return (
            f"{whole} to {len(self.line_numbers):,} lines, and it has {history.contents.shape[1]} ways. "
            f"Of these accesses, {history.hits.mean():.0%} hit, and {self.repeated_misses.mean():.0%} miss "
            "a line that the set held before."
        )

    def allocation_name(self, index: int) -> str:
        return self.result.kernel.allocations[index].name if index >= 0 else "no allocation"

    def allocation_colour(self, index: int) -> QColor:
        return QColor(self._colours.get(index, _OTHER_COLOUR))

    def colour(self, address: int) -> QColor:
        return self.allocation_colour(self._allocations.get(address, -1))

    def line_name(self, address: int) -> str:
        if address not in self.line_numbers:
            return f"the line at 0x{address:X}"
        return (
            f"cache line {self.line_numbers[address]} of {self.allocation_name(self._allocations[address])}"
        )

    def describe(self, at: int) -> str:
        history = self.history
        address, instruction = (
            int(history.addresses[at]),
            self.result.kernel.instructions[history.instructions[at]],
        )
        verb = "writes" if history.stores[at] else "reads"
        outcome = "It hits" if history.hits[at] else "It misses"
        if self.repeated_misses[at]:
            outcome += ", because the set has lost that line"
        if history.evicted[at] >= 0:
            outcome += f", and {self.line_name(int(history.evicted[at]))} leaves the set"
        return (
            f"Access {history.start + at + 1:,} ({instruction.source or instruction.text}): "
            f"SM {history.sms[at]} {verb} {self.line_name(address)}, at 0x{address:X}. {outcome}."
            + " The line's home is in the other partition, so this set can hold only a copy."
            * bool(history.copies[at])
        )

    def table(self) -> Table:
        history = self.history
        columns = {
            "access": (history.start + 1 + np.arange(len(history.addresses))).tolist(),
            "address": [f"0x{address:X}" for address in history.addresses.tolist()],
            "allocation": list(map(self.allocation_name, history.allocations.tolist())),
            "sm": history.sms.tolist(),
            "store": history.stores.tolist(),
            "copy": history.copies.tolist(),
            "hit": history.hits.tolist(),
            "way": history.ways.tolist(),
            "evicted": [f"0x{address:X}" * (address >= 0) for address in history.evicted.tolist()],
        }
        return Table(
            f"set-{history.slice}-{history.set}", list(columns), list(zip(*columns.values(), strict=True))
        )


def draw_timeline(timeline: Timeline, figure: Figure, choices: Choices) -> None:
    """The value `from` is the number of the first access to draw, and `step` that of the selected one."""
    history = timeline.history
    caption(figure, timeline.result, "Evictions in one L2 set")
    figure.lead(timeline.summary())
    figure.table = timeline.table
    count, ways = history.contents.shape
    if not count:
        return
    columns = max(min(int(figure.room - _LABEL_WIDTH - 2 * BLEED) // _COLUMN, MAX_COLUMNS, count), 1)
    step = int(choices.value("step", str(timeline.first_of_interest + 1))) - 1 - history.start
    first = (
        int(choices.value("from", str(timeline.first_of_interest + 1 - 2 * columns // 3))) - 1 - history.start
    )
    first = min(max(first, 0), count - columns)
    shown = range(first, first + columns)
    figure.scrolling = Scroll("from", history.start + first, columns, history.total)
    figure.legend(_legend(timeline, shown))
    if figure.canvas.exported:
        step = -1
        figure.note(_KINDS)
    elif 0 <= step < count:
        figure.note(timeline.describe(step), strong=True)
    free = (figure.free_height - 2 * BLEED) / (len(_HEADINGS) + ways + 0.5)
    row = _PRINTED_ROW if figure.canvas.printed else min(max(free, _MIN_ROW), _MAX_ROW)
    _Sheet(figure, timeline, shown, row).draw(step)


def _legend(timeline: Timeline, shown: range) -> Swatches:
    allocations = np.unique(timeline.history.allocations[shown.start : shown.stop]).tolist()
    outcomes = (
        ("Hit", HIT_COLOUR),
        ("Miss", MISS_COLOUR),
        ("Miss of a line that the set held", QColor(HIGHLIGHT)),
    )
    named = [(timeline.allocation_name(index), timeline.allocation_colour(index)) for index in allocations]
    return Swatches([(name, [colour]) for name, colour in (*outcomes, *named[:_MAX_ALLOCATIONS_IN_LEGEND])])


class _Sheet:
    def __init__(self, figure: Figure, timeline: Timeline, shown: range, row_height: float) -> None:
        self._diagram, self._timeline, self._shown, self._height = (
            Diagram(figure),
            timeline,
            shown,
            row_height,
        )

    def _area(self, row: float, at: int, count: int = 1) -> QRectF:
        left = _LABEL_WIDTH + (at - self._shown.start) * _COLUMN
        return QRectF(left, row * self._height, count * _COLUMN, self._height).adjusted(0.5, 0.5, -0.5, -0.5)

    def draw(self, selected: int) -> None:
        diagram, ways = self._diagram, self._timeline.history.contents.shape[1]
        rows = dict(enumerate(_HEADINGS)) | {len(_HEADINGS) + 0.4 + way: f"way {way}" for way in range(ways)}
        for row, label in rows.items():
            diagram.text(
                QRectF(0, row * self._height, _LABEL_WIDTH - 6, self._height), label, 11, align=RIGHT
            )
        diagram.add_spot(QRectF(0, self._height, _LABEL_WIDTH, self._height), _KINDS)
        for way in range(ways):
            self._way(len(_HEADINGS) + 0.4 + way, way)
        for at in self._shown:
            self._access(at)
        if selected in self._shown:
            diagram.outline(
                self._area(1, selected).united(self._area(max(rows), selected)), diagram.theme.ink, 1.5
            )
        diagram.present()

    def _access(self, at: int) -> None:
        diagram, timeline, history = self._diagram, self._timeline, self._timeline.history
        address, number = int(history.addresses[at]), history.start + at + 1
        tip, click = timeline.describe(at), {"step": str(number)}
        if number % _NUMBER_EVERY == 0 and at < self._shown[-1]:
            wide = self._area(0, at).adjusted(-_COLUMN, 0, _COLUMN, 0)
            diagram.text(wide, f"{number:,}", 10, colour=diagram.theme.faint_ink)
        kind = "st" if history.stores[at] else "far" if history.copies[at] else "ld"
        diagram.text(self._area(1, at), kind, 10, colour=diagram.theme.faint_ink)
        diagram.cell(
            self._area(2, at), timeline.colour(address), str(timeline.line_numbers[address]), tip, click
        )
        fill = (
            QColor(HIGHLIGHT)
            if timeline.repeated_misses[at]
            else HIT_COLOUR
            if history.hits[at]
            else MISS_COLOUR
        )
        diagram.cell(self._area(3, at), fill, "+" if history.hits[at] else "−")
        diagram.add_spot(self._area(1, at).united(self._area(3, at)), tip, click)

    def _way(self, row: float, way: int) -> None:
        diagram, timeline, history, shown = self._diagram, self._timeline, self._timeline.history, self._shown
        for address, start, stop in runs(history.contents[shown.start : shown.stop, way]):
            if address < 0:
                continue
            first, fill = shown.start + start, timeline.colour(address)
            tip = f"Way {way} holds {timeline.line_name(address)}."
            diagram.box(self._area(row, first, stop - start), fill, radius=0, tip=tip)
            filled = history.addresses[first] == address and not history.hits[first]
            if filled:
                fill = QColor(HIGHLIGHT) if timeline.repeated_misses[first] else MISS_COLOUR
            diagram.cell(self._area(row, first), fill, str(timeline.line_numbers.get(address, "")))
            for at in range(first + 1, shown.start + stop):
                if history.addresses[at] == address:
                    dot = QRectF(-2.5, -2.5, 5, 5).translated(self._area(row, at).center())
                    diagram.box(dot, ink_on(timeline.colour(address)), radius=2.5)
