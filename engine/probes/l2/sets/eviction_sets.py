"""Finds minimal eviction sets and congruent lines in the L2 of a live device."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines, Trial, minimal_eviction_sets
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.scans import scan_for_target
from gematlas.engine.probes.l2.sets.tester import (
    POOL_PER_CAPACITY,
    TRAVERSALS,
    SliceTester,
    Test,
    Traversal,
    line_slices,
)

__all__ = ["CongruentLines", "SliceTester", "congruent_lines", "eviction_set"]

MAX_LINE_BYTES = KIB
"""Addresses closer than this may share a cache line, until the line size is known."""
_STRATEGY = "L2 eviction strategy"
_ATTEMPTS = 3
_MINIMALITY_TRIALS = 48
_MIN_RELIABILITY = 0.93
"""The share of trials in which a minimal set must evict, and one line fewer must not. It allows 3 errors."""
_BATCH_PER_CAPACITY = 1 / 5
"""A batch of candidates that fills a fifth of the slice seldom evicts its own lines."""
_MIN_POOL_PER_CAPACITY = 1.4
"""With 16 ways, a random pool of this size still overflows nine sets in ten."""


@dataclass(frozen=True, eq=False)
class CongruentLines:
    """Lines of one set, with what it takes to time them."""

    offsets: Lines
    """Byte offsets in the context's buffer."""
    slice: int
    sm: int
    """The SM nearest to the slice."""
    threshold: int
    """A load by that SM that takes more raw cycles than this has missed."""
    ways: int
    """The size of a minimal eviction set."""


class EvictionStrategy(NamedTuple):
    """How many congruent lines it takes to evict a line, and how they must be accessed."""

    ways: int
    traversal: Traversal

    @property
    def is_one_pass(self) -> bool:
        """Tells whether one pass evicts a line, as under LRU. Scans can then find sets."""
        return self.traversal == TRAVERSALS[0]


def eviction_set(context: ProbeContext, offset: int) -> Lines:
    """Returns the byte offsets of a minimal group of lines that evicts this line from its home slice."""
    if not 0 <= offset < context.buffer.size:
        raise GemAtlasError(f"Offset {offset} is outside the buffer of {context.buffer.size} bytes.")
    line, slices = offset // LINE, line_slices(context)
    if line >= len(slices) or slices[line] < 0:
        raise InconclusiveError(f"the slice of offset {offset} is unknown")
    tester = SliceTester.of(context, int(slices[line]))
    found = find_eviction_set(tester, line * LINE, tester.lines)
    if found is None:
        raise InconclusiveError(f"no minimal eviction set was found for offset {offset}")
    return found


def congruent_lines(
    context: ProbeContext, count: int = 64, slice_: int | None = None, which: int = 0
) -> CongruentLines:
    """Returns `count` lines of one set. Each value of `which` gives another set of the slice."""
    tester = SliceTester.of(context, slice_ or 0)
    lines = whole_set(tester, which)
    if len(lines) < count:
        raise InconclusiveError(f"the buffer has only {len(lines)} lines of one set, not {count}")
    return CongruentLines(lines[:count], tester.slice, tester.sm, tester.threshold, strategy(tester).ways)


def whole_set(tester: SliceTester, which: int) -> Lines:
    """Returns all known lines of one set. Sets are numbered as they are found, and kept for the run."""
    sets: list[Lines] = tester.context.kept(f"sets of slice {tester.slice}", list)
    while len(sets) <= which:
        unassigned = np.setdiff1d(tester.lines, np.concatenate(sets)) if sets else tester.lines
        if not len(unassigned):
            raise InconclusiveError(f"slice {tester.slice} has only {len(sets)} sets")
        sets.append(_find_set(tester, unassigned))
    return sets[which]


def strategy(tester: SliceTester) -> EvictionStrategy:
    """Finds what evicts a line of this L2. It does so once for each run, in the first slice that needs it."""
    return tester.context.kept(_STRATEGY, lambda: _find_strategy(tester))


def use_strategy(context: ProbeContext, known: EvictionStrategy) -> None:
    """Hands a strategy to a context with another buffer. It depends on the cache, and not on the buffer."""
    context.kept(_STRATEGY, lambda: known)


def find_eviction_set(
    tester: SliceTester, target: int, lines: Lines, capacity: int | None = None
) -> Lines | None:
    """Searches `lines` for a minimal eviction set. The slice holds `capacity` of these lines at a time."""
    (ways, traversal), capacity = strategy(tester), capacity or tester.capacity
    if strategy(tester).is_one_pass:
        scanned = scan_for_target(tester, target, _apart_from(target, lines), capacity)
        if len(scanned) == ways and tester.evicts(np.array([target]), [scanned], traversal).all():
            return scanned
    for attempt in range(1, _ATTEMPTS + 1):
        size = _pool_size(tester, traversal, capacity, attempt)
        found = _eliminate(tester, target, _pool(tester, lines, size, attempt), traversal)
        if found is not None and (len(found) == ways or _is_minimal(tester, target, found, traversal)):
            return found
    return None


def congruent_with(
    tester: SliceTester, eviction_set: Lines, candidates: Lines, capacity: int | None = None
) -> Lines:
    """Returns the eviction set together with all the candidates that it evicts, in ascending order."""
    traversal = strategy(tester).traversal
    candidates = tester.context.rng.permutation(candidates[~np.isin(candidates, eviction_set)])
    batches = np.array_split(candidates, 1 + len(candidates) // batch_size(capacity or tester.capacity))
    timed = tester.latencies([Test(batch, eviction_set) for batch in batches], traversal)
    # The lines of a batch may also have evicted each other, so each miss is tested again on its own.
    missed = candidates[np.concatenate(timed) > tester.threshold]
    return np.union1d(eviction_set, missed[tester.evicts(missed, [eviction_set] * len(missed), traversal)])


def batch_size(capacity: int) -> int:
    """Returns how many lines can be tested together, of a kind of which the slice holds `capacity`."""
    return max(int(_BATCH_PER_CAPACITY * capacity), 1)


def _find_set(tester: SliceTester, lines: Lines) -> Lines:
    for target in tester.context.rng.choice(lines, _ATTEMPTS):
        if (found := find_eviction_set(tester, int(target), lines)) is not None:
            return congruent_with(tester, found, lines)
    raise InconclusiveError(f"no minimal eviction set was found in slice {tester.slice}")


def _pool_size(tester: SliceTester, traversal: Traversal, capacity: int, attempt: int = 1) -> int:
    """Grows the pool with each attempt, but keeps it in shared memory if a pool of that size can work."""
    wanted, limit = attempt * POOL_PER_CAPACITY * capacity, tester.max_group(traversal)
    return min(wanted, limit) if limit >= _MIN_POOL_PER_CAPACITY * capacity else wanted


def _pool(tester: SliceTester, lines: Lines, size: int, attempt: int) -> Lines:
    """Takes neighbouring lines at first, since they fill the sets most evenly, and later random ones."""
    return (lines if attempt == 1 else tester.context.rng.permutation(lines))[:size]


def _eliminate(tester: SliceTester, target: int, pool: Lines, traversal: Traversal) -> Lines | None:
    def oracle(trials: list[Trial]) -> NDArray[np.bool_]:
        return tester.evicts(np.full(len(trials), target), [trial.group for trial in trials], traversal)

    return minimal_eviction_sets(oracle, [_apart_from(target, pool)], tester.context.rng)[0]


def _apart_from(target: int, lines: Lines) -> Lines:
    """Leaves out close neighbours, which may share the target's cache line and would keep it resident."""
    return np.asarray(lines[lines // MAX_LINE_BYTES != target // MAX_LINE_BYTES])


def _find_strategy(tester: SliceTester) -> EvictionStrategy:
    """Tries ever longer traversals until one gives a minimal eviction set. Keeps the cheapest that works."""
    for level, traversal in enumerate(TRAVERSALS):
        # One pass cannot confirm the ways, because a policy may confine lines that were never hit to one way.
        confirming = TRAVERSALS[max(level, 1)]
        size = _pool_size(tester, traversal, tester.capacity)
        # If one pass over a pool of full size fails, the policy is the cause, and another attempt is wasted.
        attempts = _ATTEMPTS if level or size < POOL_PER_CAPACITY * tester.capacity else 1
        for attempt in range(1, attempts + 1):
            target = int(tester.context.rng.choice(tester.lines))
            found = _eliminate(tester, target, _pool(tester, tester.lines, size, attempt), traversal)
            if found is not None and _is_minimal(tester, target, found, confirming):
                working = (other for other in TRAVERSALS if _is_minimal(tester, target, found, other, 1.0))
                return EvictionStrategy(len(found), next(working, TRAVERSALS[-1]))
    raise InconclusiveError(f"no group of lines of slice {tester.slice} reliably evicts another")


def _is_minimal(
    tester: SliceTester, target: int, found: Lines, traversal: Traversal, share: float = _MIN_RELIABILITY
) -> bool:
    """Tells whether each of these lines is evicted by all the others together, and by no fewer."""
    orders = [tester.context.rng.permutation(np.append(found, target)) for _ in range(_MINIMALITY_TRIALS)]
    targets = np.array([order[0] for order in orders])
    by_all = tester.evicts(targets, [order[1:] for order in orders], traversal)
    by_fewer = tester.evicts(targets, [order[2:] for order in orders], traversal)
    return bool(by_all.mean() >= share and (~by_fewer).mean() >= share)
