"""From the clock stamps around a workload's runs to its cycles."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.finding import Finding, measured
from gematlas.engine.inference.errors import InconclusiveError
from gematlas.engine.inference.samples import estimate

_WARM_UP_RUNS = 4
_CLOCK_TOLERANCE = 0.05
_LEAST_KEPT = 0.75
_METHOD = "Median gap between clock stamps around a run with cold caches, less the gap around nothing."


def run_cycles(stamps: NDArray[np.int64], clock_mhz: int) -> tuple[NDArray[np.float32], float]:
    """The cycles of each run that was made at the card's clock, and the empty gap that was taken off them.

    `stamps` is by run, stamp, SM and (cycles, ns), and 0 where an SM took none. The workload lies between
    the second and third stamp of a run, and nothing between the first and second.
    """
    stamps = np.ma.masked_equal(stamps, 0)[_WARM_UP_RUNS - 1 :]
    empty, full = _over_sms(np.diff(stamps[1:, :, :, 0], axis=1), 2).T
    cycles, nanoseconds = _over_sms(np.diff(stamps[:, -1], axis=0), 1).T
    mhz = 1000 * cycles / nanoseconds
    kept = (abs(mhz / clock_mhz - 1) < _CLOCK_TOLERANCE) & np.isfinite(empty + full)
    if kept.mean() < _LEAST_KEPT:
        slowest = np.nanquantile(mhz, (1 - _LEAST_KEPT) / 2)
        raise InconclusiveError(f"the card ran at {slowest:.0f} MHz, not at its {clock_mhz}")
    gap = float(np.median(empty[kept]))
    return (full[kept] - gap).astype(np.float32), gap


def _over_sms(differences: NDArray[np.int64], axis: int) -> NDArray[np.float64]:
    return np.asarray(np.ma.median(differences, axis).astype(np.float64).filled(np.nan))


def cycles_finding(cycles: NDArray[np.float32], gap: float, evidence: str) -> Finding:
    median, spread = round(float(np.median(cycles))), round(estimate(cycles).spread, 1)
    return measured(median, "cycles", _METHOD, evidence, uncertainty=spread, raw=round(median + gap))
