"""Keeps track of which lines the twin's caches hold. Timing and address hashing belong to the device."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.cache_rules import L1Effect, Rules, Served
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.engine.caches.levels import CacheShape, L1Caches, L2Cache
from gematlas.engine.caches.records import Request, dtype_of

__all__ = ["CacheShape", "Caches", "Rules", "Served"]

_DEFAULT_RULES = Rules()
_OP_IN_L2 = np.array([*range(min(Operator)), *(operator.in_l2 for operator in Operator)], np.uint8)
_SECTORS = np.isin(_OP_IN_L2, (Op.SHARED, Op.CONTROL), invert=True).astype(np.uint8)
"""For each operation, the mask of the one sector that it accesses, or 0 if it accesses no cache."""


class Caches:
    """One L1 for each SM, and the L2 that they share."""

    compiled = True
    """If false, accesses run in plain Python, which finishes a few of them before Numba has even loaded."""

    def __init__(
        self,
        sms: int,
        l1: CacheShape,
        l2: CacheShape,
        l1_slices: int,
        rules: Rules = _DEFAULT_RULES,
        seed: int = 0,
    ) -> None:
        l1_seed, l2_seed = np.random.default_rng(seed).integers(1, 1 << 30, 2)
        self._l1, self._l2 = L1Caches(sms, l1, l1_slices, rules, [l1_seed]), L2Cache(l2, rules, [l2_seed])
        self._sms, self._l1_shape, self._l2_shape, self._rules = sms, l1, l2, rules
        self._l1_in_use = False
        self._l1_effects = np.zeros(len(_OP_IN_L2), np.uint8)
        for op, effect in rules.l1_effects:
            self._l1_effects[op] = effect

    def start_launch(self, l1_lines_per_slice: int) -> None:
        """Empties every L1 and sets how many lines of data each of its slices has room for."""
        self._l1.set_capacity(l1_lines_per_slice)
        if self._l1_in_use:
            self._l1.clear()
            self._l1_in_use = False

    def set_aside(self, fraction: float | None) -> None:
        """Reserves this share of each L2 set for `evict_last` lines. None restores the driver's default."""
        default = self._rules.evict_last_ways
        # A card that obeys the hint at all keeps one way for it, even with nothing set aside.
        ways = default if fraction is None else max(min(default, 1), round(fraction * self._l2_shape.ways))
        self._l2.set_evict_last_ways(ways)

    def access(
        self,
        ops: ArrayLike,
        sms: ArrayLike,
        addresses: ArrayLike,
        l1_sets: ArrayLike,
        home_sets: ArrayLike,
        copy_sets: ArrayLike,
        far: ArrayLike,
    ) -> NDArray[np.uint8]:
        """Returns where each access was `Served`. Addresses are physical, and a missing copy set is -1."""
        requests = np.zeros(np.size(addresses), dtype_of(Request))
        if not len(requests):
            return np.empty(0, np.uint8)
        # The compiled loops check no index.
        ops, sms = _checked(ops, 0, len(_OP_IN_L2)), _checked(sms, 0, self._sms)
        l1_sets = _checked(l1_sets, 0, self._l1_shape.sets)
        requests["address"] = _checked(addresses, 0, np.iinfo(np.int64).max)
        requests["home_set"] = _checked(home_sets, 0, self._l2_shape.sets)
        requests["copy_set"] = _checked(copy_sets, -1, self._l2_shape.sets)
        requests["far"] = _checked(far, 0, 2)
        requests["op"] = _OP_IN_L2.take(ops)
        requests["sectors"] = requests["l2_sectors"] = _SECTORS.take(ops)
        order, effects = np.arange(len(requests)), self._l1_effects.take(ops)
        self._l1.compiled = self._l2.compiled = self.compiled
        self._l1_in_use = self._l1_in_use or bool((effects & int(L1Effect.FILLS)).any())
        if self._l1_in_use:
            requests["l1_effect"], requests["sm"] = effects, sms
            requests["l1_set"] = sms.astype(np.int32) * self._l1_shape.sets + l1_sets
            self._l1.run(requests, order)
        self._l2.run(requests, order)
        return np.array(requests["served"], np.uint8)

    def l2_tags(self) -> NDArray[np.int64]:
        """Returns, as set × way, the number of the line that is held, or EMPTY."""
        return self._l2.tags.copy()


def _checked(values: ArrayLike, start: int, stop: int) -> NDArray[np.integer]:
    array = np.asarray(values)
    if array.min() < start or array.max() >= stop:
        raise ValueError("an access names an operation, SM, address or set that does not exist")
    return array
