"""Measures the evidence that `policy_fit` needs. The cache's own probe says how to run a sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.model.policy_trials import PolicyTrials
from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_fit import ranking
from gematlas.engine.measure.policy_runs import PADDING, Ints, counterexample, random_sequences

_FITTING_SEQUENCES = 45
_REPEATED_SEQUENCES = 10
_CONFIRMATIONS = 3
_LENGTH_PER_WAY = 16
_MIN_LENGTH = 100
"""Even with few ways, a sequence needs this many accesses for similar policies to diverge."""


@dataclass(frozen=True)
class CacheSet:
    """One set of a cache on a device."""

    run: Callable[[Sequence[Ints]], Sequence[NDArray[Any]]]
    """Loads each sequence of line numbers in order, and gives every load's cycles. Lengths may differ."""
    threshold: float
    """A load that takes longer is a miss."""
    ways: int
    lines: int
    """How many congruent lines `run` has. Twice the ways is enough."""
    starts_empty: bool = True
    """Whether `run` empties the set before each sequence."""

    @property
    def length(self) -> int:
        return max(_MIN_LENGTH, _LENGTH_PER_WAY * self.ways)

    @property
    def settle(self) -> int:
        return 0 if self.starts_empty else self.length // 2

    def sample(self, rng: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns random sequences, and the cycles that they took."""
        sequences = random_sequences(rng, self.ways, self.lines, count, self.length)
        return sequences.astype(np.min_scalar_type(self.lines)), np.array(self.run(list(sequences)))

    def sample_accesses(self, rng: np.random.Generator, accesses: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Runs enough random sequences for this many scored accesses."""
        return self.sample(rng, -(-accesses // (self.length - self.settle)))


def measure_policy(cache: str, target: CacheSet, rng: np.random.Generator, fresh: int) -> dict[str, Array]:
    """Returns the evidence for `infer_policy`, with `fresh` accesses on which to score the best policy."""
    if target.lines <= target.ways:
        raise InconclusiveError(f"{target.lines} congruent lines cannot overflow {target.ways} ways")
    sequences, cycles = target.sample(rng, _FITTING_SEQUENCES)
    again = np.array(target.run(list(sequences[:_REPEATED_SEQUENCES].astype(np.int64))))
    ranked = ranking(target.ways, sequences, cycles <= target.threshold, target.settle)
    best, *others = ranked
    found = _counterexamples(best, others if ranked[best].fits else [], target.lines)
    padded = np.full((len(found), max(map(len, found.values()), default=0)), PADDING, np.int16)
    confirmed = np.zeros((_CONFIRMATIONS * target.starts_empty, *padded.shape), cycles.dtype)
    for row, sequence in zip(padded, found.values(), strict=True):
        row[: len(sequence)] = sequence
    if confirmed.size:
        confirmed[:, padded != PADDING] = [
            np.concatenate(target.run(list(found.values()))) for _ in confirmed
        ]
    trials = PolicyTrials(
        target.ways,
        target.settle,
        target.threshold,
        sequences,
        cycles,
        again,
        *target.sample_accesses(rng, fresh),
        np.array(list(found), np.str_),
        padded,
        confirmed,
    )
    return trials.evidence(cache)


def _counterexamples(best: Policy, others: list[Policy], lines: int) -> dict[str, Ints]:
    found = {other.name: counterexample(best, other) for other in others}
    return {
        name: sequence for name, sequence in found.items() if sequence is not None and sequence.max() < lines
    }
