"""From the clock stamps around a workload's runs to its cycles."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.errors import InconclusiveError

_WARM_UP_RUNS = 4
_CLOCK_TOLERANCE = 0.05
_LEAST_KEPT = 0.75


class Gaps(NamedTuple):
    """The cycles from one stamp to the next, in each run."""

    empty: NDArray[np.float64]
    """With nothing between them: what one launch costs."""
    full: NDArray[np.float64]

    def work(self, launches: int) -> NDArray[np.float64]:
        """The full gap without the cost of the launches in it, of which the last stamp's is one."""
        return self.full - (launches + 1) * self.empty


def gaps(stamps: NDArray[np.int64], clock_mhz: int) -> Gaps:
    """Of the runs that were made at the card's clock.

    `stamps` is by run, stamp, SM and (cycles, ns), and 0 where an SM took none. The workload lies between
    the second and third stamp of a run, and nothing between the first and second.
    """
    stamps = np.ma.masked_equal(stamps, 0)[_WARM_UP_RUNS - 1 :]
    empty, full = _over_sms(np.diff(stamps[1:, :, :, 0], axis=1), 2).T
    cycles, nanoseconds = _over_sms(np.diff(stamps[:, -1], axis=0), 1).T
    mhz = 1000 * cycles / nanoseconds
    kept = (abs(mhz / clock_mhz - 1) < _CLOCK_TOLERANCE) & np.isfinite(empty + full)
    if kept.mean() < _LEAST_KEPT:
        usual = np.nanmedian(mhz[~kept])
        raise InconclusiveError(f"the card ran at {usual:.0f} MHz, not at its {clock_mhz}")
    return Gaps(empty[kept], full[kept])


def _over_sms(differences: NDArray[np.int64], axis: int) -> NDArray[np.float64]:
    median = np.ma.median(differences, axis)  # type: ignore[no-untyped-call]
    return np.asarray(median.astype(np.float64).filled(np.nan))
