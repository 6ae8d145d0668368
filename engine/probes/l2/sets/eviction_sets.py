"""Eviction sets and congruent lines of the live buffer's L2."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines, Trial, minimal_eviction_sets
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.tester import POOL_PER_CAPACITY, TRAVERSALS, SliceTester, Test, Traversal
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

__all__ = ["CongruentLines", "SliceTester", "congruent_lines", "eviction_set"]

LARGEST_LINE = KIB
_ATTEMPTS = 3
_SHARPNESS_TRIALS = 48
_SHARP = 0.93
_CANDIDATES_PER_CAPACITY = 1 / 5


@dataclass(frozen=True, eq=False)
class CongruentLines:
    offsets: Lines
    """Byte offsets in the context's buffer, all of one set."""
    slice: int
    sm: int
    """The SM nearest to the slice."""
    threshold: int
    """A load by that SM that takes more raw cycles has missed."""
    ways: int
    """The size of a minimal eviction set."""


class Grip(NamedTuple):
    """What it takes to evict a line of this L2."""

    ways: int
    traversal: Traversal


def eviction_set(context: ProbeContext, offset: int) -> Lines:
    """The byte offsets of a minimal group of lines that evicts this one from its home slice."""
    if not 0 <= offset < context.buffer.size:
        raise GemAtlasError(f"Offset {offset} is outside the buffer of {context.buffer.size} bytes.")
    target = offset // LINE * LINE
    slice_ = int(buffer_pages(context).slices(np.array([target]))[0])
    if slice_ < 0:
        raise InconclusiveError(f"the slice of offset {offset} is unknown")
    tester = SliceTester.of(context, slice_)
    found = search(tester, target, tester.lines)
    if found is None:
        raise InconclusiveError(f"no minimal eviction set was found for offset {offset}")
    return found


def congruent_lines(
    context: ProbeContext, count: int = 64, slice_: int | None = None, which: int = 0
) -> CongruentLines:
    """`count` lines of one set. Each `which` gives another set of the slice."""
    tester = SliceTester.of(context, slice_ or 0)
    lines = whole_set(tester, which)
    if len(lines) < count:
        raise InconclusiveError(f"the buffer has only {len(lines)} lines of one set, not {count}")
    return CongruentLines(lines[:count], tester.slice, tester.sm, tester.threshold, grip(tester).ways)


def whole_set(tester: SliceTester, which: int) -> Lines:
    """All the buffer's lines of one set. Sets are numbered as they are found, and kept for the context."""
    sets: list[Lines] = tester.context.kept(f"sets of slice {tester.slice}", list)
    while len(sets) <= which:
        free = np.setdiff1d(tester.lines, np.concatenate([tester.lines[:0], *sets]))
        if not len(free):
            raise InconclusiveError(f"slice {tester.slice} has only {len(sets)} sets")
        sets.append(_new_set(tester, free))
    return sets[which]


def grip(tester: SliceTester) -> Grip:
    """Learnt once for a context, on the first slice that is asked about."""
    return tester.context.kept("grip on L2", lambda: _first_grip(tester))


def search(tester: SliceTester, target: int, lines: Lines, capacity: int | None = None) -> Lines | None:
    """A minimal eviction set among `lines`, of which the slice holds `capacity` at a time."""
    known = grip(tester)
    for attempt in range(1, _ATTEMPTS + 1):
        size = attempt * POOL_PER_CAPACITY * (capacity or tester.capacity)
        found = _eliminate(tester, target, _pool(tester, lines, size, attempt), known.traversal)
        if found is not None and (
            len(found) == known.ways or _is_sharp(tester, target, found, known.traversal)
        ):
            return found
    return None


def members(tester: SliceTester, cover: Lines, candidates: Lines, capacity: int | None = None) -> Lines:
    """The candidates that an eviction set evicts, twice over."""
    traversal = grip(tester).traversal
    candidates = tester.context.rng.permutation(np.setdiff1d(candidates, cover))
    # Few enough at a time that they seldom evict each other; those that did are told apart singly.
    batches = np.array_split(candidates, 1 + len(candidates) // batch_size(capacity or tester.capacity))
    timed = tester.latencies([Test(batch, cover) for batch in batches], traversal)
    suspects = candidates[np.concatenate(timed) > tester.threshold]
    return np.sort(suspects[tester.evicts(suspects, [cover] * len(suspects), traversal)])


def batch_size(capacity: int) -> int:
    return max(int(_CANDIDATES_PER_CAPACITY * capacity), 1)


def _new_set(tester: SliceTester, lines: Lines) -> Lines:
    for target in tester.context.rng.choice(lines, _ATTEMPTS):
        cover = search(tester, int(target), lines)
        if cover is not None:
            return np.union1d(cover, members(tester, cover, lines))
    raise InconclusiveError(f"no minimal eviction set was found in slice {tester.slice}")


def _pool(tester: SliceTester, lines: Lines, size: int, attempt: int) -> Lines:
    """Neighbouring lines fill the sets most evenly, as a rule. Where they fail, random ones are tried."""
    return (lines if attempt == 1 else tester.context.rng.permutation(lines))[:size]


def _eliminate(tester: SliceTester, target: int, pool: Lines, traversal: Traversal) -> Lines | None:
    def oracle(trials: list[Trial]) -> NDArray[np.bool_]:
        return tester.evicts(np.full(len(trials), target), [trial.group for trial in trials], traversal)

    # A close neighbour may be part of the target's own cache line, and would keep it alive.
    pool = pool[pool // LARGEST_LINE != target // LARGEST_LINE]
    return minimal_eviction_sets(oracle, [pool], tester.context.rng)[0]


def _first_grip(tester: SliceTester) -> Grip:
    """Tries ever longer walks until one finds a sharp eviction set, and keeps the cheapest that works."""
    for level, walk in enumerate(TRAVERSALS):
        # A single pass is not trusted to judge: a policy may keep lines that were never hit to one way.
        judge = TRAVERSALS[max(level, 1)]
        for attempt in range(1, 1 + (_ATTEMPTS if level else 1)):
            target = int(tester.context.rng.choice(tester.lines))
            pool = _pool(tester, tester.lines, POOL_PER_CAPACITY * tester.capacity, attempt)
            found = _eliminate(tester, target, pool, walk)
            if found is not None and _is_sharp(tester, target, found, judge):
                enough = (other for other in TRAVERSALS if _is_sharp(tester, target, found, other, 1.0))
                return Grip(len(found), next(enough, TRAVERSALS[-1]))
    raise InconclusiveError(f"no group of lines of slice {tester.slice} reliably evicts another")


def _is_sharp(tester: SliceTester, target: int, found: Lines, walk: Traversal, share: float = _SHARP) -> bool:
    """Whether each of these lines is evicted by all the others, and by no fewer."""
    orders = [tester.context.rng.permutation(np.append(found, target)) for _ in range(_SHARPNESS_TRIALS)]
    targets = np.array([order[0] for order in orders])
    by_all = tester.evicts(targets, [order[1:] for order in orders], walk)
    by_fewer = tester.evicts(targets, [order[2:] for order in orders], walk)
    return bool(by_all.mean() >= share and (~by_fewer).mean() >= share)
