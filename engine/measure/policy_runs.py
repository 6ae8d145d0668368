"""Runs policies over many sequences at once, and finds the sequences that tell two of them apart."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.policy_steps import EMPTY, Ints, access
from gematlas.engine.caches.compiled import loop

Hits = NDArray[np.bool_]
PADDING = -1

_STARTS = 48
_WARM_UP_PER_WAY = 6
_FOREIGN = 1 << 20
_EXHAUSTIVE_SEQUENCES = 130_000
_SEARCH_SEQUENCES = 120
_SEARCH_LENGTH_PER_WAY = 20
_SHRUNK_SEQUENCES = 3


@loop
def _replay(code: Ints, empty: Ints, state: Ints, tags: Ints, sequences: Ints, hits: Hits, roll: int) -> None:
    for row in range(sequences.shape[0]):
        for way in range(len(tags)):
            state[0, way], state[1, way], tags[way] = empty[0, way], empty[1, way], EMPTY
        for at in range(sequences.shape[1]):
            if sequences[row, at] != PADDING:
                roll = roll * 48271 % 2147483647
                hits[row, at] = access(code, state, tags, sequences[row, at], roll >> 4)


def outcomes(policy: Policy, sequences: NDArray[Any], seed: int = 1) -> Hits:
    """Sequence × access: whether it hits, each sequence from an empty set. Padding is skipped."""
    lines = np.array(sequences, np.int64, order="C")
    hits, empty = np.zeros(lines.shape, np.bool_), policy.empty_state()
    _replay(policy.code, empty, empty.copy(), np.empty(policy.ways, np.int64), lines, hits, seed)
    return hits


def outcomes_from_any_start(policy: Policy, sequences: NDArray[Any], seen: Hits) -> Hits:
    """Predictions for a set that starts in an unknown state.

    The policy runs from many states, left by random warm-ups. Each access is predicted by the run that has
    gone longest without an error, so no prediction uses the outcome that it predicts.
    """
    rng, (count, length) = np.random.default_rng(0), sequences.shape
    span = _WARM_UP_PER_WAY * policy.ways
    warm_ups = rng.integers(0, 2 * policy.ways, (_STARTS, span))
    warm_ups += _FOREIGN * (rng.random(warm_ups.shape) < rng.choice([0.5, 1.0], (_STARTS, 1)))
    warm_ups[np.arange(span) >= np.linspace(0, span, _STARTS)[:, None]] = PADDING
    whole = np.hstack([np.repeat(warm_ups, count, axis=0), np.tile(sequences, (_STARTS, 1))])
    runs = outcomes(policy, whole)[:, span:].reshape(_STARTS, count, length)
    last_error = np.maximum.accumulate((runs != seen) * np.arange(1, length + 1, dtype=np.int16), axis=2)
    trusted = np.pad(last_error.argmin(axis=0)[:, :-1], ((0, 0), (1, 0)))
    return np.asarray(np.take_along_axis(runs, trusted[None], axis=0)[0])


def random_sequences(rng: np.random.Generator, ways: int, lines: int, count: int, length: int) -> Ints:
    """Loads over a few more lines than there are ways, where policies differ most.

    A third of the sequences favour some lines, so that policies which count reuse show it.
    """
    pools = np.minimum(ways + np.array([1, 2, -(-ways // 4), -(-ways // 2), ways]), lines)
    pool, skew = np.resize(pools, count)[:, None], np.resize([1, 1, 2], count)[:, None]
    return np.asarray(rng.random((count, length)) ** skew * pool, np.int64)


def counterexample(first: Policy, second: Policy) -> Ints | None:
    """The shortest sequence found whose last load hits under one policy and misses under the other.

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
    rng, length = np.random.default_rng(0), _SEARCH_LENGTH_PER_WAY * first.ways
    candidates = random_sequences(rng, first.ways, 2 * first.ways, _SEARCH_SEQUENCES, length)
    found = _cut_at_difference(first, second, candidates)[:_SHRUNK_SEQUENCES]
    return min((_shrink(first, second, sequence) for sequence in found), key=len, default=None)


@cache
def _all_sequences(length: int, lines: int) -> NDArray[Any] | None:
    """Every sequence over at least `lines` lines, numbered as they first appear; None if too many."""
    sequences, used = np.zeros((1, 1), np.int16), np.ones(1, np.int64)
    for left in reversed(range(length - 1)):
        row, line = np.nonzero(np.arange(used.max() + 1) <= used[:, None])
        now_used = np.maximum(used[row], line + 1)
        # The last load has to be of a line seen before, or it misses under any policy.
        keep = now_used + left - 1 >= lines if left else line < used[row]
        if keep.sum() > _EXHAUSTIVE_SEQUENCES:
            return None
        sequences, used = np.column_stack([sequences[row[keep]], line[keep].astype(np.int16)]), now_used[keep]
    return sequences


def _cut_at_difference(first: Policy, second: Policy, sequences: Ints) -> list[Ints]:
    """The sequences on which the policies differ, each up to the first difference, shortest first."""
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
