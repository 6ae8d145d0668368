"""Adds up what the caches did with each request. Everything here counts sectors."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.replacement.state import Int64
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.engine.caches.compiled import loop, step
from gematlas.engine.caches.intrinsics import count_ones, unsigned
from gematlas.engine.caches.records import Records, Request, dtype_of
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.results import Numbers
from gematlas.engine.traffic.routing import GROUPS


class Flow:
    """The sectors of one instruction or allocation."""

    requested: Int64
    l1_hits: Int64
    """It is counted only by instruction."""
    l2_reads: Int64
    l2_writes: Int64
    l2_atomics: Int64
    l2_misses: Int64
    crossed: Int64
    fetched: Int64
    written_back: Int64


class SmLoad:
    l2_reads: Int64
    merged: Int64
    """Sectors that came with the reply to another SM's read."""
    far_reads: Int64


class SetLoad:
    lookups: Int64
    fetched: Int64
    far_writes: Int64


class Tally:
    """Each group of sets has rows of its own, so that threads never add to the same number."""

    def __init__(self, hierarchy: Hierarchy, launch: Launch) -> None:
        self.instructions = np.zeros((GROUPS, len(launch.instructions)), dtype_of(Flow))
        self.allocations = np.zeros((GROUPS, len(launch.allocations) + 1), dtype_of(Flow))
        """The last is for addresses outside every allocation."""
        self.sms = np.zeros((GROUPS, hierarchy.sms), dtype_of(SmLoad))
        self.sets = np.zeros(hierarchy.slices * hierarchy.l2.sets, dtype_of(SetLoad))

    def run(self, requests: Records, order: Numbers, group: int) -> None:
        _add_up(
            self.instructions[group], self.allocations[group], self.sms[group], self.sets, requests, order
        )


def summed(rows: Records) -> Records:
    """Adds up records of 64-bit counts along their first axis."""
    totals = np.ascontiguousarray(structured_to_unstructured(rows).sum(axis=0))
    return totals.view(rows.dtype)[..., 0]


@step
def _add(flow: Flow, request: Request, onward: int) -> None:
    if request.op == Op.STORE:
        flow.l2_writes += onward
    elif request.op == Op.ATOMIC:
        flow.l2_atomics += onward
    else:
        flow.l2_reads += onward
    flow.requested += count_ones(request.sectors)


@step
def _add_misses(flow: Flow, request: Request) -> None:
    flow.l2_misses += count_ones(request.home_misses) + count_ones(request.copy_misses)
    flow.crossed += count_ones(request.crossed)
    flow.fetched += count_ones(request.fetched)
    flow.written_back += request.written_back


@loop
def _add_up(
    instructions: Sequence[Flow],
    allocations: Sequence[Flow],
    sms: Sequence[SmLoad],
    sets: Sequence[SetLoad],
    requests: Sequence[Request],
    order: Numbers,
) -> None:
    for at in range(len(order)):
        request = requests[unsigned(order[at])]
        instruction, allocation = instructions[request.instruction], allocations[request.allocation]
        onward, merged, sm = (
            count_ones(request.l2_sectors),
            count_ones(request.merged),
            sms[unsigned(request.sm)],
        )
        is_read = request.op != Op.STORE and request.op != Op.ATOMIC
        _add(instruction, request, onward)
        _add(allocation, request, onward)
        instruction.l1_hits += count_ones(request.l1_hits)
        sm.merged += merged
        sm.l2_reads += is_read * onward
        has_copy = request.far & (request.copy_set >= 0)
        sets[unsigned(request.home_set + has_copy * (request.copy_set - request.home_set))].lookups += onward
        if request.crossed | request.fetched | request.written_back:
            _add_misses(instruction, request)
            _add_misses(allocation, request)
            home, crossed = sets[request.home_set], count_ones(request.crossed)
            home.lookups += has_copy * crossed
            home.fetched += count_ones(request.fetched)
            home.far_writes += (not is_read) * crossed
            sm.far_reads += is_read * crossed
