"""Reduces repeated samples to one number and its spread."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.model.finding import Finding, inconclusive, measured
from gematlas.engine.measure.errors import InconclusiveError

_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826
_OUTLIER_SIGMAS = 5
"""Fewer than one normal sample in a million lies further from the median."""
_MIN_SAMPLES = 3
"""With fewer samples, the median cannot reject an outlier."""
_MIN_GAP_SIGMAS = 6
"""Halfway between two levels this far apart, a threshold misjudges about one sample in a thousand."""


class Estimate(NamedTuple):
    mean: float
    spread: float


def robust_sigma(values: NDArray[Any]) -> float:
    """Estimates the standard deviation from the median absolute deviation, which outliers do not move."""
    return _SIGMAS_PER_MEDIAN_DEVIATION * float(np.median(np.abs(values - np.median(values))))


def estimate(samples: ArrayLike) -> Estimate:
    """Returns the mean and standard deviation of the samples that are not outliers."""
    values = np.asarray(samples, np.float64).ravel()
    values = values[np.isfinite(values) & (values > 0)]
    if len(values) < _MIN_SAMPLES:
        raise InconclusiveError(f"there are only {len(values)} valid samples")
    kept = values[np.abs(values - np.median(values)) <= _OUTLIER_SIGMAS * robust_sigma(values)]
    return Estimate(float(kept.mean()), float(kept.std()))


def _pooled(samples: ArrayLike, groups: NDArray[Any]) -> Estimate:
    labels, weights = np.unique(groups, return_counts=True)
    means, spreads = np.transpose([estimate(np.asarray(samples)[groups == label]) for label in labels])
    mean = float(np.average(means, weights=weights))
    return Estimate(mean, float(np.sqrt(np.average(spreads**2 + (means - mean) ** 2, weights=weights))))


def corrected(
    samples: ArrayLike, overhead: ArrayLike, method: str, evidence: str, groups: NDArray[Any] | None = None
) -> Finding:
    """Returns a latency less the timing overhead. With `groups`, outliers are judged within each group."""
    try:
        raw, cost = estimate(samples) if groups is None else _pooled(samples, groups), estimate(overhead)
    except InconclusiveError as error:
        return inconclusive(str(error), evidence)
    trust = {"uncertainty": round(raw.spread, 1), "raw": round(raw.mean, 1)}
    return measured(round(raw.mean - cost.mean, 1), "cycles", method, evidence, **trust)


def rates(transfers: NDArray[np.int64], unit: str) -> NDArray[np.float64]:
    """Returns the last axis of `ProbeContext.transfers` as GB/s, or as bytes a cycle for any other unit."""
    time = transfers[..., 2 if unit == "GB/s" else 1]
    return np.asarray(transfers[..., 0] / np.where(time > 0, time, np.nan))


def rate(transfers: NDArray[np.int64], unit: str, method: str, evidence: str) -> Finding:
    try:
        found = estimate(rates(transfers, unit))
    except InconclusiveError as error:
        return inconclusive(str(error), evidence)
    return measured(round(found.mean, 1), unit, method, evidence, uncertainty=round(found.spread, 1))
