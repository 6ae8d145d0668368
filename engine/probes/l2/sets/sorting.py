"""Sorts the lines of a slice into its sets.

A *cover* is a minimal eviction set of one set. Once every set has a cover, a dozen group tests label a
whole batch of lines.
"""

from collections.abc import Sequence
from itertools import combinations, count
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.probes.l2.sets.eviction_sets import batch_size, grip, members, search
from gematlas.engine.probes.l2.sets.tester import TRAVERSALS, SliceTester, Test

Labels = NDArray[np.int16]

LINES_PER_CAPACITY = 5
"""What to give `sort_lines`, so that every set overflows several times."""
_FAILED_SEARCHES = 4
_LABEL_ROUNDS = 5
_SHORTEST_CODE = 6
_RESCANS = 48
_RESCANS_A_PROGRAM = 3
_RESCAN_ERRORS = 5
_RESCAN_POOL_PER_CAPACITY = 2
_STRANGERS_PER_SET = np.log(2)
"""So many random lines reach half of the sets."""


class Sorted(NamedTuple):
    covers: list[Lines]
    labels: Labels
    """Each line's index in `covers`, or -1."""


def whole_lines(atlas: Atlas, offsets: Lines) -> Lines:
    """One offset for each cache line, in case its lines are longer than the sampling step."""
    return np.compress(offsets % atlas.value("l2.line_bytes") == 0, offsets)


def sort_with(tester: SliceTester, dense: Lines, drawn: Lines) -> tuple[Labels, Labels]:
    """The sets of a dense stretch of lines, and of lines drawn from afar, which may lie in further sets."""
    lines = np.concatenate([dense, np.setdiff1d(drawn, dense)])
    labels, order = sort_lines(tester, lines).labels, np.argsort(lines)
    return labels[: len(dense)], labels[order[np.searchsorted(lines, drawn, sorter=order)]]


def sort_lines(tester: SliceTester, lines: Lines) -> Sorted:
    """Finds the sets that these lines fill several times over, and the set of each line."""
    covers: list[Lines] = []
    labels = np.full(len(lines), -1, np.int16)
    per_line = tester.capacity / len(lines)
    ways, failures = grip(tester).ways, 0
    rescans = grip(tester).traversal == TRAVERSALS[0]
    while (labels < 0).sum() > ways and failures < _FAILED_SEARCHES:
        free = np.flatnonzero(labels < 0)
        capacity = max(round(per_line * len(free)), ways)
        if rescans:
            new, found = _sets_by_rescan(tester, lines[free], capacity)
            rescans = bool(new)
        else:
            new, found = _set_by_elimination(tester, lines[free], capacity)
            failures = 0 if new else failures + 1
        # Lines that noise kept out of their own set must not found a second one.
        known = label_lines(tester, covers, np.array([cover[0] for cover in new], np.int64), ways)
        for number, (cover, earlier) in enumerate(zip(new, known.tolist(), strict=True)):
            labels[free[found == number]] = len(covers) if earlier < 0 else earlier
            covers += [cover] if earlier < 0 else []
    free = np.flatnonzero(labels < 0)
    labels[free] = label_lines(tester, covers, lines[free], ways)
    return Sorted(covers, labels)


def label_lines(
    tester: SliceTester, covers: Sequence[Lines], lines: Lines, capacity: int | None = None
) -> Labels:
    """The index of the cover that evicts each line, or -1. A label counts when two rounds give it."""
    labels, earlier = np.full((2, len(lines)), -1, np.int16)
    own = {line: number for number, cover in enumerate(covers) for line in cover.tolist()}
    labels[:] = [own.get(line, -1) for line in lines.tolist()]
    batch = batch_size(capacity or tester.capacity)
    for _ in range(_LABEL_ROUNDS):
        free = tester.context.rng.permutation(np.flatnonzero(labels < 0))
        if not len(free) or not covers:
            break
        read = _read_codes(tester, covers, np.array_split(lines[free], 1 + len(free) // batch))
        labels[free] = np.where(read == earlier[free], read, -1)
        earlier[free] = np.where(read < 0, earlier[free], read)
    return labels


def _read_codes(tester: SliceTester, covers: Sequence[Lines], batches: list[Lines]) -> Labels:
    """Gives each set a code, and in test b walks the covers whose code has bit b. A line's misses spell it.

    All codes have as many ones, so that stray misses spell no set's code.
    """
    bits = next(bits for bits in count(_SHORTEST_CODE) if comb(bits, bits // 2) >= len(covers))
    every_code = [sum(1 << bit for bit in ones) for ones in combinations(range(bits), bits // 2)]
    codes = tester.context.rng.choice(every_code, len(covers), replace=False)
    set_of_code = np.full(1 << bits, -1, np.int16)
    set_of_code[codes] = np.arange(len(covers))
    cover_lines, line_codes = np.concatenate(covers), np.repeat(codes, [len(cover) for cover in covers])
    groups = [cover_lines[line_codes >> bit & 1 == 1] for bit in range(bits)]
    tests = [Test(batch, group) for group in groups for batch in batches]
    missed = np.concatenate(tester.latencies(tests, grip(tester).traversal)) > tester.threshold
    return np.asarray(set_of_code[(1 << np.arange(bits)) @ missed.reshape(bits, -1)])


def _set_by_elimination(tester: SliceTester, lines: Lines, capacity: int) -> Sorted:
    cover = search(tester, int(tester.context.rng.choice(lines)), lines, capacity)
    if cover is None:
        return Sorted([], np.full(len(lines), -1, np.int16))
    whole = np.union1d(cover, members(tester, cover, lines, capacity))
    return Sorted([cover], np.where(np.isin(lines, whole), 0, -1).astype(np.int16))


def _sets_by_rescan(tester: SliceTester, lines: Lines, capacity: int) -> Sorted:
    """A short cut for caches that act like LRU. It keeps only covers that then evict a line alone."""
    guesses = _guess_covers(tester, lines, capacity)
    labels = label_lines(tester, guesses, lines, capacity)
    others = (labels >= 0) & ~np.isin(lines, np.concatenate([lines[:0], *guesses]))
    tried, first = np.unique(labels[others], return_index=True)
    groups = [guesses[number] for number in tried]
    confirmed = tried[tester.evicts(lines[others][first], groups, grip(tester).traversal)]
    renumbered = np.full(len(guesses) + 1, -1, np.int16)
    renumbered[confirmed] = np.arange(len(confirmed))
    return Sorted([guesses[number] for number in confirmed], renumbered[labels])


def _guess_covers(tester: SliceTester, lines: Lines, capacity: int) -> list[Lines]:
    """Fills the slice, adds a few strangers, and scans it in order: each set that got one misses throughout.

    Lines that hit and miss together over many such scans are one set.
    """
    context, sm, ways = tester.context, tester.sm, grip(tester).ways
    pool, others = np.split(lines, [min(_RESCAN_POOL_PER_CAPACITY * capacity, len(lines) - 1)])
    pool = context.rng.permutation(pool)
    # Read backwards, a pool gives up all that is resident before any miss can evict it.
    fill = Program(pool).over(Op.LOAD, sm, Pace.SERIAL).then(Op.LOAD, sm, Pace.TIMED, pool[::-1])
    resident = pool[::-1][context.device.run(context.buffer, [fill])[0] <= tester.threshold]
    if len(resident) < ways:
        return []
    programs = [_rescans(tester, resident, others) for _ in range(_RESCANS // _RESCANS_A_PROGRAM)]
    missed = np.reshape(context.device.run(context.buffer, programs), (_RESCANS, -1)) > tester.threshold
    patterns, pattern = np.unique((1 << np.arange(_RESCANS)) @ missed, return_inverse=True)
    alike = np.bitwise_count(patterns[:, None] ^ patterns) <= _RESCAN_ERRORS
    cluster = connected_components(alike, directed=False)[1][pattern]
    return [resident[cluster == number] for number in np.flatnonzero(np.bincount(cluster) == ways)]


def _rescans(tester: SliceTester, resident: Lines, others: Lines) -> Program:
    rng, sets = tester.context.rng, len(resident) / grip(tester).ways
    # The launch itself reads through L2, so a first scan clears its lines away.
    program = Program(resident).over(Op.LOAD, tester.sm, Pace.SERIAL)
    for strangers in rng.poisson(_STRANGERS_PER_SET * sets, _RESCANS_A_PROGRAM):
        program.then(Op.LOAD, tester.sm, Pace.BULK, rng.choice(others, strangers))
        program.over(Op.LOAD, tester.sm, Pace.TIMED, 0, len(resident))
    return program
