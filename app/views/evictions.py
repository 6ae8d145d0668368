"""One set's ways against time. The card shows only hits and misses, so the ways are a model's."""

import math
from itertools import product

from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor

from gematlas.app.support.formatting import format_share, format_trust
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.diagram import Diagram
from gematlas.app.views.figure import Figure
from gematlas.app.views.reading import cache_title, missing
from gematlas.app.views.stories import Story, Telling, spelled
from gematlas.app.views.timeline import (
    COLUMN,
    HIT_COLOUR,
    LABELS,
    MISS_COLOUR,
    ROW,
    WRONG_COLOUR,
    Band,
    rows_of,
)
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model.policy_trials import (
    Trace,
    candidates,
    stored_traces,
    stored_trials,
    traced_caches,
)

_WIDEST_BAND = 52
_ROWS_ON_A_PAGE = 32
_OPENING_SEQUENCES = 5
_HINT = "Lines of one set, such as: A..Q A   or, in L2: A@far store:A A@far"


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    caches = sorted(traced_caches(atlas), key=lambda cache: cache != "l2")
    if not caches:
        raise missing(atlas, "replacement", "access sequences")
    cache = choices.pick("Cache", {name: cache_title(name) for name in caches})
    trace = _stored(atlas, cache, choices)
    story = Story.stored(atlas, trace)
    names = _models(atlas, cache, trace, choices)
    text = choices.text("Edit", "sequence", spelled(story.accesses), _HINT)
    observation = choices.value("observation")
    if text and ((typed := Story.typed(text, observation, cache)).seen or text != spelled(story.accesses)):
        story = typed
    ways = stored_trials(atlas, cache).ways
    tellings = [Telling.of(atlas, cache, story, policy_named(name, ways)) for name in names]
    scored = story.seen is not None and story.settle < len(story.accesses)
    marks = [item.wrong if scored else item.differences(tellings[0].outcomes) for item in tellings]
    length = len(story.accesses)
    evictions = (at for at in range(story.settle, length) if tellings[0].gone(at))
    opening = min((marked[0] for marked in marks if marked), default=next(evictions, length - 1))
    step = choices.number("Step", "step", range(1, length + 1), opening + 1) - 1

    figure.heading(f"one set of the {cache_title(cache)}, {story.title[0].lower()}{story.title[1:]}")
    if story.simulated and not atlas.card.simulated:
        figure.mark("SIMULATED: this sequence ran on a software twin, not on a card.")
    _lay_out(Diagram(figure), tellings, marks, step)
    _legend(figure, story, scored)
    figure.note(
        " ".join([f"Access {step + 1}, {story.accesses[step]}.", *(item.explain(step) for item in tellings)]),
        strong=True,
    )
    figure.note(" ".join(filter(None, [_verdict(atlas, cache), *_scores(tellings, scored)])))
    figure.note(_how_to_read(story))


def _stored(atlas: Atlas, cache: str, choices: Choices) -> Trace:
    traces = sorted(stored_traces(atlas, cache), key=lambda trace: bool(trace.refutes))
    by_word = {f"against-{t.refutes}" if t.refutes else f"fresh{n}": t for n, t in enumerate(traces, 1)}
    # The first sequences use the fewest lines, and evict too little to show a policy.
    busy = max(list(by_word)[:_OPENING_SEQUENCES], key=lambda word: len(set(by_word[word].lines)))
    return by_word[choices.pick("Stored", {word: item.title for word, item in by_word.items()}, busy)]


def _models(atlas: Atlas, cache: str, trace: Trace, choices: Choices) -> list[str]:
    shares = candidates(atlas, cache)
    found = atlas.value(f"{cache}.policy") if atlas.knows(f"{cache}.policy") else None
    best = found if found in shares else next(iter(shares))
    if trace.refutes:
        return [best, trace.refutes]
    titles = {name: f"{name} ({'found, ' * (name == found)}{format_share(shares[name])})" for name in shares}
    model = choices.pick("Model", titles, best)
    other = choices.pick("Beside", {"alone": "nothing"} | {f"beside-{name}": name for name in shares})
    return [model] if other == "alone" else [model, other.removeprefix("beside-")]


def _lay_out(sheet: Diagram, tellings: list[Telling], marks: list[list[int]], step: int) -> None:
    """Draws the page that holds the step. Two policies stand side by side if they are tall or short."""
    length, rows = len(tellings[0].outcomes), max(map(rows_of, tellings))
    abreast = len(tellings) > 1 and (2 * rows > _ROWS_ON_A_PAGE or 2 * length <= _WIDEST_BAND)
    width = math.ceil(length / math.ceil(length / (_WIDEST_BAND // 2 if abreast else _WIDEST_BAND)))
    page = width if abreast else width * max(int(_ROWS_ON_A_PAGE / rows / len(tellings)), 1)
    first = step // page * page
    bands = [range(at, min(at + width, length)) for at in range(first, min(first + page, length), width)]
    stride = QPointF(width * COLUMN + LABELS + 30, 0) if abreast else QPointF(0, rows * ROW)
    for index, ((telling, marked), band) in enumerate(product(zip(tellings, marks, strict=True), bands)):
        Band(sheet, telling, band, stride * index, marked, step).draw()
    sheet.present()


def _legend(figure: Figure, story: Story, scored: bool) -> None:
    hit = "+ hit" if story.plain else "+ near hit, F far hit, C hit on a copy"
    reference = ("twin" if story.simulated else "card") if scored else "first policy"
    entries = [
        (hit, HIT_COLOUR),
        ("− miss", MISS_COLOUR),
        (f"differs from the {reference}; ▼ first", WRONG_COLOUR),
    ]
    if story.seen is None or story.settle:
        entries.append(("not measured" if story.seen is None else "not scored", QColor(figure.theme.unknown)))
    figure.legend(Swatches([(name, [colour]) for name, colour in entries]))


def _verdict(atlas: Atlas, cache: str) -> str:
    finding = atlas.findings[f"{cache}.policy"]
    if not finding.conclusive:
        return f"The policy is inconclusive: {finding.reason}."
    trust = format_trust(finding)
    return f"The policy found is {finding.value}{f' ({trust})' if trust else ''}."


def _scores(tellings: list[Telling], scored: bool) -> list[str]:
    story, sentences = tellings[0].story, []
    count = f"{len(story.accesses) - story.settle}{' scored' * bool(story.settle)} accesses"
    if story.cycles:
        sentences.append(f"This sequence was run on {story.device}.")
    for telling in tellings if scored else []:
        name, wrong = telling.policy.name, telling.wrong
        verdict = f"is wrong on {len(wrong)} of {count}, first on access {wrong[0] + 1}" if wrong else ""
        sentences.append(f"Here {name} {verdict or f'predicts all {count}'}.")
    if len(tellings) > 1:
        apart = tellings[1].differences(tellings[0].outcomes)
        sentences.append(f"The two first disagree on access {apart[0] + 1}." if apart else "The two agree.")
    return sentences


def _how_to_read(story: Story) -> str:
    text = (
        "Letters are lines of the set. Only hits and misses can be timed: the bars are the model's, each a "
        "line's stay in a way from its fill to its eviction, with a dot for each hit."
    )
    if not story.plain:
        text += (
            " Dashed bars are copies; of two sets, ways that stay empty are left out. "
            "st: store, at: atomic, dis: discard, ef: evict first, el: evict last."
        )
    return text + " The model starts empty and the set did not, which alone can make them differ." * bool(
        story.settle
    )
