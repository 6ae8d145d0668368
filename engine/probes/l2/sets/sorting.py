"""Sorts the lines of one slice into its sets.

First, every set gets a minimal eviction set. Under LRU, repeated scans of a full slice reveal nearly all of
them at once. Under other policies, group elimination finds them one by one. After that, about a dozen group
tests label a whole batch of lines.
"""

from collections.abc import Sequence
from itertools import combinations, count, pairwise
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.probes.l2.sets.eviction_sets import (
    batch_size,
    congruent_with,
    find_eviction_set,
    strategy,
)
from gematlas.engine.probes.l2.sets.tester import TRAVERSALS, SliceTester, Test, run_in_parts, table_room

Labels = NDArray[np.int16]

LINES_PER_CAPACITY = 5
"""This many times a slice's capacity overflows every set, even after its eviction set is taken out."""
_MAX_FAILED_SEARCHES = 4
"""After this many failures in a row, the remaining lines are taken to be mislabelled, and not a new set."""
_MAX_LABEL_ROUNDS = 5
"""A label needs two rounds that agree, so this allows three rounds to be spoilt by noise."""
_MIN_CODE_BITS = 6
"""With shorter codes, stray misses would too often spell a valid code."""
_SCANS = 48
"""Two sets miss in nearly the same 48 scans with a probability below 1e-8."""
_MAX_SCAN_ERRORS = 5
"""Lines of one set may differ in this many scans, because of stray traffic."""
_SCANS_PER_PROGRAM = 3
_SCAN_POOL_PER_CAPACITY = 2
"""Twice the capacity fills nearly every set."""
_NEW_LINES_PER_SET = np.log(2)
"""This many random lines for each set reach half of the sets, which makes a scan most informative."""


class SortedSets(NamedTuple):
    eviction_sets: list[Lines]
    labels: Labels
    """Each line's index in `eviction_sets`, or -1."""


def whole_lines(atlas: Atlas, offsets: Lines) -> Lines:
    """Keeps one offset for each cache line, in case lines are longer than the sampling step."""
    return np.compress(offsets % atlas.value(schema.L2_LINE_BYTES) == 0, offsets)


def sort_with(tester: SliceTester, dense: Lines, drawn: Lines) -> tuple[Labels, Labels]:
    """Returns the sets of a dense stretch of lines, and of scattered lines that may lie in further sets."""
    lines = np.concatenate([dense, np.setdiff1d(drawn, dense)])
    labels, order = sort_lines(tester, lines).labels, np.argsort(lines)
    return labels[: len(dense)], labels[order[np.searchsorted(lines, drawn, sorter=order)]]


def sort_lines(tester: SliceTester, lines: Lines) -> SortedSets:
    """Finds the sets that these lines overflow, and the set of each line."""
    eviction_sets: list[Lines] = []
    labels = np.full(len(lines), -1, np.int16)
    resident_share = tester.capacity / len(lines)
    ways, traversal = strategy(tester)
    use_scans, failures = traversal == TRAVERSALS[0], 0
    while (labels < 0).sum() > ways and failures < _MAX_FAILED_SEARCHES:
        unlabelled = np.flatnonzero(labels < 0)
        capacity = max(round(resident_share * len(unlabelled)), ways)
        if use_scans:
            new_sets, new_labels = _sets_by_scanning(tester, lines[unlabelled], capacity)
            use_scans = bool(new_sets)
        else:
            new_sets, new_labels = _set_by_elimination(tester, lines[unlabelled], capacity)
            failures = 0 if new_sets else failures + 1
        # Lines that noise kept out of their own set must not start a second one.
        first_lines = np.array([found[0] for found in new_sets], np.int64)
        numbers = label_lines(tester, eviction_sets, first_lines, ways)
        for index in np.flatnonzero(numbers < 0):
            numbers[index] = len(eviction_sets)
            eviction_sets.append(new_sets[index])
        labels[unlabelled] = np.append(numbers, -1)[new_labels]
    unlabelled = np.flatnonzero(labels < 0)
    labels[unlabelled] = label_lines(tester, eviction_sets, lines[unlabelled], ways)
    return SortedSets(eviction_sets, labels)


def label_lines(
    tester: SliceTester, eviction_sets: Sequence[Lines], lines: Lines, capacity: int | None = None
) -> Labels:
    """Returns the index of the eviction set that evicts each line, or -1. Two rounds must agree on it."""
    labels, earlier = np.full((2, len(lines)), -1, np.int16)
    set_of_member = {line: number for number, found in enumerate(eviction_sets) for line in found.tolist()}
    labels[:] = [set_of_member.get(line, -1) for line in lines.tolist()]
    batch = batch_size(capacity or tester.capacity)
    for _ in range(_MAX_LABEL_ROUNDS):
        pending = tester.context.rng.permutation(np.flatnonzero(labels < 0))
        if not len(pending) or not eviction_sets:
            break
        read = _read_codes(tester, eviction_sets, np.array_split(lines[pending], 1 + len(pending) // batch))
        labels[pending] = np.where(read == earlier[pending], read, -1)
        earlier[pending] = np.where(read < 0, earlier[pending], read)
    return labels


def _read_codes(tester: SliceTester, eviction_sets: Sequence[Lines], batches: list[Lines]) -> Labels:
    """Labels lines with one group test for each bit of a binary code.

    Each set gets a code, and test b traverses the eviction sets whose code has bit b. A line's misses then
    spell its set's code. All codes have the same number of ones, so a stray miss spells no valid code.
    """
    bits = next(bits for bits in count(_MIN_CODE_BITS) if comb(bits, bits // 2) >= len(eviction_sets))
    all_codes = [sum(1 << bit for bit in ones) for ones in combinations(range(bits), bits // 2)]
    codes = tester.context.rng.choice(all_codes, len(eviction_sets), replace=False)
    set_of_code = np.full(1 << bits, -1, np.int16)
    set_of_code[codes] = np.arange(len(eviction_sets))
    members = np.concatenate(eviction_sets)
    member_codes = np.repeat(codes, [len(found) for found in eviction_sets])
    groups = [members[member_codes >> bit & 1 == 1] for bit in range(bits)]
    tests = [Test(batch, group) for group in groups for batch in batches]
    missed = np.concatenate(tester.latencies(tests, strategy(tester).traversal)) > tester.threshold
    return np.asarray(set_of_code[(1 << np.arange(bits)) @ missed.reshape(bits, -1)])


def _set_by_elimination(tester: SliceTester, lines: Lines, capacity: int) -> SortedSets:
    """Finds the set of one random line."""
    found = find_eviction_set(tester, int(tester.context.rng.choice(lines)), lines, capacity)
    if found is None:
        return SortedSets([], np.full(len(lines), -1, np.int16))
    congruent = np.isin(lines, congruent_with(tester, found, lines, capacity))
    return SortedSets([found], np.where(congruent, 0, -1).astype(np.int16))


def _sets_by_scanning(tester: SliceTester, lines: Lines, capacity: int) -> SortedSets:
    """Finds many sets at once in a cache that acts like LRU. Each candidate is confirmed by an eviction."""
    candidates = _candidate_eviction_sets(tester, lines, capacity)
    labels = label_lines(tester, candidates, lines, capacity)
    testable = (labels >= 0) & ~np.isin(lines, np.concatenate([lines[:0], *candidates]))
    tested, first = np.unique(labels[testable], return_index=True)
    groups = [candidates[number] for number in tested]
    confirmed = tested[tester.evicts(lines[testable][first], groups, strategy(tester).traversal)]
    renumbered = np.full(len(candidates) + 1, -1, np.int16)
    renumbered[confirmed] = np.arange(len(confirmed))
    return SortedSets([candidates[number] for number in confirmed], renumbered[labels])


def _candidate_eviction_sets(tester: SliceTester, lines: Lines, capacity: int) -> list[Lines]:
    """Groups the lines of a full slice by the scans in which they miss.

    A few non-resident lines are loaded, and then all resident lines are scanned in order. Under LRU, a set
    that received a new line misses on every one of its lines. Lines that always miss together are one set.
    """
    context, ways = tester.context, strategy(tester).ways
    pool, non_resident = np.split(lines, [min(_SCAN_POOL_PER_CAPACITY * capacity, len(lines) - 1)])
    pool = context.rng.permutation(pool)
    # Reading the pool backwards hits all resident lines before any miss can evict them.
    fill = [(Op.LOAD, Pace.SERIAL, pool), (Op.LOAD, Pace.TIMED, pool[::-1])]
    resident = pool[::-1][run_in_parts(context, tester.sm, fill) <= tester.threshold]
    if len(resident) < ways:
        return []
    counts = context.rng.poisson(_NEW_LINES_PER_SET * len(resident) / ways, _SCANS)
    new_lines = [context.rng.choice(non_resident, count) for count in counts]
    missed = _scan(tester, resident, new_lines) > tester.threshold
    patterns, pattern = np.unique((1 << np.arange(_SCANS)) @ missed, return_inverse=True)
    similar = np.bitwise_count(patterns[:, None] ^ patterns) <= _MAX_SCAN_ERRORS
    cluster = connected_components(similar, directed=False)[1][pattern]
    return [resident[cluster == number] for number in np.flatnonzero(np.bincount(cluster) == ways)]


def _scan(tester: SliceTester, resident: Lines, new_lines: list[Lines]) -> NDArray[np.uint16]:
    """Returns scan × resident line: its latency after that scan's new lines have been loaded.

    A large slice's table leaves no room in shared memory for all latencies. The same scans then run several
    times, and each run times another part of the lines.
    """
    context, sm, size = tester.context, tester.sm, len(resident)
    room = table_room(context, 1 + 4 * _SCANS_PER_PROGRAM, timed=0)
    spare = room - size - _SCANS_PER_PROGRAM * max(map(len, new_lines))
    # Two latencies take the room of one offset. A table that hardly fits even alone is left in global memory.
    max_timed = 2 * (spare if spare >= room // 8 else room)
    bounds = np.linspace(0, size, 1 + -(-_SCANS_PER_PROGRAM * size // max_timed)).astype(int)
    parts = []
    for start, stop in pairwise(bounds):
        programs = []
        for first in range(0, len(new_lines), _SCANS_PER_PROGRAM):
            # The launch itself reads through L2, so an untimed scan first evicts the lines that it brought.
            programs.append(program := Program(resident).over(Op.LOAD, sm, Pace.SERIAL))
            for lines in new_lines[first : first + _SCANS_PER_PROGRAM]:
                program.then(Op.LOAD, sm, Pace.BULK, lines).over(Op.LOAD, sm, Pace.SERIAL, 0, start)
                program.over(Op.LOAD, sm, Pace.TIMED, start, stop).over(Op.LOAD, sm, Pace.SERIAL, stop, size)
        parts.append(np.reshape(context.device.run(context.buffer, programs), (len(new_lines), -1)))
    return np.hstack(parts)
