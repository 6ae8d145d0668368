"""Times pairs of lines of one slice, and tells the row conflicts among them."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.engine.devices.cold_pairs import PairJob
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError

Numbers = NDArray[np.int64]

_REPEATS = 4
"""The first timing of a pair may miss in the TLB, and is not used."""
_ROUNDS = 2
"""Refresh can lock in phase with the repeats, so every pair is timed again in another random order."""
_MAX_PAIRS_PER_JOB = 20_000
"""This keeps a launch under a tenth of a second."""
_SLOW_QUANTILE = 0.999
"""This quantile lies among the conflicts for up to several hundred banks."""
_GAP_WIDTH = 0.15
_GAP_CENTRES = np.linspace(0.3, 0.8, 21)
"""The gap between fast and slow pairs is sought at these shares of the cost of a conflict."""
_MIN_THRESHOLD_CYCLES = 10
"""Below this, the gap could fall between two whole numbers of cycles and be empty for that reason."""
_MAX_SHARE_IN_GAP = 0.05
"""The pairs in the gap may number this share of the slow ones."""


class PairTimer:
    """Each slice is timed from one SM of its own partition, and many slices are timed at once."""

    def __init__(self, context: ProbeContext) -> None:
        self.context = context

    @cached_property
    def _assignment(self) -> tuple[Numbers, Numbers]:
        """Each slice's SM, and the launch that it joins if its partition has more slices than SMs."""
        sm_partition, slice_partition = map(
            self.context.atlas.map, (schema.SM_PARTITION, schema.SLICE_PARTITION)
        )
        sms, launches = np.zeros((2, len(slice_partition)), np.int64)
        for partition in np.unique(slice_partition):
            own, slices = np.flatnonzero(sm_partition == partition), slice_partition == partition
            if not len(own):
                raise InconclusiveError(f"no SM is known to lie in partition {partition}")
            launches[slices], places = np.divmod(np.arange(slices.sum()), len(own))
            sms[slices] = own[places]
        return sms, launches

    def sm_of(self, slice_: int) -> int:
        return int(self._assignment[0][slice_])

    def time(self, slices: NDArray[np.integer], pairs: Numbers) -> NDArray[np.uint16]:
        """Returns the least latency of each pair of offsets, since nothing but delays disturbs a timing."""
        context, least = self.context, np.full(len(pairs), np.iinfo(np.uint16).max, np.uint16)
        for _ in range(_ROUNDS):
            for parts in self._launches(slices):
                jobs = [PairJob(self.sm_of(slices[part[0]]), pairs[part]) for part in parts]
                done = context.device.cold_pairs(context.buffer, jobs, _REPEATS)
                for part, times in zip(parts, done, strict=True):
                    least[part] = np.minimum(least[part], times.latencies[:, 1:].min(axis=1))
        return least

    def _launches(self, slices: NDArray[np.integer]) -> list[list[Numbers]]:
        """Returns, for each launch, the indices of the pairs of each slice in it, in random order."""
        order = self.context.rng.permutation(len(slices))
        launches: dict[tuple[int, int], list[Numbers]] = {}
        for slice_ in np.unique(slices):
            own = order[slices[order] == slice_]
            for start in range(0, len(own), _MAX_PAIRS_PER_JOB):
                launch = launches.setdefault((self._assignment[1][slice_], start), [])
                launch.append(own[start : start + _MAX_PAIRS_PER_JOB])
        return list(launches.values())


def gap_between(excess: NDArray[np.floating], cost: float) -> tuple[float, int]:
    """Returns the middle of the emptiest stretch between fast and slow pairs, and the pairs within it.

    `excess` is each pair's latency above the median of fast pairs, and `cost` is that of a slow pair.
    """
    centres, ordered = cost * _GAP_CENTRES, np.sort(excess)
    low, high = (np.searchsorted(ordered, centres + side * cost * _GAP_WIDTH / 2) for side in (-1, 1))
    emptiest = np.flatnonzero(high - low == (high - low).min())
    return float(centres[emptiest[len(emptiest) // 2]]), int((high - low).min())


def conflict_threshold(excess: NDArray[np.floating]) -> float:
    """Returns the excess above which a pair is a conflict, given pairs of which only a few are."""
    threshold, _ = gap_between(excess, float(np.quantile(excess, _SLOW_QUANTILE)))
    if (excess > threshold).any():
        threshold, in_gap = gap_between(excess, float(np.median(excess[excess > threshold])))
        slow = (excess > threshold).sum()
        if (
            threshold >= _MIN_THRESHOLD_CYCLES
            and in_gap <= _MAX_SHARE_IN_GAP * slow
            and slow >= (1 - _SLOW_QUANTILE) * len(excess)
        ):
            return threshold
    raise InconclusiveError("no pairs of lines stand out as slower than the rest, so no row conflict shows")
