"""Computes a workload's cycles from the clock stamps around its runs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.errors import InconclusiveError

_WARM_UP_RUNS = 4
_CLOCK_TOLERANCE = 0.05
"""DRAM's latency is fixed in nanoseconds, so a run at another SM clock takes another number of cycles."""
_MIN_VALID_SHARE = 0.75
"""With fewer runs at the nominal clock the card is throttling, and the remaining runs are suspect too."""


class Gaps(NamedTuple):
    """The cycles from one stamp to the next, in each run."""

    empty: NDArray[np.float64]
    """The gap with nothing between the stamps, which is the cost of one launch."""
    full: NDArray[np.float64]

    def work(self, launches: int) -> NDArray[np.float64]:
        """Subtracts from the full gap the cost of its launches, including that of the last stamp."""
        return self.full - (launches + 1) * self.empty


def gaps(stamps: NDArray[np.int64], clock_mhz: int) -> Gaps:
    """Returns the gaps of the runs that were made at the card's nominal clock.

    `stamps` is indexed by run, stamp, SM and (cycles, ns), and is 0 where an SM took none. Nothing lies
    between the first and second stamp of a run, and the workload lies between the second and third.
    """
    stamps = np.ma.masked_equal(stamps, 0)[_WARM_UP_RUNS - 1 :]  # type: ignore[no-untyped-call, unused-ignore]
    empty, full = _over_sms(np.diff(stamps[1:, :, :, 0], axis=1), 2).T
    cycles, nanoseconds = _over_sms(np.diff(stamps[:, -1], axis=0), 1).T
    mhz = 1000 * cycles / nanoseconds
    kept = (abs(mhz / clock_mhz - 1) < _CLOCK_TOLERANCE) & np.isfinite(empty + full)
    if kept.mean() < _MIN_VALID_SHARE:
        usual = np.nanmedian(mhz[~kept])
        raise InconclusiveError(f"the card ran at {usual:.0f} MHz, not at its {clock_mhz}")
    return Gaps(empty[kept], full[kept])


def _over_sms(differences: NDArray[np.int64], axis: int) -> NDArray[np.float64]:
    median = np.ma.median(differences, axis)  # type: ignore[no-untyped-call]
    return np.asarray(median.astype(np.float64).filled(np.nan))
