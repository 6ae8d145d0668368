"""Finds the sets of a cache that acts like LRU by scanning it, which is much faster than group elimination.

The slice is filled, a few non-resident lines are loaded, and then all resident lines are loaded in order.
Under LRU, a set that received a new line misses on every one of its lines, and ends up as it was before. The
results are only candidates: the caller confirms them with eviction tests.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.probes.l2.sets.tester import SliceTester, run_in_parts, table_room

_POOL_PER_CAPACITY = 2
"""Twice the capacity fills nearly every set."""
_SCANS = 48
"""Two sets miss in nearly the same 48 scans with a probability below 1e-8."""
_MAX_SCAN_ERRORS = 5
"""Lines of one set may differ in this many scans, because of stray traffic."""
_SCANS_PER_PROGRAM = 3
_NEW_LINES_PER_SET = np.log(2)
"""This many random lines for each set reach half of the sets, which makes a scan most informative."""


def scan_for_target(tester: SliceTester, target: int, lines: Lines, capacity: int) -> Lines:
    """Returns the lines that miss in every scan after the target is loaded."""
    resident = _fill(tester, lines[: _POOL_PER_CAPACITY * capacity])
    if not len(resident):
        return resident
    missed = _scan(tester, resident, [np.array([target])] * _SCANS_PER_PROGRAM) > tester.threshold
    return np.sort(resident[missed.all(axis=0)])


def scan_for_all_sets(tester: SliceTester, lines: Lines, capacity: int, ways: int) -> list[Lines]:
    """Returns the groups of `ways` lines that always miss in the same scans."""
    rng = tester.context.rng
    pool, non_resident = np.split(lines, [min(_POOL_PER_CAPACITY * capacity, len(lines) - 1)])
    resident = _fill(tester, pool)
    if len(resident) < ways:
        return []
    counts = rng.poisson(_NEW_LINES_PER_SET * len(resident) / ways, _SCANS)
    missed = _scan(tester, resident, [rng.choice(non_resident, count) for count in counts]) > tester.threshold
    patterns, pattern = np.unique((1 << np.arange(_SCANS)) @ missed, return_inverse=True)
    similar = np.bitwise_count(patterns[:, None] ^ patterns) <= _MAX_SCAN_ERRORS
    cluster = connected_components(similar, directed=False)[1][pattern]
    return [resident[cluster == number] for number in np.flatnonzero(np.bincount(cluster) == ways)]


def _fill(tester: SliceTester, pool: Lines) -> Lines:
    """Loads the pool in random order, and returns the lines that the slice then holds."""
    pool = tester.context.rng.permutation(pool)
    # Reading the pool backwards hits all resident lines before any miss can evict them.
    steps = [(Op.LOAD, Pace.SERIAL, pool), (Op.LOAD, Pace.TIMED, pool[::-1])]
    return np.asarray(pool[::-1][run_in_parts(tester.context, tester.sm, steps) <= tester.threshold])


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
