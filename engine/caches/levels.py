"""The state of L1 and of L2, which the twin and the traffic model both run requests through."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import Policy, PolicyError
from gematlas.atlas_data.cache.replacement.dispatch import EMPTY
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.caches.cache_steps import run_l1, run_l2
from gematlas.engine.caches.compiled import Loop
from gematlas.engine.caches.records import CacheSet, Records, dtype_of, empty_lines, new_settings, repeated

Order = NDArray[np.int64]

MAX_WAYS = 62
"""A mask of ways is a signed 64-bit word, which must also hold the number after the last way."""
MAX_LINE_BYTES = 8 * SECTOR
"""A mask of sectors is one byte."""


@dataclass(frozen=True)
class CacheShape:
    sets: int
    """Counted over the whole cache."""
    ways: int
    policy: Policy

    def __post_init__(self) -> None:
        if self.policy.ways != self.ways:
            raise ValueError(f"a policy for {self.policy.ways} ways cannot run a set of {self.ways}")


class _Level:
    """Sets that start empty. Each group of sets that one thread runs has its own random number generator."""

    compiled = True
    """If false, requests run in plain Python, which finishes a few of them before Numba has even loaded."""

    def __init__(self, sets: int, policy: Policy, line_bytes: int, seeds: list[int], **rules: int) -> None:
        if policy.ways > MAX_WAYS or line_bytes > MAX_LINE_BYTES:
            raise PolicyError(f"The cache model takes up to {MAX_WAYS} ways and {MAX_LINE_BYTES} B lines.")
        settings = new_settings(policy, line_shift=int(line_bytes).bit_length() - 1, **rules)
        self.settings = repeated(settings, len(seeds))
        self.settings["rng"][:, 0] = seeds
        self.sets = np.zeros(sets, dtype_of(CacheSet))
        self.tags = np.full((sets, policy.ways), EMPTY, np.int64)
        self.lines = repeated(empty_lines(policy.ways), sets)

    def _run(self, loop: Loop, *arrays: NDArray[Any]) -> None:
        if self.compiled:
            loop(*arrays)
        else:
            loop.py_func(*(array.view(np.recarray) if array.dtype.names else array for array in arrays))


class L1Caches(_Level):
    """The L1 of every SM."""

    def __init__(self, sms: int, shape: CacheShape, slices: int, rules: Rules, seeds: list[int]) -> None:
        if shape.sets % slices:
            raise ValueError(f"{shape.sets} sets do not divide into {slices} slices")
        super().__init__(
            sms * shape.sets,
            shape.policy,
            rules.l1_line_bytes,
            seeds,
            store_sectors=rules.l1_sector_bytes // SECTOR,
            fill_sectors=rules.l1_fill_bytes // SECTOR,
            sets_per_sm=shape.sets,
            sets_per_slice=shape.sets // slices,
            lines_per_slice=shape.sets // slices * shape.ways,
        )
        self._shape, self._occupancy = shape, np.zeros((sms, slices), np.int64)

    def set_capacity(self, lines_per_slice: int) -> None:
        """Sets how many lines the data array of each slice has room for."""
        self.settings["lines_per_slice"] = max(lines_per_slice, 0)

    def clear(self) -> None:
        for sm in np.flatnonzero(self._occupancy.any(axis=1)):
            own = slice(sm * self._shape.sets, (sm + 1) * self._shape.sets)
            self.sets[own].view(np.uint8)[:] = 0
            self.tags[own] = EMPTY
            self.lines[own].view(np.uint8)[:] = empty_lines(self._shape.ways).view(np.uint8)
        self._occupancy[:] = 0

    def run(self, requests: Records, order: Order, group: int = 0) -> None:
        """Runs the requests that `order` names. Their indices are not checked."""
        occupancy = self._occupancy.reshape(-1)
        self._run(run_l1, self.settings[group], self.sets, self.tags, self.lines, occupancy, requests, order)


class L2Cache(_Level):
    def __init__(self, shape: CacheShape, rules: Rules, seeds: list[int]) -> None:
        far_atomic_bytes = rules.l2_sector_bytes if rules.far_atomic_one_sector else rules.l2_fill_bytes
        super().__init__(
            shape.sets,
            shape.policy,
            rules.l2_line_bytes,
            seeds,
            store_sectors=rules.l2_sector_bytes // SECTOR,
            fill_sectors=rules.l2_fill_bytes // SECTOR,
            copy_ways=rules.copy_ways or shape.ways,
            copy_needs_home=rules.copy_needs_home,
            copy_needs_whole_fill=rules.copy_needs_whole_fill,
            far_atomic_sectors=far_atomic_bytes // SECTOR,
            evict_first=rules.evict_first,
            evict_last_ways=rules.evict_last_ways,
            clean_first=rules.dirty_reprieve,
            dirty_ways=rules.dirty_ways or shape.ways,
        )
        self._coherence = np.array(rules.coherence, np.int64)
        # Only where a copy goes with its home line does a line need to know the set of its copy.
        self._copy_sets = np.full((shape.sets * rules.copy_needs_home, shape.ways), -1, np.int64)

    def set_evict_last_ways(self, ways: int) -> None:
        self.settings["evict_last_ways"] = ways

    def run(self, requests: Records, order: Order, group: int = 0) -> None:
        """Runs the requests that `order` names. Their indices are not checked."""
        state = self.sets, self.tags, self.lines, self._copy_sets
        self._run(run_l2, self.settings[group], self._coherence, *state, requests, order)
