"""Sorts the lines of one slice into its sets.

First, every set gets a minimal eviction set. Under LRU, repeated scans of a full slice reveal nearly all of
them at once. Under other policies, group elimination finds them one by one. After that, about a dozen group
tests label a whole batch of lines.
"""

from collections.abc import Sequence
from itertools import combinations, count
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.probes.l2.sets.eviction_sets import (
    batch_size,
    congruent_with,
    find_eviction_set,
    strategy,
)
from gematlas.engine.probes.l2.sets.scans import scan_for_all_sets
from gematlas.engine.probes.l2.sets.tester import SliceTester, Test

Labels = NDArray[np.int16]

LINES_PER_CAPACITY = 5
"""This many times a slice's capacity overflows every set, even after its eviction set is taken out."""
_MAX_FAILED_SEARCHES = 4
"""After this many failures in a row, the remaining lines are taken to be mislabelled, and not a new set."""
_MAX_LABEL_ROUNDS = 5
"""A label needs two rounds that agree, so this allows three rounds to be spoilt by noise."""
_MIN_CODE_BITS = 6
"""With shorter codes, stray misses would too often spell a valid code."""
_MIN_LABELLED_SHARE = 0.95
"""A sample may leave this few lines unlabelled. A fit does not need the few sets that a scan overlooks."""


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


def label_sample(tester: SliceTester, dense: Lines, drawn: Lines) -> Labels:
    """Returns the sets of nearly all `drawn` lines. The `dense` lines are labelled only if that is needed."""
    if strategy(tester).is_one_pass:
        labels = _sets_by_scanning(tester, dense, drawn, tester.capacity).labels
        if (labels >= 0).mean() >= _MIN_LABELLED_SHARE:
            return labels
    return sort_with(tester, dense, drawn)[1]


def sort_lines(tester: SliceTester, lines: Lines) -> SortedSets:
    """Finds the sets that these lines overflow, and the set of each line."""
    eviction_sets: list[Lines] = []
    labels = np.full(len(lines), -1, np.int16)
    resident_share = tester.capacity / len(lines)
    ways, use_scans, failures = strategy(tester).ways, strategy(tester).is_one_pass, 0
    while (labels < 0).sum() > ways and failures < _MAX_FAILED_SEARCHES:
        unlabelled = np.flatnonzero(labels < 0)
        capacity = max(round(resident_share * len(unlabelled)), ways)
        if use_scans:
            new_sets, new_labels = _sets_by_scanning(tester, lines[unlabelled], lines[unlabelled], capacity)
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


def _sets_by_scanning(tester: SliceTester, pool: Lines, lines: Lines, capacity: int) -> SortedSets:
    """Finds many sets of the `pool` at once, and labels the `lines`. An eviction confirms each set."""
    candidates = scan_for_all_sets(tester, pool, capacity, strategy(tester).ways)
    labels = label_lines(tester, candidates, lines, capacity)
    testable = (labels >= 0) & ~np.isin(lines, np.concatenate([lines[:0], *candidates]))
    tested, first = np.unique(labels[testable], return_index=True)
    groups = [candidates[number] for number in tested]
    confirmed = tested[tester.evicts(lines[testable][first], groups, strategy(tester).traversal)]
    renumbered = np.full(len(candidates) + 1, -1, np.int16)
    renumbered[confirmed] = np.arange(len(confirmed))
    return SortedSets([candidates[number] for number in confirmed], renumbered[labels])
