"""Tells from an access's latency which part of L2 served it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Side, Table
from gematlas.engine.measure.errors import InconclusiveError

CALIBRATION_AXES = ("sm", "mirrored", "load or atomic", "absent or at home or asked again", "line")
ABSENT, AT_HOME, AGAIN = range(3)
_TAIL_PERCENT = 10
_CLEAR_GAP = 0.1
# An atomic that hits may first wait for a copy to be dropped, which takes most of a miss's time.
_ATOMIC_PLACE = 0.87


def boundary(fast: NDArray[Any], slow: NDArray[Any], place: float = 0.5) -> float | None:
    """A point in the gap between two groups of latencies; None if they are not clearly apart."""
    high, low = np.percentile(fast, 100 - _TAIL_PERCENT), np.percentile(slow, _TAIL_PERCENT)
    return float(high + place * (low - high)) if low > (1 + _CLEAR_GAP) * high else None


def served(
    table: Table, cycles: NDArray[Any], calibration: NDArray[Any], sms: Sequence[int] = tuple(Side)
) -> NDArray[np.uint8]:
    """Sequence × access: `Served`. `sms` are the calibration's, named as the table names them."""
    _, ops, actors, mirrored = table
    found = np.full(cycles.shape, Served.NOTHING, np.uint8)
    answered = ~np.isin(ops, (Op.STORE, Op.DISCARD, Op.CONTROL))
    for sm, mirror, atomic in np.ndindex(calibration.shape[:3]):
        chosen = answered & (actors == sms[sm]) & (mirrored == mirror) & ((ops == Op.ATOMIC) == atomic)
        if not chosen.any():
            continue
        known = calibration[sm, mirror, atomic]
        miss = boundary(known[AGAIN if atomic else AT_HOME], known[ABSENT], _ATOMIC_PLACE if atomic else 0.5)
        copy = None if atomic else boundary(known[AGAIN], known[AT_HOME])
        if miss is None:
            raise InconclusiveError("hits and misses take about as long as each other")
        taken = cycles[chosen]
        found[chosen] = np.select(
            [taken > miss, taken > (copy or 0)], [Served.DRAM, Served.HOME], Served.COPY
        )
    return found
