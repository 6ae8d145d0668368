"""One set's ways against time. The card shows only hits and misses, so the ways are a model's."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.formatting import format_share, format_trust
from gematlas.app.views.axes import runs
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import ink_on, pale_colours, qcolor
from gematlas.app.views.diagram import RIGHT, Diagram
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import cache_title, missing
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.policies import Policy, policy_named
from gematlas.atlas_data.policy_trials import Trace, candidates, stored_traces, stored_trials, traced_caches
from gematlas.atlas_data.sequences import line_name

_COLUMN, _ROW = 19, 26
_LABELS = 110
_WIDEST_BAND = 52
_ROWS_ON_A_PAGE = 32
_ROWS_BESIDE_WAYS = 6
_LEAST_WIDTH = 800
_OPENING_SEQUENCES = 5
_HIT, _MISS, _WRONG = QColor("#d3e6f7"), QColor("#33404d"), QColor("#d55e00")


@dataclass(frozen=True)
class _Replay:
    policy: Policy
    hits: NDArray[np.bool_]
    contents: NDArray[np.int64]
    """Access × way: the line held after the access."""
    wrong: NDArray[np.bool_]
    """The scored accesses on which the device did otherwise."""

    @staticmethod
    def of(policy: Policy, trace: Trace) -> "_Replay":
        hits, contents = policy.trace(trace.lines)
        scored = np.arange(len(hits)) >= trace.settle
        return _Replay(
            policy, hits, contents, scored & (hits != (hits if trace.hits is None else trace.hits))
        )


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    caches = traced_caches(atlas)
    if not caches:
        raise missing(atlas, "replacement", "access sequences")
    cache = choices.pick("Cache", {name: cache_title(name) for name in caches})
    traces = sorted(stored_traces(atlas, cache), key=lambda trace: bool(trace.refutes))
    by_word = {f"against-{t.refutes}" if t.refutes else f"fresh{n}": t for n, t in enumerate(traces, 1)}
    # The first sequences use the fewest lines, and evict too little to show a policy.
    busy = max(list(by_word)[:_OPENING_SEQUENCES], key=lambda word: len(set(by_word[word].lines)))
    trace = by_word[choices.pick("Sequence", {word: item.title for word, item in by_word.items()}, busy)]
    ways = stored_trials(atlas, cache).ways
    replays = [_Replay.of(policy_named(name, ways), trace) for name in _models(atlas, cache, trace, choices)]

    device = "Twin" if atlas.card.simulated else "Card"
    figure.heading(f"one set of the {cache_title(cache)}, {trace.title[0].lower()}{trace.title[1:]}")
    sheet, corner = Diagram(figure), QPointF()
    step = QPointF(0, (ways + _ROWS_BESIDE_WAYS - 0.5) * _ROW)
    if 2 * len(trace.lines) <= _WIDEST_BAND:
        step = QPointF(len(trace.lines) * _COLUMN + _LABELS + 30, 0)
    for replay, band in product(replays, _bands(choices, trace, replays)):
        _Band(sheet, trace, replay, band, corner).draw(device)
        corner = corner + step
    sheet.present(_LEAST_WIDTH)

    legend = [
        ("+ hit", [_HIT]),
        ("− miss", [_MISS]),
        (f"the model differs from the {device.lower()}", [_WRONG]),
    ]
    if trace.hits is None or trace.settle:
        legend.append(
            ("not measured" if trace.hits is None else "not scored", [QColor(figure.theme.unknown)])
        )
    figure.legend(Swatches(legend))
    figure.note(" ".join([_verdict(atlas, cache), *(_score(replay, trace) for replay in replays)]))
    figure.note(
        f"Letters are lines of the set. Only the {device.lower()}'s hits and misses are timed: the bars are "
        "the model's, each a line's stay in a way from its fill to its eviction, with a dot for each hit."
        + " The model starts empty and the set did not, which alone can make them differ."
        * bool(trace.settle)
    )


def _models(atlas: Atlas, cache: str, trace: Trace, choices: Choices) -> list[str]:
    shares = candidates(atlas, cache)
    found = atlas.value(f"{cache}.policy") if atlas.knows(f"{cache}.policy") else None
    best = found if found in shares else next(iter(shares))
    if trace.refutes:
        return [best, trace.refutes]
    titles = {name: f"{name} ({'found, ' * (name == found)}{format_share(shares[name])})" for name in shares}
    return [choices.pick("Model", titles, best)]


def _bands(choices: Choices, trace: Trace, replays: list[_Replay]) -> list[range]:
    """The stretches of the sequence to draw. A long one has pages, and opens at the first disagreement."""
    length, rows = len(trace.lines), len(replays) * (replays[0].policy.ways + _ROWS_BESIDE_WAYS)
    width = math.ceil(length / math.ceil(length / _WIDEST_BAND))
    page = width * max(_ROWS_ON_A_PAGE // rows, 1)
    wrong = np.flatnonzero(replays[-1].wrong)
    opening = (int(wrong[0]) if len(wrong) else trace.settle) // page * page
    pages = {f"from{at + 1}": f"{at + 1} to {min(at + page, length)}" for at in range(0, length, page)}
    first = int(choices.pick("Accesses", pages, f"from{opening + 1}").removeprefix("from")) - 1
    return [range(at, min(at + width, length)) for at in range(first, min(first + page, length), width)]


def _verdict(atlas: Atlas, cache: str) -> str:
    finding = atlas.findings[f"{cache}.policy"]
    if not finding.conclusive:
        return f"The policy is inconclusive: {finding.reason}."
    trust = format_trust(finding)
    return f"The policy found is {finding.value}{f' ({trust})' if trust else ''}."


def _score(replay: _Replay, trace: Trace) -> str:
    name, wrong, scored = replay.policy.name, np.flatnonzero(replay.wrong), len(trace.lines) - trace.settle
    if trace.hits is None:
        return ""
    if not replay.policy.deterministic:
        return f"For {name}, this is one possible run."
    if not len(wrong):
        return f"Here {name} predicts all {scored}{' scored' * bool(trace.settle)} accesses."
    return f"Here {name} is wrong on {len(wrong)} of {scored} accesses, first on access {wrong[0] + 1}."


@dataclass(frozen=True)
class _Band:
    """Rows, from the top: numbers, lines, the device's outcomes, the model's, and then the ways."""

    sheet: Diagram
    trace: Trace
    replay: _Replay
    accesses: range
    corner: QPointF

    def _area(self, row: float, access: int, count: int = 1) -> QRectF:
        area = QRectF((access - self.accesses.start) * _COLUMN, row * _ROW, count * _COLUMN, _ROW)
        return area.translated(self.corner).adjusted(1, 2, -1, -2)

    def _label(self, row: float, text: str, *, bold: bool = False) -> None:
        area = QRectF(-_LABELS - 8, row * _ROW, _LABELS, _ROW).translated(self.corner)
        self.sheet.text(area, text, bold=bold, align=RIGHT)

    def draw(self, device: str) -> None:
        for row, name in enumerate(("Access", "Line", device, self.replay.policy.name)):
            self._label(row, name, bold=row > 1)
        colours = pale_colours(int(self.trace.lines.max()) + 1)
        for way in range(self.replay.policy.ways):
            self._way(way, colours)
        for access in self.accesses:
            self._access(access, self._tell(access, device), qcolor(colours[self.trace.lines[access]]))

    def _way(self, way: int, colours: NDArray[np.uint8]) -> None:
        row, start = 4.4 + way, self.accesses.start
        self._label(row, f"way {way}")
        lane = self._area(row, start, len(self.accesses))
        ends = QPointF(lane.left(), lane.center().y()), QPointF(lane.right(), lane.center().y())
        self.sheet.wire(*ends, colour=self.sheet.theme.rule, width=0.6)
        for line, first, last in runs(self.replay.contents[start : self.accesses.stop, way]):
            if line >= 0:
                fill = qcolor(colours[line])
                tip = f"The model holds line {line_name(line)} in way {way}"
                self.sheet.box(self._area(row, start + first, last - first), fill, tip=tip)
                self.sheet.text(self._area(row, start + first), line_name(line), 11, colour=ink_on(fill))
                for at in range(start + first + 1, start + last):
                    if self.trace.lines[at] == line:
                        dot = QRectF(-3, -3, 6, 6).translated(self._area(row, at).center())
                        self.sheet.box(dot, _MISS, radius=3)

    def _tell(self, at: int, device: str) -> str:
        seen = "not measured" if self.trace.hits is None else ("miss", "hit")[int(self.trace.hits[at])]
        gone = np.setdiff1d(self.replay.contents[max(at - 1, 0)], [-1, *self.replay.contents[at]])
        predicted = "hit" if self.replay.hits[at] else "miss"
        evicting = "".join(f", evicting {line_name(int(line))}" for line in gone)
        return (
            f"Access {at + 1} loads {line_name(int(self.trace.lines[at]))}. "
            f"{device}: {seen}. {self.replay.policy.name}: {predicted}{evicting}."
        )

    def _access(self, at: int, tip: str, colour: QColor) -> None:
        seen = None if self.trace.hits is None else bool(self.trace.hits[at])
        predicted, line = bool(self.replay.hits[at]), line_name(int(self.trace.lines[at]))
        if at == self.accesses.start or ((at + 1) % 8 == 0 and at > self.accesses.start + 1):
            number = self._area(0, at).adjusted(-8, 0, 8, 0)
            self.sheet.text(number, str(at + 1), 11, colour=self.sheet.theme.faint_ink)
        self.sheet.cell(self._area(1, at), colour, line, tip)
        for row, outcome in ((2, seen), (3, predicted)):
            fill = _HIT if outcome else _MISS
            if outcome is None or (row == 3 and at < self.trace.settle):
                fill = QColor(self.sheet.theme.unknown)
            elif row == 3 and self.replay.wrong[at]:
                fill = _WRONG
            self.sheet.cell(self._area(row, at), fill, {None: "", True: "+", False: "−"}[outcome], tip)
