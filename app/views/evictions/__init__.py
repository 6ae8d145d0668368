"""The ways of one set, access by access. A card shows only hits and misses, so the ways are a model's."""

from dataclasses import dataclass

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gematlas.app.support.formatting import format_share
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.diagram import BLEED, RIGHT, Diagram, text_width
from gematlas.app.views.equations import held_out_score
from gematlas.app.views.evictions import timeline
from gematlas.app.views.evictions.replays import AccessTrace, ReplayResult, sequence_text, tag_name
from gematlas.app.views.explanation import DetailTable, Scroll
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import cache_title, missing
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.cache.sequences import Access
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.policy_trials import (
    Trace,
    candidates,
    stored_traces,
    stored_trials,
    traced_caches,
)
from gematlas.atlas_data.util.typed_numbers import parse_count

TYPED = "typed"
"""The entry that the list of sequences shows while an edited one is drawn."""
_MIN_ROW, _MAX_ROW, _PRINT_ROW = 14, 26, 14
_MAX_COLUMN, _MAX_LABEL_WIDTH = 30, 110
_OVERVIEW_HEIGHT, _PANEL_GAP = 26, 14
_OPENING_SEQUENCES = 5
_COMMON_POLICIES = ("lru", "fifo")
_HINT = "Lines of one set, such as: A..Q A   or, in L2: A@far store:A A@far"


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    traced = traced_caches(atlas)
    modelled = [name for name, keys in schema.CACHES.items() if atlas.knows(keys.policy, keys.ways)]
    caches = sorted(dict.fromkeys(traced + modelled), key=lambda cache: cache != "l2")
    if not caches:
        raise missing(atlas, schema.L2_POLICY.probe, "access sequences")
    cache = choices.pick("Cache", {name: cache_title(name) for name in caches})
    stored = _choose_trace(atlas, cache, choices) if cache in traced else None
    ways = stored_trials(atlas, cache).ways if stored else atlas.value(schema.CACHES[cache].ways)
    names = _choose_policies(atlas, cache, stored, choices)
    trace = _edited(AccessTrace.stored(atlas, stored) if stored else _example(ways), cache, choices)
    results = [ReplayResult.of(atlas, cache, trace, policy_named(name, ways)) for name in names]
    marks = [
        each.mispredicted if trace.is_scored else each.differences(results[0].outcomes) for each in results
    ]
    length = len(trace.accesses)
    first_eviction = next((at for at in results[0].victims if at >= trace.warm_up), length - 1)
    opening = min((marked[0] for marked in marks if marked), default=first_eviction)
    step = choices.number("Step", "step", range(1, length + 1), opening + 1) - 1

    figure.heading(f"one set of the {cache_title(cache)}, {trace.title[0].lower()}{trace.title[1:]}")
    if trace.simulated and not atlas.card.simulated:
        figure.mark("SIMULATED: this sequence ran on a software twin, not on a card.")
    figure.lead(" ".join(filter(None, [_verdict(atlas, cache), _comparison(results)])))
    if not figure.canvas.exported or choices.value("step"):
        explained = " ".join(each.explain(step) for each in results)
        figure.note(f"Access {step + 1}, {trace.accesses[step]}. {explained}", strong=True)
    _explain(figure, trace, has_marks=any(marks))
    figure.note(held_out_score(atlas, schema.CACHES[cache].policy, "The policy that was found", "accesses"))
    figure.panel(_table(results, marks, step))
    _Layout.of(figure, results).draw(figure, results, marks, step, choices.value("from"))


def _choose_trace(atlas: Atlas, cache: str, choices: Choices) -> Trace:
    traces = sorted(stored_traces(atlas, cache), key=lambda trace: bool(trace.refutes))
    by_word = {f"against-{t.refutes}" if t.refutes else f"fresh{n}": t for n, t in enumerate(traces, 1)}
    # The first sequences use the fewest lines, and evict too little to show a policy.
    busiest = max(list(by_word)[:_OPENING_SEQUENCES], key=lambda word: len(set(by_word[word].lines)))
    return by_word[choices.pick("Sequence", {word: item.title for word, item in by_word.items()}, busiest)]


def _example(ways: int) -> AccessTrace:
    """Returns a trace for an atlas that stores none: two passes over one line more than the set holds."""
    return AccessTrace(f"Two passes over {ways + 1} lines", [Access(line) for line in range(ways + 1)] * 2)


def _edited(trace: AccessTrace, cache: str, choices: Choices) -> AccessTrace:
    original = sequence_text(trace.accesses)
    text, observation = choices.text("Edit", "sequence", original, _HINT), choices.value("observation")
    typed = AccessTrace.typed(text, observation, cache) if text else trace
    if text and text != original:
        choices.show_instead("Sequence", TYPED, typed.title)
    return typed if typed.observed or text != original else trace


def _choose_policies(atlas: Atlas, cache: str, stored: Trace | None, choices: Choices) -> list[str]:
    found = atlas.value_or(schema.CACHES[cache].policy, "")
    titles = {name: name for name in (found, *_COMMON_POLICIES)}
    if stored:
        shares = candidates(atlas, cache).items()
        titles = {
            name: f"{name} ({'found, ' * (name == found)}{format_share(share)})" for name, share in shares
        }
    best = found if found in titles else next(iter(titles))
    if stored and stored.refutes:
        return [best, stored.refutes]
    model = choices.pick("Model", titles, best)
    other = choices.pick("Beside", {"alone": "nothing"} | {f"beside-{name}": name for name in titles})
    return [model] if other == "alone" else [model, other.removeprefix("beside-")]


@dataclass(frozen=True)
class _Layout:
    """The size of the cells, and how many accesses fit the figure's width."""

    column: float
    row: float
    label_width: float
    panel_width: float
    abreast: bool
    """Whether two policies stand side by side, and not one above the other."""
    shown: int

    @staticmethod
    def of(figure: Figure, results: list[ReplayResult]) -> "_Layout":
        trace, width = results[0].trace, figure.room - 2 * BLEED - 1
        labels = [label for result in results for label in timeline.row_labels(result).values()]
        label_width = min(max(text_width(label, 11, bold=True) for label in labels) + 8, _MAX_LABEL_WIDTH)
        heights = [timeline.rows_of(result) for result in results]
        free = figure.free_height - _OVERVIEW_HEIGHT - _PANEL_GAP * (len(results) - 1) - 2 * BLEED
        abreast = len(results) > 1 and not figure.narrow and sum(heights) * _MIN_ROW > free
        row = min(max(free / (max(heights) if abreast else sum(heights)), _MIN_ROW), _MAX_ROW)
        panel_width = (width - _PANEL_GAP) / 2 if abreast else width
        names = [tag_name(tag) for tag in set(trace.tags.tolist())] + ["far"] * (not trace.only_near_loads)
        min_column = max(text_width(name, 10) for name in names) + (3 if figure.canvas.printed else 7)
        # The number of the first access is wider than its column.
        room = panel_width - label_width - 4
        shown = min(max(int(room / min_column), 1), len(trace.accesses))
        row = _PRINT_ROW if figure.canvas.printed else row
        return _Layout(min(room / shown, _MAX_COLUMN), row, label_width, panel_width, abreast, shown)

    def draw(
        self, figure: Figure, results: list[ReplayResult], marks: list[list[int]], step: int, start: str
    ) -> None:
        """`start` is the number of the first access to show. Without it, the step is brought into view."""
        length, diagram = len(results[0].outcomes), Diagram(figure)
        first = parse_count(start) - 1 if start else (step - self.shown // 2) * (step >= self.shown - 2)
        first = min(max(first, 0), length - self.shown)
        accesses, left, top = range(first, first + self.shown), self.label_width, 0.0
        figure.scrolling = Scroll("from", first, self.shown, length)
        for result, marked in zip(results, marks, strict=True):
            cell, cursor = QRectF(left, top, self.column, self.row), None if figure.canvas.exported else step
            timeline.Timeline(diagram, result, accesses, cell, self.label_width, marked, cursor).draw()
            if self.abreast:
                left += self.label_width + self.shown * self.column + _PANEL_GAP
            else:
                top += timeline.rows_of(result) * self.row + _PANEL_GAP
        if self.shown < length:
            drawn = diagram.boundingRect()
            width = drawn.right() - self.label_width - 2 * BLEED
            strip = QRectF(self.label_width, drawn.bottom() + 10, width, 12)
            diagram.text(QRectF(0, strip.top(), self.label_width - 6, 12), f"All {length}", 11, align=RIGHT)
            timeline.draw_overview(diagram, strip, results[-1], marks[-1], accesses)
        diagram.present()


def _verdict(atlas: Atlas, cache: str) -> str:
    finding, name = atlas.findings[schema.CACHES[cache].policy], cache_title(cache)
    if not finding.conclusive:
        return f"The {name} policy is inconclusive: {finding.reason}."
    return f"The {name} replacement policy is {finding.value}."


def _comparison(results: list[ReplayResult]) -> str:
    """Says how the policies do against the device or, if the trace was not run, against each other."""
    trace = results[0].trace
    ran = f"This sequence was run on {trace.device}. " * bool(trace.cycles)
    if trace.is_scored:
        count, clauses = (
            f"{len(trace.accesses) - trace.warm_up}{' scored' * bool(trace.warm_up)} accesses",
            [],
        )
        for result in results:
            wrong = result.mispredicted
            verdict = f"is wrong on {len(wrong)} of {count}, first on access {wrong[0] + 1}" if wrong else ""
            clauses.append(f"{result.policy.name} {verdict or f'predicts all {count}'}")
        return f"{ran}Here {', and '.join(clauses)}."
    if len(results) == 1:
        return ran.strip()
    apart = results[1].differences(results[0].outcomes)
    return ran + (f"The two first disagree on access {apart[0] + 1}." if apart else "The two agree.")


def _explain(figure: Figure, trace: AccessTrace, *, has_marks: bool) -> None:
    hit = "+ hit" if trace.only_near_loads else "+ near hit, F far hit, C hit on a copy"
    entries = [(hit, timeline.HIT_COLOUR), ("− miss", timeline.MISS_COLOUR)]
    if has_marks:
        reference = trace.device_kind.lower() if trace.is_scored else "first policy"
        entries.append((f"differs from the {reference} (▼ first)", timeline.WRONG_COLOUR))
    if trace.observed is None or trace.warm_up:
        entries.append(
            ("not measured" if trace.observed is None else "not scored", QColor(figure.theme.unknown))
        )
    figure.legend(Swatches([(name, [colour]) for name, colour in entries]))
    figure.note(
        "Letters are lines of one set. Only hits and misses can be timed, so the ways are the model's. A bar "
        "runs from a line's fill to its eviction, with a dot for each hit."
    )
    if not trace.only_near_loads:
        figure.note(
            "Dashed bars are copies, and ways that stay empty are left out. The operations are st (store), "
            "at (atomic), dis (discard), ef (evict first) and el (evict last)."
        )
    if trace.warm_up:
        figure.note("The model starts empty and the device's set did not, so they may differ at first.")
    figure.hint("Click an access to see what it evicts, or a bar to go to the access that ends it.")


def _table(results: list[ReplayResult], marks: list[list[int]], step: int) -> DetailTable:
    trace = results[0].trace
    columns = {"#": [str(at + 1) for at in range(len(trace.accesses))], "Line": [*map(str, trace.accesses)]}
    if trace.observed is not None:
        columns[trace.device_kind] = list(trace.observed)
    # Both policies may be the same, so the columns are kept in lists.
    headings, cells, highlighted = list(columns), list(columns.values()), set()
    for result, marked in zip(results, marks, strict=True):
        highlighted |= {(at, len(cells)) for at in marked}
        victims = (result.victim_names(at) for at in range(len(result.outcomes)))
        headings.append(result.policy.name)
        cells.append(
            [
                f"{outcome}, {out} out" if out else outcome
                for outcome, out in zip(result.outcomes, victims, strict=True)
            ]
        )
    rows = list(zip(*cells, strict=True))
    actions = [{"step": row[0]} for row in rows]
    return DetailTable("Accesses", headings, rows, actions=actions, highlighted=highlighted, current=step)
