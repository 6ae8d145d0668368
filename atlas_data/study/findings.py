"""Turns a study's scores into findings."""

from collections import Counter
from statistics import median

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Finding, inconclusive, measured
from gematlas.atlas_data.study.model import BASELINE, FULL_MODEL, PTX, Study
from gematlas.atlas_data.study.scores import (
    HELD_OUT,
    Score,
    gain,
    mape_without,
    mean_traffic_error,
    members,
    score,
    subset_title,
)
from gematlas.atlas_data.study.tables import key_of
from gematlas.atlas_data.study.traffic import QUANTITIES, Quantity

_EVIDENCE = "run_cycles"


def study_findings(study: Study) -> dict[str, Finding]:
    subsets = [subset for subset in study.mode.subsets if subset != "micro" and members(study, subset)]
    scores = {subset: score(study, FULL_MODEL, subset) for subset in subsets}
    return _ptx_findings(study, scores) if study.mode is PTX else _traced_findings(study, scores)


def _ptx_findings(study: Study, scores: dict[str, Score]) -> dict[str, Finding]:
    found = _provenance(study, schema.SIMULATION_CARD, schema.SIMULATION_SIMULATOR)
    for subset in scores:
        found[schema.SIMULATION_MAPE(subset)] = _mape(study, FULL_MODEL, subset)
    for subset, scored in scores.items():
        found[schema.SIMULATION_CORRELATION(subset)] = _correlation(study, scored, subset)
    if HELD_OUT in scores:
        for step in _other_steps(study):
            found[schema.SIMULATION_STEP_MAPE(key_of(step))] = _mape(study, step, HELD_OUT)
        found[schema.SIMULATION_GAIN] = _gain(study)
        if study.basis.knows(schema.LAUNCH_IN_STREAM, schema.LAUNCH_IN_GRAPH):
            found[schema.SIMULATION_IN_GRAPH_MAPE] = _in_graph(study)
    return found


def _traced_findings(study: Study, scores: dict[str, Score]) -> dict[str, Finding]:
    found = _provenance(study, schema.TRACED_CARD, schema.TRACED_SIMULATOR)
    for subset in scores:
        found[schema.TRACED_MAPE(subset)] = _mape(study, FULL_MODEL, subset)
    for subset, scored in scores.items():
        if scored.complete and scored.interval:
            found[schema.TRACED_MAPE_INTERVAL(subset)] = _interval(study, scored.interval)
    for subset, scored in scores.items():
        found[schema.TRACED_CORRELATION(subset)] = _correlation(study, scored, subset)
    for subset in filter(schema.TRACED_MAIN_SUBSETS.__contains__, scores):
        for step in _other_steps(study):
            found[schema.TRACED_STEP_MAPE(key_of(step), subset)] = _mape(study, step, subset)
    if HELD_OUT in scores:
        found[schema.TRACED_GAIN] = _gain(study)
        if (gained := gain(study, FULL_MODEL, BASELINE, HELD_OUT)) and gained[1]:
            found[schema.TRACED_GAIN_INTERVAL] = _interval(study, gained[1])
    for subset in filter(schema.TRACED_MAIN_SUBSETS.__contains__, scores):
        found[schema.TRACED_MEDIAN_CYCLES(subset)] = _median_cycles(study, subset)
    for name, quantity in QUANTITIES.items():
        for subset in filter(schema.TRACED_MAIN_SUBSETS.__contains__, scores):
            found[schema.TRACED_TRAFFIC_ERRORS[name](subset)] = _traffic_error(study, subset, quantity)
    return found


def _provenance(study: Study, card: str, simulator: str) -> dict[str, Finding]:
    method = "The card whose findings configured the simulator, and whose cycles it is scored against."
    if others := sum(bool(one.other_card) for one in filter(study.attempted, study.workloads)):
        method = (
            f"The card whose findings configured the simulator. {others} of the traces are of another card."
        )
    version = study.simulator or "unknown"
    return {
        card: measured(study.card, "", method, "card"),
        simulator: measured(
            version, "", f"The version that the simulator reported. {study.note}".strip(), _EVIDENCE
        ),
    }


def _other_steps(study: Study) -> list[str]:
    return [step for step in study.steps if step != FULL_MODEL]


def shortfall(scored: Score) -> str:
    """Says why a score is incomplete, as in `3 of 14 are missing (2 timed out, 1 failed)`."""
    reasons = ", ".join(f"{count} {reason}" for reason, count in Counter(scored.missing.values()).items())
    missing = len(scored.missing)
    return f"{missing} of {scored.count + missing} {'is' if missing == 1 else 'are'} missing ({reasons})"


def _mape(study: Study, step: str, subset: str) -> Finding:
    scored = score(study, step, subset)
    if not scored.complete:
        rest = f"; the other {scored.count} give {scored.mape:.1f}%" if scored.count else ""
        return inconclusive(shortfall(scored) + rest, _EVIDENCE)
    method = (
        f"Mean absolute error of the cycles of {scored.count} {subset_title(study, subset)}, {_under(step)}"
    )
    return measured(scored.mape, "%", method + _within(study, scored.interval), _EVIDENCE)


def _interval(study: Study, ends: tuple[float, float]) -> Finding:
    return measured(list(ends), "%", f"The 95% interval, by resampling {study.mode.noun}s.", _EVIDENCE)


def _median_cycles(study: Study, subset: str) -> Finding:
    chosen = members(study, subset)
    cycles = [one.cycles for one in chosen if one.cycles]
    if len(cycles) < len(chosen):
        return inconclusive(
            f"{len(chosen) - len(cycles)} of {len(chosen)} have no counters", "workload_cycles"
        )
    method = f"The median of the card's cycles for {len(chosen)} {subset_title(study, subset)}."
    return measured(median(cycles), "cycles", method, "workload_cycles")


def _traffic_error(study: Study, subset: str, quantity: Quantity) -> Finding:
    evidence = "run_dram_read_bytes"
    if (mean := mean_traffic_error(study, FULL_MODEL, subset, quantity)) is None:
        return inconclusive(
            "it takes the counters and the full model's run of every one, and some reads", evidence
        )
    method = (
        f"Mean absolute error of the {quantity.title} of {mean[1]} {subset_title(study, subset)} against "
        f"Nsight Compute's counters, {_under(FULL_MODEL)}."
    )
    return measured(mean[0], quantity.error_unit, method, evidence)


def _correlation(study: Study, scored: Score, subset: str) -> Finding:
    if not scored.complete:
        return inconclusive(shortfall(scored), _EVIDENCE)
    if scored.correlation is None or scored.log_correlation is None:
        return inconclusive(f"it takes three {study.mode.noun}s, with cycles that differ", _EVIDENCE)
    method = (
        f"Pearson's correlation of simulated and real cycles of {scored.count} "
        f"{subset_title(study, subset)}, {_under(FULL_MODEL)}; that of their logarithms is "
        f"{scored.log_correlation:.3f}."
    )
    return measured(scored.correlation, "", method, _EVIDENCE)


def _gain(study: Study) -> Finding:
    gained = gain(study, FULL_MODEL, BASELINE, HELD_OUT)
    if gained is None:
        return inconclusive("it takes the baseline's error and the full model's, both complete", _EVIDENCE)
    method = "How far the full model's held-out error lies below the baseline's, as a share of that"
    return measured(gained[0], "%", method + _within(study, gained[1]), _EVIDENCE)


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


def _within(study: Study, interval: tuple[float, float] | None) -> str:
    if interval is None:
        return "."
    return f"; 95% interval {interval[0]:.1f} to {interval[1]:.1f}, by resampling {study.mode.noun}s."
