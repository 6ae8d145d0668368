"""Classifies each access by its latency: served by a copy, by the home slice or by DRAM."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import AnySm, Table
from gematlas.engine.measure.errors import InconclusiveError

CALIBRATION_AXES = ("sm", "mirrored", "load or atomic", "absent or at home or asked again", "line")
ABSENT, AT_HOME, AGAIN = range(3)
_TAIL_PERCENT = 10
"""This much of each group may lie beyond its edge. The edges thus move outwards with the measured noise."""
_MIN_RELATIVE_GAP = 0.1
"""A smaller gap between the edges may come from distance on the chip alone."""
_ATOMIC_POSITION = 0.87
"""An atomic's threshold lies this far into the gap, since invalidating a copy makes a hit much slower."""


def boundary(fast: NDArray[Any], slow: NDArray[Any], position: float = 0.5) -> float | None:
    """Returns a threshold in the gap between two groups of latencies, or None if there is no clear gap."""
    high, low = np.percentile(fast, 100 - _TAIL_PERCENT), np.percentile(slow, _TAIL_PERCENT)
    return float(high + position * (low - high)) if low > (1 + _MIN_RELATIVE_GAP) * high else None


def served(
    table: Table, cycles: NDArray[Any], calibration: NDArray[Any], sms: Sequence[int] = tuple(AnySm)
) -> NDArray[np.uint8]:
    """Returns the `Served` value of each access, as sequence × access.

    `sms` lists the SMs of the calibration, with the numbers that the table uses for them.
    """
    _, ops, access_sms, mirrored = table
    sources = np.full(cycles.shape, Served.NOTHING, np.uint8)
    awaited = ~np.isin(ops, (Op.STORE, Op.DISCARD, Op.CONTROL))
    for sm, mirror, atomic in np.ndindex(calibration.shape[:3]):
        chosen = awaited & (access_sms == sms[sm]) & (mirrored == mirror) & ((ops == Op.ATOMIC) == atomic)
        if not chosen.any():
            continue
        reference = calibration[sm, mirror, atomic]
        miss = boundary(
            reference[AGAIN if atomic else AT_HOME], reference[ABSENT], _ATOMIC_POSITION if atomic else 0.5
        )
        copy = None if atomic else boundary(reference[AGAIN], reference[AT_HOME])
        if miss is None:
            raise InconclusiveError("hits and misses take about the same time")
        latency = cycles[chosen]
        sources[chosen] = np.select(
            [latency > miss, latency > (copy or 0)], [Served.DRAM, Served.HOME], Served.COPY
        )
    return sources
