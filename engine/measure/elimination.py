"""Group elimination reduces a pool of lines that evicts a target to a minimal eviction set, in any cache."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Lines = NDArray[np.int64]

_FIRST_PARTS = 8
_MAX_BACKTRACKS = 4
"""A wrong answer is rare, so more backtracks than this mean that the pool does not evict reliably."""


class Trial(NamedTuple):
    """Asks whether `group` evicts the target of search number `search`."""

    search: int
    group: Lines


Oracle = Callable[[list[Trial]], NDArray[np.bool_]]
_Search = Generator[list[Lines], NDArray[np.bool_], Lines | None]


def minimal_eviction_sets(
    oracle: Oracle, pools: Sequence[Lines], rng: np.random.Generator
) -> list[Lines | None]:
    """Returns, for each pool, a minimal subset that evicts its target, or None if none was found.

    The searches advance in step, so the oracle gets all their questions of one round in one batch. It may
    be wrong now and then, so a search that has dropped a line it needed backtracks.
    """
    searches = {number: _search(pool, rng) for number, pool in enumerate(pools)}
    questions = {number: next(search) for number, search in searches.items()}
    found: list[Lines | None] = [None] * len(pools)
    while questions:
        trials = [Trial(number, group) for number, groups in questions.items() for group in groups]
        ends = np.cumsum([len(groups) for groups in questions.values()])
        for number, answers in zip(list(questions), np.split(oracle(trials), ends[:-1]), strict=True):
            try:
                questions[number] = searches[number].send(answers)
            except StopIteration as end:
                found[number] = end.value
                del questions[number]
    return found


def _search(pool: Lines, rng: np.random.Generator) -> _Search:
    """Yields groups to try and is sent which of them evict."""
    history, parts, backtracks = [pool], _FIRST_PARTS, 0
    while history and backtracks <= _MAX_BACKTRACKS:
        group = rng.permutation(history[-1])
        part = np.arange(len(group)) % parts
        count = min(parts, len(group))
        answers = yield [group, *(group[part != left_out] for left_out in range(count))]
        removable = np.flatnonzero(answers[1:])
        if not answers.any():
            history.pop()
            backtracks += 1
            continue
        if not len(removable) and count == len(group):
            return np.sort(group) if len(group) else None
        if len(removable):
            # Parts that can go one by one may be needed together, so longer and longer runs are tried.
            rests = [group[~np.isin(part, removable[: run + 1])] for run in range(len(removable))]
            evict = yield rests
            longest = int(np.argmin(np.append(evict, False)))
            if longest:
                history.append(rests[longest - 1])
            else:
                backtracks += 1
        if 2 * len(removable) < count:
            # Most parts hold a needed line: the set has about as many ways as there are parts.
            parts = 2 * count
    return None
