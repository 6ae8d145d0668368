"""Pairs of loads that are issued together and both go to DRAM, which a card and a twin time alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PAUSE_STEP_CYCLES = 35
"""One step of a pause takes about this long."""


class PairJob(NamedTuple):
    """The pairs that one SM times, in order. Both lines are discarded from L2 before every timing."""

    sm: int
    pairs: NDArray[np.int64]
    """Pair × 2 byte offsets. A pair of equal offsets times one load alone."""
    pauses: NDArray[np.int64] | int = 0
    """For each pair, the steps of arithmetic for which the SM idles before every timing."""


class PairTimes(NamedTuple):
    latencies: NDArray[np.uint16]
    """Pair × repeat: the cycles until both loads have returned."""
    starts: NDArray[np.int64]
    """Pair × repeat: the cycle at which the loads were issued, counted from the job's first."""
    sm_clock_mhz: float
    """The rate of the SM's clock during the job."""
