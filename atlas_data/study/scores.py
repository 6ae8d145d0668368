"""Summarises a study's errors over groups of workloads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.study.model import Group, Measurement, Study
from gematlas.atlas_data.study.traffic import Quantity

HELD_OUT = "held_out"
_RESAMPLES = 2000
_MIN_WORKLOADS = 3
"""Two points always lie on a line, so a correlation or a bootstrap interval needs three."""
_SCORED_GROUPS = (Group.LLM, Group.CLASSIC)


@dataclass(frozen=True)
class Subset:
    title: str
    """It has a place for the noun of the study's mode."""
    holds: Callable[[Measurement], bool]


SUBSETS = {
    HELD_OUT: Subset("held-out {}s", lambda one: one.group in _SCORED_GROUPS and one.held_out),
    "tuning": Subset("tuning {}s", lambda one: one.group in _SCORED_GROUPS and not one.held_out),
    "all": Subset("{}s", lambda one: one.group in _SCORED_GROUPS),
    "llm": Subset("LLM operators", lambda one: one.group is Group.LLM),
    "tensor_cores": Subset(
        "{}s on tensor cores", lambda one: one.group in _SCORED_GROUPS and one.tensor_cores
    ),
    "large": Subset("{}s that test L2", lambda one: one.group in _SCORED_GROUPS and one.large),
    "traces": Subset("traces", lambda one: one.group is Group.TRACE),
    "micro": Subset("microbenchmarks", lambda one: one.group is Group.MICRO),
}


@dataclass(frozen=True)
class Score:
    """A score over the workloads that have a result. It describes its subset only if it is `complete`."""

    count: int
    missing: Mapping[str, str]
    """The workloads that have no result, each with the reason."""
    mape: float | None = None
    """The mean absolute percentage error."""
    interval: tuple[float, float] | None = None
    """The 95% bootstrap interval of the MAPE, from resampling workloads."""
    correlation: float | None = None
    """Pearson's correlation of the cycles, as Accel-Sim's own correlator computes it."""
    log_correlation: float | None = None
    """The correlation of their logarithms, which a few long workloads cannot dominate."""

    @property
    def complete(self) -> bool:
        return self.count > 0 and not self.missing


def subset_title(study: Study, subset: str) -> str:
    return SUBSETS[subset].title.format(study.mode.noun)


def members(study: Study, subset: str) -> list[Measurement]:
    return [workload for workload in study.workloads if SUBSETS[subset].holds(workload)]


def attempted_subsets(study: Study) -> list[str]:
    return [subset for subset in study.mode.subsets if any(map(study.attempted, members(study, subset)))]


def score(study: Study, step: str, subset: str) -> Score:
    chosen = members(study, subset)
    missing = {one.name: reason for one in chosen if (reason := study.lack(one, step))}
    scored = [one for one in chosen if one.name not in missing]
    if not scored:
        return Score(0, missing)
    real = np.array([one.cycles for one in scored], float)
    predicted = np.array([study.predicted(one, step) for one in scored], float)
    errors = _absolute_errors(study, scored, step)
    return Score(
        len(scored),
        missing,
        float(errors.mean()),
        _interval(_resampled_means(errors)) if len(scored) >= _MIN_WORKLOADS else None,
        _correlation(real, predicted),
        _correlation(np.log(real), np.log(predicted)),
    )


def traffic_error(study: Study, workload: Measurement, step: str, quantity: Quantity) -> float | None:
    simulated = study.traffic(workload, step)
    return quantity.error(simulated, workload.traffic) if simulated and workload.traffic else None


def mean_traffic_error(study: Study, step: str, subset: str, quantity: Quantity) -> tuple[float, int] | None:
    """Returns the mean absolute error, and how many workloads have the quantity on the card.

    The result is None unless all workloads were counted and simulated.
    """
    chosen = members(study, subset)
    if not all(one.traffic and study.traffic(one, step) for one in chosen):
        return None
    errors = [error for one in chosen if (error := traffic_error(study, one, step, quantity)) is not None]
    return (float(np.abs(errors).mean()), len(errors)) if errors else None


def gain(study: Study, step: str, other: str, subset: str) -> tuple[float, tuple[float, float] | None] | None:
    """Returns how far a step's MAPE lies below another's, in per cent of the latter, with its 95% interval.

    Both are resampled on the same workloads. The result is None unless both scores are complete.
    """
    chosen = members(study, subset)
    if not chosen or any(study.lack(one, each) for one in chosen for each in (step, other)):
        return None
    ours, theirs = (_absolute_errors(study, chosen, each) for each in (step, other))
    if not theirs.any():
        return None
    interval = None
    if len(chosen) >= _MIN_WORKLOADS and (resampled := _resampled_means(theirs)).all():
        interval = _interval(100 * (1 - _resampled_means(ours) / resampled))
    return float(100 * (1 - ours.mean() / theirs.mean())), interval


def mape_without(study: Study, step: str, subset: str, launch_cycles: float) -> float | None:
    """Returns the MAPE after subtracting this many cycles per launch from both sides.

    The result is None if a workload has no result, or no cycles left.
    """
    errors = []
    for one in members(study, subset):
        error, cycles = study.error(one, step), one.cycles or 0
        if error is None or (left := cycles - one.launches * launch_cycles) <= 0:
            return None
        errors.append(abs(error) * cycles / left)
    return float(np.mean(errors)) if errors else None


def _absolute_errors(study: Study, workloads: Sequence[Measurement], step: str) -> NDArray[np.float64]:
    return np.array([abs(study.error(one, step) or 0) for one in workloads], float)


def _resampled_means(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns bootstrap means.

    The draws depend only on the count, so a score repeats and two steps are paired.
    """
    rng = np.random.default_rng(0)
    batch = max(1, min(_RESAMPLES, 1_000_000 // len(values)))
    draws = (rng.choice(values, (batch, len(values))).mean(axis=1) for _ in range(0, _RESAMPLES, batch))
    return np.concatenate(list(draws))


def _interval(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(values, (2.5, 97.5))
    return float(low), float(high)


def _correlation(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    if len(one) < _MIN_WORKLOADS or not np.ptp(one) or not np.ptp(other):
        return None
    return float(np.corrcoef(one, other)[0, 1])
