"""From repeated samples to one number and its spread."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.model.finding import Finding, inconclusive, measured
from gematlas.engine.measure.errors import InconclusiveError

_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826
_OUTLIER_SIGMAS = 5
_FEWEST_SAMPLES = 3
_LEVELS_APART_SIGMAS = 6


class Estimate(NamedTuple):
    mean: float
    spread: float


def _sigma(values: NDArray[Any]) -> float:
    return _SIGMAS_PER_MEDIAN_DEVIATION * float(np.median(np.abs(values - np.median(values))))


def estimate(samples: ArrayLike) -> Estimate:
    """The mean and standard deviation of the samples that are not outliers."""
    values = np.asarray(samples, np.float64).ravel()
    values = values[np.isfinite(values) & (values > 0)]
    if len(values) < _FEWEST_SAMPLES:
        raise InconclusiveError(f"there are only {len(values)} valid samples")
    kept = values[np.abs(values - np.median(values)) <= _OUTLIER_SIGMAS * _sigma(values)]
    return Estimate(float(kept.mean()), float(kept.std()))


def corrected(samples: ArrayLike, overhead: ArrayLike, method: str, evidence: str) -> Finding:
    """A latency with the control window's time taken off, and kept as timed beside it."""
    try:
        raw, cost = estimate(samples), estimate(overhead)
    except InconclusiveError as error:
        return inconclusive(str(error), evidence)
    trust = {"uncertainty": round(raw.spread, 1), "raw": round(raw.mean, 1)}
    return measured(round(raw.mean - cost.mean, 1), "cycles", method, evidence, **trust)


def rates(transfers: NDArray[np.int64], unit: str) -> NDArray[np.float64]:
    """The last axis of `ProbeContext.transfers` as GB/s, or as bytes a cycle for any other unit."""
    time = transfers[..., 2 if unit == "GB/s" else 1]
    return np.asarray(transfers[..., 0] / np.where(time > 0, time, np.nan))


def rate(transfers: NDArray[np.int64], unit: str, method: str, evidence: str) -> Finding:
    try:
        found = estimate(rates(transfers, unit))
    except InconclusiveError as error:
        return inconclusive(str(error), evidence)
    return measured(round(found.mean, 1), unit, method, evidence, uncertainty=round(found.spread, 1))


def two_levels(samples: ArrayLike, apart: float) -> float | None:
    """The threshold between the samples' two levels, or None unless they lie clearly `apart`."""
    values = np.sort(np.asarray(samples, np.float64).ravel())
    values = np.clip(values, *np.quantile(values, [0.01, 0.99]))
    below = np.arange(1, len(values))
    sums = np.cumsum(values)[:-1]
    # Otsu's cut: the one that leaves most variance between the two sides.
    gaps = (values.sum() - sums) / (len(values) - below) - sums / below
    low, high = np.split(values, [1 + int(np.argmax(below * (len(values) - below) * gaps**2))])
    distance = np.median(high) - np.median(low)
    if distance < max(apart, _LEVELS_APART_SIGMAS * (_sigma(low) + _sigma(high)) / 2):
        return None
    return float(np.median(low) + distance / 2)
