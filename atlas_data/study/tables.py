"""Turns a study's scores and errors into maps, which the CSV and JSON exports write as two tables."""

from typing import Any

import numpy as np

from gematlas.atlas_data.study.model import BANDWIDTH, TRACED, Measurement, Study
from gematlas.atlas_data.study.scores import attempted_subsets, mean_traffic_error, score
from gematlas.atlas_data.study.traffic import QUANTITIES
from gematlas.atlas_data.util.array import Array


def score_maps(study: Study) -> dict[str, Array]:
    """Builds a row for each step and subset. An incomplete score has no figures."""
    rows = [
        (step, part, score(study, step, part)) for part in attempted_subsets(study) for step in study.steps
    ]

    def column(values: list[Any], kind: type, unit: str, description: str) -> Array:
        return Array(np.array(values, kind), ("score",), unit, description)

    def figures(name: str) -> list[Any]:
        return [getattr(scored, name) if scored.complete else None for _, _, scored in rows]

    low, high = ([(pair or (None, None))[end] for pair in figures("interval")] for end in (0, 1))
    maps = {
        "step": column([row[0] for row in rows], str, "", "The step or control."),
        "subset": column([row[1] for row in rows], str, "", "The workloads that are scored."),
        "scored": column([row[2].count for row in rows], int, "", "How many of them have an error."),
        "missing": column([len(row[2].missing) for row in rows], int, "", "How many have none."),
        "mape": column(figures("mape"), float, "%", f"Mean absolute error of the cycles of {study.card}."),
        "mape_low": column(low, float, "%", "Lower end of its 95% bootstrap interval."),
        "mape_high": column(high, float, "%", "Upper end of its 95% bootstrap interval."),
        "correlation": column(figures("correlation"), float, "", "Pearson's, of the cycles."),
        "log_correlation": column(figures("log_correlation"), float, "", "Of their logarithms."),
    }
    for name, quantity in QUANTITIES.items() if study.mode is TRACED else ():
        means = [mean_traffic_error(study, step, part, quantity) for step, part, _ in rows]
        meaning = f"Mean absolute error of the {quantity.title}."
        maps[f"{name}_error"] = column(
            [mean and mean[0] for mean in means], float, quantity.error_unit, meaning
        )
    return maps


def workload_maps(study: Study) -> dict[str, Array]:
    """Builds a row for each workload that has been simulated."""
    rows = list(filter(study.attempted, study.workloads))
    maps = {
        "workload": _column([one.name for one in rows], str, "", "Its name."),
        "group": _column([one.group for one in rows], str, "", "llm, classic, micro or trace."),
        "held_out": _column([one.held_out for one in rows], bool, "", "Whether it is of the held-out half."),
        "card_cycles": _column([one.cycles for one in rows], float, "cycles", f"On {study.card}."),
    }
    for step in study.steps:
        cycles, errors = ([of(one, step) for one in rows] for of in (study.predicted, study.error))
        maps[f"{key_of(step)}_cycles"] = _column(cycles, float, "cycles", f"What `{step}` predicts.")
        maps[f"{key_of(step)}_error"] = _column(
            errors, float, "%", "Positive if that is more than the card's."
        )
    return maps | _traced_maps(study, rows) if study.mode is TRACED else maps


def _traced_maps(study: Study, rows: list[Measurement]) -> dict[str, Array]:
    approximations = [" ".join(one.approximations.splitlines()) for one in rows]
    maps = {
        "summary": _column([one.summary for one in rows], str, "", "What it is."),
        "tensor_cores": _column(
            [one.tensor_cores for one in rows], bool, "", "Whether it uses tensor cores."
        ),
        "large": _column([one.large for one in rows], bool, "", "Whether it tests L2's capacity or copies."),
        "other_card": _column([one.other_card for one in rows], str, "", "Its card, if not the study's."),
        "libraries": _column([one.libraries for one in rows], str, "", "The traced libraries' versions."),
        "approximations": _column(approximations, str, "", "How its trace departs from what the card ran."),
    }
    sources = {"card": [one.traffic for one in rows]}
    sources |= {step: [study.traffic(one, step) for one in rows] for step in study.steps if step != BANDWIDTH}
    for name, quantity in QUANTITIES.items():
        for source, traffics in sources.items():
            values = [traffic and quantity.of(traffic) for traffic in traffics]
            meaning = f"{quantity.title} {'on the card' if source == 'card' else f'under `{source}`'}."
            maps[f"{key_of(source)}_{name}"] = _column(values, float, quantity.unit, meaning)
    return maps


def _column(values: list[Any], kind: type, unit: str, description: str) -> Array:
    return Array(np.array(values, kind), ("simulated workload",), unit, description)


def key_of(step: str) -> str:
    return step.replace("-", "_")
