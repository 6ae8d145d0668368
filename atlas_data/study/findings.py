"""Turns a study's scores into findings."""

from collections import Counter

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Finding, inconclusive, measured
from gematlas.atlas_data.study.model import BASELINE, FULL_MODEL, STEPS, Study
from gematlas.atlas_data.study.scores import HELD_OUT, SUBSETS, Score, gain, mape_without, members, score
from gematlas.atlas_data.study.tables import key_of

_EVIDENCE = "run_cycles"


def study_findings(study: Study) -> dict[str, Finding]:
    found: dict[str, Finding] = {
        schema.SIMULATION_CARD: measured(
            study.card,
            "",
            "The card whose findings configured the simulator, and whose cycles it is scored against.",
            "card",
        ),
        schema.SIMULATION_SIMULATOR: measured(
            study.simulator or "unknown", "", "The version that the simulator reported.", _EVIDENCE
        ),
    }
    subsets = [subset for subset in SUBSETS if subset != "micro" and members(study, subset)]
    scores = {subset: score(study, FULL_MODEL, subset) for subset in subsets}
    for subset, scored in scores.items():
        found[schema.SIMULATION_MAPE(subset)] = _mape(scored, FULL_MODEL, subset)
    for subset, scored in scores.items():
        found[schema.SIMULATION_CORRELATION(subset)] = _correlation(scored, subset)
    if HELD_OUT in subsets:
        for step in STEPS:
            if step != FULL_MODEL:
                key = schema.SIMULATION_STEP_MAPE(key_of(step))
                found[key] = _mape(score(study, step, HELD_OUT), step, HELD_OUT)
        found[schema.SIMULATION_GAIN] = _gain(study)
        if study.basis.knows(schema.LAUNCH_IN_STREAM, schema.LAUNCH_IN_GRAPH):
            found[schema.SIMULATION_IN_GRAPH_MAPE] = _in_graph(study)
    return found


def shortfall(scored: Score) -> str:
    """Says why a score is incomplete, as in `3 of 14 are missing (2 timed out, 1 failed)`."""
    reasons = ", ".join(f"{count} {reason}" for reason, count in Counter(scored.missing.values()).items())
    missing = len(scored.missing)
    return f"{missing} of {scored.count + missing} {'is' if missing == 1 else 'are'} missing ({reasons})"


def _mape(scored: Score, step: str, subset: str) -> Finding:
    if not scored.complete:
        rest = f"; the other {scored.count} give {scored.mape:.1f}%" if scored.count else ""
        return inconclusive(shortfall(scored) + rest, _EVIDENCE)
    method = f"Mean absolute error of the cycles of {scored.count} {SUBSETS[subset].title}, {_under(step)}"
    return measured(scored.mape, "%", method + _within(scored.interval), _EVIDENCE)


def _correlation(scored: Score, subset: str) -> Finding:
    if not scored.complete:
        return inconclusive(shortfall(scored), _EVIDENCE)
    if scored.correlation is None or scored.log_correlation is None:
        return inconclusive("it takes three workloads, with cycles that differ", _EVIDENCE)
    method = (
        f"Pearson's correlation of simulated and real cycles of {scored.count} {SUBSETS[subset].title}, "
        f"{_under(FULL_MODEL)}; that of their logarithms is {scored.log_correlation:.3f}."
    )
    return measured(scored.correlation, "", method, _EVIDENCE)


def _gain(study: Study) -> Finding:
    gained = gain(study, FULL_MODEL, BASELINE, HELD_OUT)
    if gained is None:
        return inconclusive("it takes the baseline's error and the full model's, both complete", _EVIDENCE)
    method = "How far the full model's held-out error lies below the baseline's, as a share of that"
    return measured(gained[0], "%", method + _within(gained[1]), _EVIDENCE)


def _in_graph(study: Study) -> Finding:
    """Scores the model at a graph's launch cost, since a costly launch makes other errors look small."""
    saved = study.basis.value(schema.LAUNCH_IN_STREAM) - study.basis.value(schema.LAUNCH_IN_GRAPH)
    mape = mape_without(study, FULL_MODEL, HELD_OUT, saved)
    if mape is None:
        return inconclusive("it takes the full model's held-out error, complete", _EVIDENCE)
    method = (
        f"The full model's held-out error, with the {saved:,.0f} cycles that a CUDA graph saves on each "
        "launch taken off both the simulator's cycles and the card's."
    )
    return measured(mape, "%", method, _EVIDENCE)


def _under(step: str) -> str:
    return "with the full export and its plug-in" if step == FULL_MODEL else f"for `{step}`"


def _within(interval: tuple[float, float] | None) -> str:
    return "; 95% interval {:.1f} to {:.1f}, by resampling workloads.".format(*interval) if interval else "."
