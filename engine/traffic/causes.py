"""Finds why each sector was read from DRAM, and how much of it the kernel used.

Two ideal caches run beside the real L2: one fully associative LRU cache of its whole size, and one that is
split into the real partitions and keeps copies as they do. The first of them that would also have missed
names the cause. If both would have hit, the miss is a conflict.

Lines are dealt evenly to groups, and each group has its share of the ideal caches, so that threads can run
them. Recency is kept by epoch: a cache counts its lines by the epoch of their last use, and drops the oldest
epoch as a whole.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Effect
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.replacement.state import Int64
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.util.units import LINE, SECTOR
from gematlas.engine.caches.compiled import loop, step
from gematlas.engine.caches.intrinsics import count_ones, prefetch, unsigned
from gematlas.engine.caches.records import Records, Request, aligned_zeros, dtype_of
from gematlas.engine.caches.set_steps import widen
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.results import Numbers
from gematlas.engine.traffic.routing import GROUPS

MAX_PARTITIONS = 4
EPOCHS_IN_CACHE = 256
"""An epoch ends after this share of a cache's lines, which bounds the error in its size at 0.4%."""

_WHOLE = 0
"""The index of the ideal cache without partitions. That of partition p is 1 + p."""
_SECTORS = LINE // SECTOR
_LINES_IN_WORD = 16
_MAX_LOAD = 0.6
"""Of a hash table with linear probing."""


class IdealLine:
    """An entry of a hash table, for a line that an ideal cache holds or lately held."""

    key: Int64
    """It is never 0, which marks a free entry."""
    epoch: Annotated[NDArray[np.int32], (np.int32, 1 + MAX_PARTITIONS)]
    """For each ideal cache, the epoch of the last use."""
    sectors: Annotated[NDArray[np.int8], (np.int8, 1 + MAX_PARTITIONS)]
    has_unread: Annotated[bool, np.bool_]
    unread: Annotated[NDArray[np.int8], (np.int8, _SECTORS)]
    """For each sector, the bytes that no read has used since it came from DRAM."""
    fetcher: Annotated[NDArray[np.uint16], (np.uint16, _SECTORS)]
    """For each sector, the instruction that fetched it."""


class IdealCache:
    capacity: Int64
    held: Int64
    epoch: Int64
    oldest: Int64
    """The lines of earlier epochs have been evicted."""
    epoch_lines: Int64
    had_unread: Int64
    """Whether any line has had unread bytes. Until then, a read that does not reach L2 changes nothing."""


class Touched:
    """An entry of a hash table, with a bit for each sector of 16 lines that has ever been in L2."""

    key: Int64
    sectors: Int64


class CauseCounts:
    """Bytes, as `Causes` explains them."""

    compulsory_bytes: Int64
    capacity_bytes: Int64
    copy_bytes: Int64
    conflict_bytes: Int64
    unused_bytes: Int64


class _Card(NamedTuple):
    sm_partition: Numbers
    set_partition: NDArray[np.int8]
    fill_sectors: int
    loads_leave_copies: bool
    stores_leave_copies: bool


class _Group:
    """One thread's share of the ideal caches."""

    def __init__(self, capacities: Numbers) -> None:
        self.caches = np.zeros(len(capacities), dtype_of(IdealCache))
        self.caches["capacity"], self.caches["epoch_lines"] = capacities, -(-capacities // EPOCHS_IN_CACHE)
        self.caches["epoch"] = self.caches["oldest"] = 1
        self.epoch_sizes = np.zeros((len(capacities), 2), np.int32)
        self.lines, self.touched = np.zeros(0, dtype_of(IdealLine)), np.zeros(0, dtype_of(Touched))
        self.entries = np.zeros(2, np.int64)
        """How many `lines` and `touched` have."""

    def make_room(self, requests: int) -> None:
        """Grows the tables for this many more requests, and forgets lines that every ideal cache evicted."""
        epochs = int((self.caches["epoch"] + requests // self.caches["epoch_lines"]).max()) + 2
        if epochs > self.epoch_sizes.shape[1]:
            self.epoch_sizes = np.pad(self.epoch_sizes, ((0, 0), (0, epochs)))
        if self.entries[0] + requests > _MAX_LOAD * len(self.lines):
            self.entries[0] = _forget_evicted_lines(self.lines, self.caches)
            if self.entries[0] + 2 * requests > _MAX_LOAD * len(self.lines):
                old, self.lines = self.lines, _table(IdealLine, int(self.entries[0]) + 2 * requests)
                _move_entries(old, self.lines)
        if self.entries[1] + requests > _MAX_LOAD * len(self.touched):
            old, self.touched = self.touched, _table(Touched, int(self.entries[1]) + requests)
            _move_entries(old, self.touched)


def _table(record: type, entries: int) -> Records:
    return aligned_zeros(1 << int(entries / _MAX_LOAD).bit_length(), record)


class MissClassifier:
    def __init__(self, hierarchy: Hierarchy, launch: Launch) -> None:
        l2, rules, lines = hierarchy.l2, hierarchy.rules, hierarchy.partition_lines
        if l2.partitions > MAX_PARTITIONS:
            raise TrafficError(
                f"Misses can be explained for up to {MAX_PARTITIONS} partitions, not {l2.partitions}."
            )
        self._groups = [
            _Group(np.maximum(-(-np.array([lines.sum(), *lines]) // GROUPS), 1)) for _ in range(GROUPS)
        ]
        self._card = _Card(
            hierarchy.sm_partition,
            np.repeat(l2.slice_partition, l2.sets).astype(np.int8),
            rules.l2_fill_bytes // SECTOR,
            *(Effect.FILLS in rules.coherence[case][1] for case in (Case.FAR_LOAD, Case.FAR_STORE)),
        )
        self.instructions = np.zeros((GROUPS, len(launch.instructions)), dtype_of(CauseCounts))
        self.allocations = np.zeros((GROUPS, len(launch.allocations) + 1), dtype_of(CauseCounts))
        self.set_conflicts = np.zeros((GROUPS, len(self._card.set_partition)), np.int64)

    def run(self, requests: Records, order: Numbers, group: int) -> None:
        own = self._groups[group]
        own.make_room(len(order))
        _classify(
            self._card,
            own.caches,
            own.epoch_sizes,
            own.lines,
            own.touched,
            own.entries,
            self.instructions[group],
            self.allocations[group],
            self.set_conflicts[group],
            requests,
            order,
        )


@step
def _first_slot(key: int, size: int) -> int:
    return key * 0x2545F4914F6CDD1D >> 32 & size - 1


@step
def _find(table: Sequence[IdealLine] | Sequence[Touched], key: int) -> int:
    """Returns the slot that has this key, or else the free slot where it belongs."""
    slot = _first_slot(key, len(table))
    while table[unsigned(slot)].key != key and table[unsigned(slot)].key != 0:
        slot = slot + 1 & len(table) - 1
    return slot


@step
def _key(request: Request) -> int:
    """Within a group, a line's number divided by the count of groups is unique."""
    return request.address // (LINE * GROUPS) + 1


@loop
def _forget_evicted_lines(table: list[IdealLine], caches: Sequence[IdealCache]) -> int:
    """Frees their entries, moves the others up to close the gaps, and returns how many are left."""
    start, kept = 0, 0
    while start < len(table) and table[start].key:
        start += 1
    for offset in range(len(table)):
        slot = start + offset & len(table) - 1
        key, held = table[slot].key, False
        for index in range(len(caches)):
            held |= table[slot].epoch[index] >= caches[index].oldest
        table[slot].key = 0
        if key and held:
            target = _find(table, key)
            table[target] = table[slot]
            table[target].key = key
            kept += 1
    return kept


@loop
def _move_entries(old: list[Any], new: list[Any]) -> None:
    for slot in range(len(old)):
        if old[slot].key:
            new[_find(new, old[slot].key)] = old[slot]


@step
def _claim(line: IdealLine, key: int) -> None:
    line.key, line.has_unread = key, False
    for index in range(1 + MAX_PARTITIONS):
        line.epoch[index] = 0
    for sector in range(_SECTORS):
        line.unread[sector] = 0


@step
def _held_sectors(caches: Sequence[IdealCache], index: int, line: IdealLine) -> int:
    return int(line.sectors[index]) if line.epoch[index] >= caches[index].oldest else 0


@step
def _use(
    caches: Sequence[IdealCache], sizes: NDArray[np.int32], index: int, line: IdealLine, sectors: int
) -> None:
    """Makes a line the most recently used of one ideal cache, with these sectors valid."""
    cache, last = caches[index], line.epoch[index]
    if last >= cache.oldest:
        line.sectors[index] |= sectors
        sizes[index, last] -= 1
    else:
        line.sectors[index] = sectors
        cache.held += 1
        while cache.held - sizes[index, cache.oldest] >= cache.capacity and cache.oldest < cache.epoch:
            cache.held -= sizes[index, cache.oldest]
            cache.oldest += 1
    line.epoch[index] = cache.epoch
    sizes[index, cache.epoch] += 1
    if sizes[index, cache.epoch] >= cache.epoch_lines:
        cache.epoch += 1


@step
def _touch(touched: Sequence[Touched], entries: Numbers, key: int, sectors: int) -> int:
    """Marks sectors of a line as touched, and returns those that were touched before."""
    entry, shift = touched[_find(touched, key // _LINES_IN_WORD + 1)], key % _LINES_IN_WORD * _SECTORS
    if not entry.key:
        entry.key = key // _LINES_IN_WORD + 1
        entries[1] += 1
    before = entry.sectors >> shift & sectors
    entry.sectors |= sectors << shift
    return before


@step
def _add(counts: CauseCounts, fetched: int, again: int, in_whole: int, in_partitions: int) -> None:
    counts.compulsory_bytes += SECTOR * count_ones(fetched & ~again)
    counts.capacity_bytes += SECTOR * count_ones(again & ~in_partitions & ~in_whole)
    counts.copy_bytes += SECTOR * count_ones(again & ~in_partitions & in_whole)
    counts.conflict_bytes += SECTOR * count_ones(again & in_partitions)


@step
def _count_unused(
    line: IdealLine, request: Request, instructions: Sequence[CauseCounts], allocation: CauseCounts
) -> None:
    """Counts a fetched sector as unused, and takes off what reads use of it.

    A request says how many bytes it uses but not which, so two reads are taken to use different bytes.
    """
    sectors = max(count_ones(request.sectors), 1)
    share = 0 if request.op == Op.STORE else (request.used_bytes + sectors - 1) // sectors
    line.has_unread = False
    for sector in range(_SECTORS):
        change = 0
        if request.fetched >> sector & 1:
            line.unread[sector], line.fetcher[sector], change = SECTOR, request.instruction, SECTOR
        if request.sectors >> sector & 1:
            used = min(share, int(line.unread[sector]))
            line.unread[sector] -= used
            change -= used
        instructions[line.fetcher[sector]].unused_bytes += change
        allocation.unused_bytes += change
        line.has_unread |= line.unread[sector] != 0


@step
def _is_fresh(card: _Card, caches: Sequence[IdealCache], line: IdealLine, request: Request) -> bool:
    """Returns whether a load changes nothing, since its sectors are in the newest epoch of both caches."""
    own, wanted = unsigned(1 + card.sm_partition[unsigned(request.sm)]), request.l2_sectors
    return bool(
        (request.op == Op.LOAD)
        & (line.key != 0)
        & (line.epoch[_WHOLE] == caches[_WHOLE].epoch)
        & (line.epoch[own] == caches[own].epoch)
        & (wanted & ~(line.sectors[_WHOLE] & line.sectors[own]) == 0)
    )


@loop
def _classify(
    card: _Card,
    caches: Sequence[IdealCache],
    sizes: NDArray[np.int32],
    lines: Sequence[IdealLine],
    touched: Sequence[Touched],
    entries: Numbers,
    instructions: Sequence[CauseCounts],
    allocations: Sequence[CauseCounts],
    set_conflicts: Numbers,
    requests: Sequence[Request],
    order: Numbers,
) -> None:
    last = len(order) - 1
    for at in range(len(order)):
        prefetch(requests, order[unsigned(min(at + 24, last))])
        prefetch(lines, _first_slot(_key(requests[unsigned(order[unsigned(min(at + 8, last))])]), len(lines)))
        request = requests[unsigned(order[at])]
        key, wanted, fetched = _key(request), int(request.l2_sectors), int(request.fetched)
        if request.merged and not caches[_WHOLE].had_unread:
            continue
        line = lines[unsigned(_find(lines, key))]
        if wanted and not fetched and not line.has_unread and _is_fresh(card, caches, line, request):
            continue
        if wanted:
            if not line.key:
                _claim(line, key)
                entries[0] += 1
            is_store = request.op == Op.STORE
            home, reader = 1 + card.set_partition[request.home_set], 1 + card.sm_partition[request.sm]
            copied = request.far and request.copy_set >= 0 and request.op != Op.ATOMIC
            copied = copied and (card.stores_leave_copies if is_store else card.loads_leave_copies)
            in_copy = _held_sectors(caches, reader, line) if copied else 0
            if fetched or is_store:
                again = _touch(touched, entries, key, fetched | wanted) & fetched
                in_whole, in_partitions = (
                    _held_sectors(caches, _WHOLE, line),
                    in_copy | _held_sectors(caches, home, line),
                )
                _add(instructions[request.instruction], fetched, again, in_whole, in_partitions)
                _add(allocations[request.allocation], fetched, again, in_whole, in_partitions)
                set_conflicts[request.home_set] += SECTOR * count_ones(again & in_partitions)
            arriving = wanted if is_store else widen(wanted, card.fill_sectors)
            _use(caches, sizes, _WHOLE, line, arriving)
            if copied:
                _use(caches, sizes, reader, line, arriving)
            if is_store or wanted & ~in_copy:
                _use(caches, sizes, home, line, arriving)
        wholly_used = request.used_bytes == SECTOR * count_ones(fetched) and fetched == request.sectors
        if line.key and (line.has_unread or (fetched and not wholly_used)):
            caches[_WHOLE].had_unread = 1
            _count_unused(line, request, instructions, allocations[request.allocation])
