"""Tests any assignment of lines to sets by timing fresh conflicts and non-conflicts."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.eviction_sets import strategy
from gematlas.engine.probes.l2.sets.tester import SliceTester


def time_conflicts(
    tester: SliceTester, lines: Lines, sets: NDArray[np.integer], trials: int
) -> NDArray[np.int16]:
    """Returns the cycles by which each target exceeds the miss threshold, in two rows of trials.

    In row 0, the group has as many lines of the target's set as there are ways, and should evict it. In row
    1, one of them is replaced by a line of every other set, and the target should stay. An assignment that
    merges sets therefore fails the first row, and one that splits a set fails the second.
    """
    rng, (ways, traversal) = tester.context.rng, strategy(tester)
    lines, sets = lines[sets >= 0], sets[sets >= 0]
    lines, sizes = lines[np.argsort(sets, kind="stable")], np.unique(sets, return_counts=True)[1]
    starts, large = np.cumsum(sizes) - sizes, np.flatnonzero(sizes > ways)
    if not len(large):
        raise InconclusiveError(f"no set of slice {tester.slice} has enough known lines to overflow it")
    tested = np.resize(rng.permutation(large), trials)
    congruent = lines[[starts[number] + rng.permutation(sizes[number])[: ways + 1] for number in tested]]
    one_of_each = lines[starts + rng.integers(sizes, size=(trials, len(sizes)))]
    other_sets = one_of_each[np.arange(len(sizes)) != tested[:, None]].reshape(trials, -1)
    groups = [*congruent[:, 1:], *np.hstack([congruent[:, 2:], other_sets])]
    cycles = tester.confirmed_latencies(np.tile(congruent[:, 0], 2), groups, traversal)
    excess = cycles.astype(np.int64) - tester.threshold
    return np.asarray(excess.clip(max=np.iinfo(np.int16).max).reshape(2, trials), np.int16)


def conflict_evidence(excess: NDArray[np.int16]) -> Array:
    """Describes the result of `time_conflicts` for storage."""
    about = "Cycles over the miss threshold: after a full set, and after one line fewer plus all other sets"
    return Array(excess, ("claim", "trial"), "cycles", about)
