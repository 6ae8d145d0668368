"""Runs policies over many sequences at once, and finds the sequences that tell two of them apart."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import Policy
from gematlas.engine.caches.plain_sets import PlainSets

Hits = NDArray[np.bool_]
Ints = NDArray[np.int64]
PADDING = -1
"""An entry of a sequence that is no access."""

_START_STATES = 48
"""Enough random states that one of them soon agrees with a set whose state is unknown."""
_WARM_UP_LOADS_PER_WAY = 6
_FIRST_UNRELATED_LINE = 1 << 20
"""Warm-ups also load lines from here up, which no sequence uses."""
_MAX_EXHAUSTIVE_SEQUENCES = 130_000
"""This many sequences of one length take some tens of milliseconds to run."""
_RANDOM_SEQUENCES = 120
_RANDOM_LOADS_PER_WAY = 20
_SEQUENCES_TO_SHRINK = 3


def outcomes(policy: Policy, sequences: NDArray[Any], seed: int = 1) -> Hits:
    """Returns, as sequence × access, whether each load hits. Every sequence starts from an empty set."""
    count, length = np.shape(sequences)
    sets = np.arange(count).repeat(length)
    return PlainSets(policy, count).load(sets, np.ravel(sequences), seed).reshape(count, length)


def outcomes_from_any_start(policy: Policy, sequences: NDArray[Any], seen: Hits) -> Hits:
    """Predicts the hits of a set that starts in an unknown state.

    The policy runs from many states, left by random warm-ups. Each access is predicted by the run that has
    gone longest without an error, so no prediction uses the outcome that it predicts.
    """
    rng, (count, length) = np.random.default_rng(0), sequences.shape
    span = _WARM_UP_LOADS_PER_WAY * policy.ways
    warm_ups = rng.integers(0, 2 * policy.ways, (_START_STATES, span))
    warm_ups += _FIRST_UNRELATED_LINE * (
        rng.random(warm_ups.shape) < rng.choice([0.5, 1.0], (_START_STATES, 1))
    )
    warm_ups[np.arange(span) >= np.linspace(0, span, _START_STATES)[:, None]] = PADDING
    whole = np.hstack([np.repeat(warm_ups, count, axis=0), np.tile(sequences, (_START_STATES, 1))])
    runs = outcomes(policy, whole)[:, span:].reshape(_START_STATES, count, length)
    last_error = np.maximum.accumulate((runs != seen) * np.arange(1, length + 1, dtype=np.int16), axis=2)
    trusted = np.pad(last_error.argmin(axis=0)[:, :-1], ((0, 0), (1, 0)))
    return np.asarray(np.take_along_axis(runs, trusted[None], axis=0)[0])


def random_sequences(rng: np.random.Generator, ways: int, lines: int, count: int, length: int) -> Ints:
    """Draws loads over a few more lines than there are ways, where policies differ most.

    A third of the sequences favour some lines, so that policies which count reuse show it.
    """
    pools = np.minimum(ways + np.array([1, 2, -(-ways // 4), -(-ways // 2), ways]), lines)
    pool, skew = np.resize(pools, count)[:, None], np.resize([1, 1, 2], count)[:, None]
    return np.asarray(rng.random((count, length)) ** skew * pool, np.int64)


def counterexample(first: Policy, second: Policy) -> Ints | None:
    """Returns the shortest sequence found whose last load hits under one policy and misses under the other.

    Lengths are searched exhaustively while they have few enough sequences, and a result of that search is
    the shortest there is. Past that, random counterexamples are cut until no access can be left out. None
    means that the two behaved alike throughout.
    """
    # Policies that fill empty ways first cannot differ before the set overflows.
    lines = first.ways + 1 if first.fills_empty_ways and second.fills_empty_ways else 2
    length = lines + 1
    while (candidates := _all_sequences(length, lines)) is not None:
        differs = outcomes(first, candidates)[:, -1] != outcomes(second, candidates)[:, -1]
        if differs.any():
            return np.array(candidates[differs.argmax()], np.int64)
        length += 1
    rng, length = np.random.default_rng(0), _RANDOM_LOADS_PER_WAY * first.ways
    candidates = random_sequences(rng, first.ways, 2 * first.ways, _RANDOM_SEQUENCES, length)
    found = _cut_at_difference(first, second, candidates)[:_SEQUENCES_TO_SHRINK]
    return min((_shrink(first, second, sequence) for sequence in found), key=len, default=None)


@cache
def _all_sequences(length: int, lines: int) -> NDArray[Any] | None:
    """Lists every sequence over at least `lines` lines, up to renaming, or None if there are too many."""
    sequences, used = np.zeros((1, 1), np.int16), np.ones(1, np.int64)
    for left in reversed(range(length - 1)):
        row, line = np.nonzero(np.arange(used.max() + 1) <= used[:, None])
        now_used = np.maximum(used[row], line + 1)
        # The last load has to be of a line seen before, or it misses under any policy.
        keep = now_used + left - 1 >= lines if left else line < used[row]
        if keep.sum() > _MAX_EXHAUSTIVE_SEQUENCES:
            return None
        sequences, used = np.column_stack([sequences[row[keep]], line[keep].astype(np.int16)]), now_used[keep]
    return sequences


def _cut_at_difference(first: Policy, second: Policy, sequences: Ints) -> list[Ints]:
    """Returns the sequences on which the policies differ, cut at the first difference, shortest first."""
    differs = outcomes(first, sequences) != outcomes(second, sequences)
    cut = [row[: where.argmax() + 1] for row, where in zip(sequences, differs, strict=True) if where.any()]
    return sorted((row[row != PADDING] for row in cut), key=len)


def _shrink(first: Policy, second: Policy, sequence: Ints) -> Ints:
    """Leaves out runs of accesses, or all those of one line, for as long as the policies still differ."""
    while True:
        places = np.arange(len(sequence))
        distance = places - places[:, None]
        gaps = [(distance >= 0) & (distance < run) for run in (1, 2, 3, len(sequence) // 4 + 1)]
        left_out = np.vstack([*gaps, sequence == np.unique(sequence)[:, None]])
        shorter = _cut_at_difference(first, second, np.where(left_out, PADDING, sequence))
        if not shorter:
            _, first_seen, renumbered = np.unique(sequence, return_index=True, return_inverse=True)
            return np.argsort(np.argsort(first_seen))[renumbered]
        sequence = shorter[0]
