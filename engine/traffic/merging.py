"""Merges the reads of one line that several SMs of a GPC have in flight together."""

from collections.abc import Sequence

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.replacement.state import Int8, Int64
from gematlas.engine.caches.compiled import loop
from gematlas.engine.caches.intrinsics import prefetch, unsigned
from gematlas.engine.caches.records import Records, Request, dtype_of
from gematlas.engine.traffic.results import Numbers

# These two were chosen on the tuning half of the study in docs/methods/traffic-model.md.
WINDOW_STEPS = 24
"""A read stays in flight for this many steps of the schedule."""
MAX_READERS = 2
"""One read from L2 serves at most this many SMs."""
_TABLE_BITS = 13


class PendingRead:
    address: Int64
    step: Int64
    sectors: Int8
    readers: Int8


class ReadMerger:
    def __init__(self, gpcs: int) -> None:
        self._pending = np.zeros((gpcs, 1 << _TABLE_BITS), dtype_of(PendingRead))

    def run(self, requests: Records, order: Numbers, gpc: int) -> None:
        _merge(self._pending[gpc], requests, order, WINDOW_STEPS, MAX_READERS)


@loop
def _merge(
    table: Sequence[PendingRead], requests: Sequence[Request], order: Numbers, window: int, max_readers: int
) -> None:
    for at in range(len(order)):
        prefetch(requests, order[min(at + 16, len(order) - 1)])
        request = requests[unsigned(order[at])]
        if not request.l2_sectors or request.op == Op.STORE or request.op == Op.ATOMIC:
            continue
        pending = table[(request.address >> 7) * 0x2545F4914F6CDD1D >> 64 - _TABLE_BITS & len(table) - 1]
        if (
            pending.address == request.address
            and pending.sectors == request.l2_sectors
            and request.step - pending.step <= window
            and pending.readers < max_readers
        ):
            pending.readers += 1
            request.merged, request.l2_sectors = request.l2_sectors, 0
        else:
            pending.address, pending.step = request.address, request.step
            pending.sectors, pending.readers = request.l2_sectors, 1
