"""Group elimination: from a pool that evicts a target down to a minimal set that does. It knows no cache."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Lines = NDArray[np.int64]

_FIRST_PARTS = 8
_SETBACKS = 4


class Trial(NamedTuple):
    """Does `group` evict the target of search number `search`?"""

    search: int
    group: Lines


Oracle = Callable[[list[Trial]], NDArray[np.bool_]]
_Search = Generator[list[Lines], NDArray[np.bool_], Lines | None]


def minimal_eviction_sets(
    oracle: Oracle, pools: Sequence[Lines], rng: np.random.Generator
) -> list[Lines | None]:
    """For each pool, a subset that evicts its target and can spare no line, or None if none was found.

    The searches advance in step, so the oracle gets all their questions of one round in one batch. It may
    err now and then: a search that has dropped a line it needed goes back.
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
    history, parts, setbacks = [pool], _FIRST_PARTS, 0
    while history and setbacks <= _SETBACKS:
        group = rng.permutation(history[-1])
        part = np.arange(len(group)) % parts
        count = min(parts, len(group))
        answers = yield [group, *(group[part != left_out] for left_out in range(count))]
        spare = np.flatnonzero(answers[1:])
        if not answers.any():
            history.pop()
            setbacks += 1
            continue
        if not len(spare) and count == len(group):
            return np.sort(group) if len(group) else None
        if len(spare):
            # Parts that are spare one by one need not be spare together, so try ever longer runs of them.
            rests = [group[~np.isin(part, spare[: run + 1])] for run in range(len(spare))]
            evict = yield rests
            longest = int(np.argmin(np.append(evict, False)))
            if longest:
                history.append(rests[longest - 1])
            else:
                setbacks += 1
        if 2 * len(spare) < count:
            # Most parts hold a needed line: the set has about as many ways as there are parts.
            parts = 2 * count
    return None
