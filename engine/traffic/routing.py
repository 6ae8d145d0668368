"""Makes the cache model's records from a batch: where each request goes, and what it does there."""

from collections.abc import MutableSequence, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import L1Effect
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.traces.kernel import Access, EvictionPriority, Instruction, Launch
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.caches.compiled import loop
from gematlas.engine.caches.intrinsics import unsigned
from gematlas.engine.caches.records import Records, Request, aligned_zeros, dtype_of
from gematlas.engine.caches.search import last_not_above
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.page_table import PageTable
from gematlas.engine.traffic.results import Numbers
from gematlas.engine.traffic.workload import Batch

GROUPS = 16
"""L2's sets form this many groups for threads to run, and so do the lines whose misses are classified."""

Labels = NDArray[np.int16]

_CHUNK = 1 << 17
"""NumPy hashes this many addresses at a time, to bound its temporary arrays without too many calls."""
_LOADS = {
    EvictionPriority.NORMAL: Op.LOAD,
    EvictionPriority.FIRST: Op.EVICT_FIRST,
    EvictionPriority.LAST: Op.EVICT_LAST,
}
_STORES = (Access.STORE, Access.LOCAL_STORE, Access.TMA_STORE)
_PAST_L1 = (Access.TMA_LOAD, Access.TMA_STORE, Access.PREFETCH)


class Groups(NamedTuple):
    """The requests of a batch, sorted into groups that threads can run independently."""

    order: Numbers
    borders: Numbers

    def of(self, group: int) -> Numbers:
        return self.order[self.borders[group] : self.borders[group + 1]]


class Routed(NamedTuple):
    requests: Records
    """In the order of time."""
    by_gpc: Groups
    by_set: Groups
    """A line's home and its copy are in the same group."""
    by_line: Groups | None
    visits_l1: bool
    memory: Records
    """`requests` is its start."""


def uses_l1(instruction: Instruction) -> bool:
    """Returns whether L1 looks the access up, even if its cache operator then bypasses the data array."""
    return instruction.access not in _PAST_L1


def op_in_l2(instruction: Instruction) -> Op:
    if instruction.access is Access.ATOMIC:
        return Op.ATOMIC
    return Op.STORE if instruction.access in _STORES else _LOADS[instruction.priority]


def _l1_effect(instruction: Instruction, effects: dict[Op | Operator, L1Effect]) -> L1Effect:
    if not uses_l1(instruction):
        return L1Effect.NONE
    if instruction.access is Access.ATOMIC:
        return effects.get(Op.ATOMIC, L1Effect.NONE)
    if instruction.access in _STORES:
        return effects.get(
            instruction.operator if instruction.operator.in_l2 is Op.STORE else Operator.ST_WB, L1Effect.NONE
        )
    bypasses = instruction.operator in (Operator.LD_CG, Operator.LD_CV, Operator.LD_ACQUIRE)
    return effects.get(instruction.operator, L1Effect.NONE if bypasses else L1Effect.USES)


class Router:
    """Batches do not depend on each other here, so several threads can route at once."""

    def __init__(self, hierarchy: Hierarchy, launch: Launch, *, by_line: bool) -> None:
        self._hierarchy, self._by_line, effects = hierarchy, by_line, dict(hierarchy.rules.l1_effects)
        self._ops = np.array([op_in_l2(each) for each in launch.instructions], np.int64)
        self._l1_effects = np.array([_l1_effect(each, effects) for each in launch.instructions], np.int64)
        if not (self._l1_effects[self._ops != Op.STORE] & int(L1Effect.PROMOTES)).any():
            self._l1_effects[self._ops != Op.STORE] = 0  # No load can hit, so loads need not visit L1.
        self.fills_l1 = bool((self._l1_effects & int(L1Effect.FILLS)).any())
        self._allocation_starts = np.array([each.start // LINE for each in launch.allocations], np.int64)
        self._allocation_stops = np.array(
            [-(-(each.start + each.size) // LINE) for each in launch.allocations], np.int64
        )
        self.pages = PageTable(hierarchy.atlas.card, launch.pages)
        self._spare: list[Records] = []

    def route(self, batch: Batch) -> Routed:
        hierarchy, l2, count = self._hierarchy, self._hierarchy.l2, len(batch.line)
        if count and (batch.line.min() < 0 or batch.instruction.max() >= len(self._ops)):
            raise ValueError("a request has a negative address, or names an instruction that does not exist")
        visits_l1 = self.fills_l1 and bool(_any_flagged(self._l1_effects, batch.instruction))
        slices, sets, l1_sets = np.zeros((3, count), np.int16)
        for start in range(0, count, _CHUNK):
            part = slice(start, start + _CHUNK)
            physical = self.pages.physical(batch.line[part])
            slices[part], sets[part] = l2.route(physical), l2.set_index(physical)
            if visits_l1:
                l1_sets[part] = hierarchy.l1.index(batch.line[part] * LINE)
        if count and not (
            0 <= slices.min() <= slices.max() < hierarchy.slices and 0 <= sets.min() <= sets.max() < l2.sets
        ):
            raise ValueError("the atlas's hashes give a slice or a set that its L2 does not have")
        owners = np.empty(count, np.int32)
        _find_allocations(batch.line, self._allocation_starts, self._allocation_stops, owners)
        memory, labels = self._memory(count), np.empty((3, count), np.int16)
        requests = memory[:count]
        _write_requests(
            _in_time_order(batch.step),
            batch,
            _Places(slices, sets, l1_sets, owners),
            _Tables(
                self._ops,
                self._l1_effects,
                hierarchy.sm_gpc,
                hierarchy.sm_partition,
                l2.slice_partition,
                l2.copy_table,
                np.arange(l2.sets) * GROUPS // l2.sets,
                hierarchy.l1.slices * hierarchy.l1.sets,
            ),
            np.zeros(1, dtype_of(Request)),
            requests,
            labels,
        )
        by_line = _grouped(labels[2], GROUPS) if self._by_line else None
        return Routed(
            requests,
            _grouped(labels[0], hierarchy.gpcs),
            _grouped(labels[1], GROUPS),
            by_line,
            visits_l1,
            memory,
        )

    def recycle(self, batch: Routed) -> None:
        """Takes back the memory of a batch that is done with. Fresh memory costs a fault for each page."""
        self._spare.append(batch.memory)

    def _memory(self, count: int) -> Records:
        with suppress(IndexError):
            if len(memory := self._spare.pop()) >= count:
                return memory
        return aligned_zeros(count + count // 8, Request)


def _in_time_order(steps: Numbers) -> Numbers:
    low, high = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
    if high - low > len(steps):
        return np.argsort(steps, kind="stable")
    return _grouped(steps - low, high - low + 1).order


def _grouped(labels: Numbers | Labels, count: int) -> Groups:
    groups = Groups(np.empty(len(labels), np.int64), np.zeros(count + 2, np.int64))
    _counting_sort(labels, groups.order, groups.borders)
    return groups


@loop
def _counting_sort(labels: Numbers, order: Numbers, borders: Numbers) -> None:
    for at in range(len(labels)):
        borders[unsigned(labels[at] + 2)] += 1
    for label in range(2, len(borders)):
        borders[label] += borders[label - 1]
    for at in range(len(labels)):
        place = borders[unsigned(labels[at] + 1)]
        order[unsigned(place)], borders[unsigned(labels[at] + 1)] = at, place + 1


@loop
def _any_flagged(flags: Numbers, indices: NDArray[np.uint16]) -> bool:
    found = 0
    for at in range(len(indices)):
        found |= flags[indices[at]]
    return found != 0


@loop
def _find_allocations(lines: Numbers, starts: Numbers, stops: Numbers, owners: NDArray[np.int32]) -> None:
    """A line is nearly always in the allocation of the one before. -1 stands for none."""
    owner, start, stop = -1, 0, 0
    for at in range(len(lines)):
        if not start <= lines[at] < stop:
            owner, start, stop = last_not_above(starts, lines[at]), 0, 0
            if owner >= 0 and lines[at] < stops[owner]:
                start, stop = starts[owner], stops[owner]
            else:
                owner = -1
        owners[at] = owner


class _Places(NamedTuple):
    slice: Labels
    set: Labels
    l1_set: Labels
    allocation: NDArray[np.int32]


class _Tables(NamedTuple):
    op: Numbers
    l1_effect: Numbers
    sm_gpc: Numbers
    sm_partition: Numbers
    slice_partition: Numbers
    copy_slice: Numbers
    set_group: Numbers
    l1_sets: int


@loop
def _write_requests(
    order: Numbers,
    batch: Batch,
    places: _Places,
    tables: _Tables,
    blank: Sequence[Request],
    requests: MutableSequence[Request],
    labels: Labels,
) -> None:
    """Fills in the records, and labels each with its GPC, its group of sets and its group of lines."""
    sets, partitions = len(tables.set_group), len(tables.copy_slice)
    for at in range(len(order)):
        requests[at] = blank[0]
        source, request = unsigned(order[at]), requests[at]
        line, sm, instruction = batch.line[source], unsigned(batch.sm[source]), batch.instruction[source]
        home, number, reader = places.slice[source], places.set[source], tables.sm_partition[sm]
        request.address, request.step, request.sm = line * LINE, batch.step[source], sm
        request.sectors = request.l2_sectors = batch.sectors[source] & 15
        request.used_bytes, request.instruction = batch.used[source], instruction
        request.op, request.l1_effect = tables.op[instruction], tables.l1_effect[instruction]
        request.l1_set = request.sm * tables.l1_sets + places.l1_set[source]
        request.home_set = home * sets + number
        request.far = reader != tables.slice_partition[unsigned(home)]
        # A near write drops the copy that the next partition holds.
        holder = reader + 1 - request.far
        copy = tables.copy_slice[unsigned(holder * (holder < partitions)), unsigned(home)]
        request.copy_set = copy * sets + number if copy >= 0 else -1
        request.allocation = places.allocation[source]
        labels[0, at], labels[1, at] = tables.sm_gpc[sm], tables.set_group[unsigned(number)]
        # Any 16 aligned lines go to the 16 groups, starting from a random one.
        labels[2, at] = line + (line // GROUPS * 0x2545F4914F6CDD1D >> 59) & GROUPS - 1
