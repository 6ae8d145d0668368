"""The accuracy view's numbers, as tables for the window and for CSV."""

from collections.abc import Sequence

from gematlas.app.support.formatting import NO_VALUE
from gematlas.app.views.accuracy.plots import marked_name
from gematlas.app.views.explanation import DetailTable
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.study.model import BANDWIDTH, TRACED, Measurement, Study
from gematlas.atlas_data.study.scores import score
from gematlas.atlas_data.study.traffic import QUANTITIES
from gematlas.atlas_data.util.text import one_line


def workloads_table(study: Study, step: str, workloads: Sequence[Measurement]) -> DetailTable:
    rows, tips = [], []
    for one in sorted(workloads, key=lambda one: not one.held_out):
        error = study.error(one, step)
        cycles = f"{one.cycles:,.0f}" if one.cycles else NO_VALUE
        rows.append((marked_name(one), cycles, study.lack(one, step) if error is None else f"{error:+.1f}%"))
        half = "It was held out." if one.held_out else "It was not held out."
        lines = [*[f"{one.summary}."] * bool(one.summary), half, *one.approximations.splitlines()]
        tips.append("\n".join(map(one_line, lines)))
    noun = study.mode.noun
    caption = f"The card's cycles, and the error of the prediction. Held-out {noun}s come first."
    return DetailTable(f"{noun.title()}s", (noun.title(), "Cycles", "Error"), rows, caption, tips=tips)


def scores_table(study: Study, subset: str) -> DetailTable:
    rows = []
    for step, title in study.steps.items():
        scored = score(study, step, subset)
        has_correlation = scored.complete and scored.correlation is not None
        error = f"{scored.mape:.1f}%" if scored.complete else "incomplete"
        rows.append((title, error, f"{scored.correlation:.3f}" if has_correlation else NO_VALUE))
    caption = "The mean absolute error of each step, and the correlation r of its cycles with the card's."
    return DetailTable("Steps", ("Step", "Error", "r"), rows, caption)


def csv_table(study: Study, workloads: Sequence[Measurement]) -> Table:
    columns = ["workload", "group", "held out", "card (cycles)", "spread (cycles)"]
    columns += [heading for step in study.steps for heading in (f"{step} (cycles)", f"{step} error (%)")]
    rows = [
        [one.name, one.group.value, one.held_out, one.cycles, one.spread]
        + [of(one, step) for step in study.steps for of in (study.predicted, study.error)]
        for one in workloads
    ]
    if study.mode is TRACED:
        steps = [step for step in study.steps if step != BANDWIDTH]
        columns += [
            f"{source} {each.title} ({each.unit})"
            for each in QUANTITIES.values()
            for source in ("card", *steps)
        ]
        columns.append("approximations")
        for row, one in zip(rows, workloads, strict=True):
            traffics = [one.traffic, *(study.traffic(one, step) for step in steps)]
            row += [
                each.of(traffic) if traffic else None for each in QUANTITIES.values() for traffic in traffics
            ]
            row.append(" ".join(one.approximations.splitlines()))
    return Table("accuracy", columns, rows)
