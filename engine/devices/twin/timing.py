"""How long the twin's accesses take."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.util.batches import batches
from gematlas.engine.devices.twin.blueprint import Blueprint

_LOAD, _ATOMIC, _FIXED = 0, len(Served), 2 * len(Served)
"""The kinds of access: loads and atomics by where they are served, then those that stay in the SM."""
_UNTIMED, _IN_L1, _SHARED, _CONTROL = range(_FIXED, _FIXED + 4)

Numbers = NDArray[np.integer]


class Timing:
    def __init__(self, blueprint: Blueprint) -> None:
        latencies = blueprint.latencies
        far = blueprint.sm_partition[:, None] != blueprint.l2.slice_partition
        means = np.empty((_CONTROL + 1, *far.shape))
        means[_LOAD:_ATOMIC] = np.where(far, latencies.atomic + latencies.far_load_extra, latencies.load)
        means[_LOAD + Served.COPY] = latencies.load
        means[_ATOMIC:_FIXED] = latencies.atomic
        for kind in (_LOAD, _ATOMIC):
            means[kind + Served.DRAM] += np.where(far, latencies.far_miss_extra, latencies.near_miss_extra)
        means[_UNTIMED], means[_IN_L1], means[_SHARED] = 0, latencies.l1, latencies.shared
        means[_CONTROL] = 2 * latencies.shared - latencies.overhead
        self._means = means

        kinds = np.tile(_LOAD + np.arange(len(Served), dtype=np.int32), (max(Operator) + 1, 1))
        kinds[Op.ATOMIC] += _ATOMIC
        kinds[:, Served.NOTHING], kinds[:, Served.L1] = _UNTIMED, _IN_L1
        kinds[Op.SHARED], kinds[Op.CONTROL], kinds[min(Operator) :] = _SHARED, _CONTROL, _UNTIMED
        self._kinds = kinds

    def cycles(
        self, ops: Numbers, sms: Numbers, slices: Numbers, served: Numbers, delays: NDArray[np.float64]
    ) -> NDArray[np.uint16]:
        """Returns the latencies. Only accesses that leave the SM suffer their delay."""
        cycles, (_, sm_count, slice_count) = np.empty(len(ops), np.uint16), self._means.shape
        for batch in batches(len(ops)):
            kinds = self._kinds.take(ops[batch] * len(Served) + served[batch])
            means = self._means.take((kinds * sm_count + sms[batch]) * slice_count + slices[batch])
            cycles[batch] = np.rint(means + delays[batch] * (kinds < _FIXED))
        return cycles
