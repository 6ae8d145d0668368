"""Turns a study's scores and errors into maps, which the CSV and JSON exports write as two tables."""

from typing import Any

import numpy as np

from gematlas.atlas_data.study.model import STEPS, Study
from gematlas.atlas_data.study.scores import attempted_subsets, score
from gematlas.atlas_data.util.array import Array


def score_maps(study: Study) -> dict[str, Array]:
    """Builds a row for each step and subset. An incomplete score has no figures."""
    rows = [(step, part, score(study, step, part)) for part in attempted_subsets(study) for step in STEPS]

    def column(values: list[Any], kind: type, unit: str, description: str) -> Array:
        return Array(np.array(values, kind), ("score",), unit, description)

    def figures(name: str) -> list[Any]:
        return [getattr(scored, name) if scored.complete else None for _, _, scored in rows]

    low, high = ([(pair or (None, None))[end] for pair in figures("interval")] for end in (0, 1))
    return {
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


def workload_maps(study: Study) -> dict[str, Array]:
    """Builds a row for each workload that has been simulated."""
    rows = list(filter(study.attempted, study.workloads))

    def column(values: list[Any], kind: type, unit: str, description: str) -> Array:
        return Array(np.array(values, kind), ("simulated workload",), unit, description)

    maps = {
        "workload": column([one.name for one in rows], str, "", "Its name."),
        "group": column([one.group for one in rows], str, "", "llm, classic, micro or trace."),
        "held_out": column([one.held_out for one in rows], bool, "", "Whether it is of the held-out half."),
        "card_cycles": column([one.cycles for one in rows], float, "cycles", f"On {study.card}."),
    }
    for step in STEPS:
        cycles, errors = ([of(one, step) for one in rows] for of in (study.predicted, study.error))
        maps[f"{key_of(step)}_cycles"] = column(cycles, float, "cycles", f"What `{step}` predicts.")
        maps[f"{key_of(step)}_error"] = column(
            errors, float, "%", "Positive if that is more than the card's."
        )
    return maps


def key_of(step: str) -> str:
    return step.replace("-", "_")
