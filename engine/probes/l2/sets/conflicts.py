"""Fresh tests of which lines conflict, for any claim about their sets."""

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.eviction_sets import grip
from gematlas.engine.probes.l2.sets.tester import SliceTester

CONFLICTS = "Past the miss threshold: a line after a full set, and after one line fewer and all other sets"


def time_conflicts(
    tester: SliceTester, lines: Lines, sets: NDArray[np.integer], trials: int
) -> NDArray[np.int16]:
    """Claim × trial: the cycles by which a target passes the miss threshold.

    In row 0 the group is as many lines of the target's claimed set as there are ways, and should evict it.
    In row 1 one of them gives way to a line of every other claimed set, and the target should stay. So a
    claim that merges sets fails the first row, and one that splits them the second.
    """
    rng, (ways, traversal) = tester.context.rng, grip(tester)
    lines, sets = lines[sets >= 0], sets[sets >= 0]
    lines, sizes = lines[np.argsort(sets, kind="stable")], np.unique(sets, return_counts=True)[1]
    starts, large = np.cumsum(sizes) - sizes, np.flatnonzero(sizes > ways)
    if not len(large):
        raise InconclusiveError(f"no set of slice {tester.slice} has enough known lines to overflow it")
    targets, full, short = [], [], []
    for chosen in np.resize(rng.permutation(large), trials):
        target, *others = lines[starts[chosen] + rng.permutation(sizes[chosen])[: ways + 1]]
        outsiders = np.delete(lines[starts + rng.integers(sizes)], chosen)
        targets.append(target)
        full.append(np.array(others))
        short.append(np.concatenate([full[-1][1:], outsiders]))
    cycles = tester.sure_latencies(np.tile(targets, 2), full + short, traversal)
    past = cycles.astype(np.int64) - tester.threshold
    return np.asarray(past.clip(max=np.iinfo(np.int16).max).reshape(2, trials), np.int16)
