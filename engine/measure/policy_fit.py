"""Finds the policy of the library that predicts a cache's hits and misses. It works for any cache."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import Policy, library
from gematlas.atlas_data.cache.sequences import spell
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Finding, inferred
from gematlas.atlas_data.model.policy_trials import PolicyTrials
from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_runs import Hits, outcomes, outcomes_from_any_start

MIN_AGREEMENT = 0.998
"""The share of accesses that a policy must predict. The rest allows for stray traffic and slow hits."""
_MIN_EXACT_SEQUENCES = 0.8
"""Noise spoils a few sequences, whereas a nearly right policy makes an error in most of them."""
_MIN_REPEATABILITY = 0.99
"""If a second run repeats fewer outcomes than this, the policy is taken to be random."""
_SIMULATIONS = 8
_THREADS = 4
_MAX_STANDARD_ERRORS = 5.0
"""Dozens of hit rates are compared, and chance alone must put none of them beyond this."""


class Score(NamedTuple):
    agreement: float
    accesses: int
    whole_sequences: float
    """The share of sequences without one wrong prediction."""

    @property
    def fits(self) -> bool:
        return self.agreement >= MIN_AGREEMENT and self.whole_sequences >= _MIN_EXACT_SEQUENCES


def score(policy: Policy, sequences: NDArray[Any], hits: Hits, settle: int = 0) -> Score:
    """Scores a policy. With `settle`, the start state is unknown, and that many accesses are not scored."""
    predicted = outcomes_from_any_start(policy, sequences, hits) if settle else outcomes(policy, sequences)
    right = (predicted == hits)[:, settle:]
    return Score(float(right.mean()), right.size, float(right.all(axis=1).mean()))


def ranking(ways: int, sequences: NDArray[Any], hits: Hits, settle: int) -> dict[Policy, Score]:
    """Returns the deterministic policies, best first. Among equals, the simpler comes first."""
    return dict(_ranking(ways, sequences.astype(np.int64).tobytes(), hits.tobytes(), len(hits), settle))


@lru_cache(1)
def _ranking(ways: int, line_data: bytes, hit_data: bytes, count: int, settle: int) -> dict[Policy, Score]:
    """A probe's measurement and its inference rank the same sequences, so the last ranking is cached."""
    sequences = np.frombuffer(line_data, np.int64).reshape(count, -1)
    hits = np.frombuffer(hit_data, np.bool_).reshape(count, -1)
    policies = [policy for policy in library(ways) if policy.deterministic]
    with ThreadPoolExecutor(_THREADS) as pool:
        scores = pool.map(lambda policy: score(policy, sequences, hits, settle), policies)
    return dict(sorted(zip(policies, scores, strict=True), key=lambda item: -item[1].agreement))


def infer_policy(
    evidence: Mapping[str, NDArray[Any]], cache: str
) -> tuple[dict[str, Finding], dict[str, Array]]:
    """Returns the findings about the cache's policy, and the maps that rank the candidates."""
    trials = PolicyTrials.read(evidence, cache)
    ranked = ranking(trials.ways, trials.sequences, trials.cycles <= trials.threshold, trials.settle)
    keys, source = schema.CACHES[cache].search, f"{cache}.fresh_cycles"
    maps = keys.candidates.of([policy.name for policy in ranked])
    maps |= keys.agreement.of([result.agreement for result in ranked.values()])
    try:
        if next(iter(ranked.values())).fits:
            return _deterministic(trials, ranked, keys, source), maps
        return {keys.best: _random(trials, ranked, source)}, maps
    except InconclusiveError as error:
        return keys.best.inconclusive(str(error), source), maps


def _deterministic(
    trials: PolicyTrials, ranked: dict[Policy, Score], keys: schema.PolicyKeys, source: str
) -> dict[str, Finding]:
    best, refutations = next(iter(ranked)), trials.refutations()
    for trace in refutations.values():
        if trace.hits is not None and outcomes(best, trace.lines[None])[0, -1] != trace.hits[-1]:
            raise InconclusiveError(
                f"no policy in the library fits: {best.name} predicts the random sequences, but not the last "
                f"access of {spell(trace.lines, trace.hits)}"
            )
    fresh = score(best, trials.fresh_sequences, trials.fresh_cycles <= trials.threshold, trials.settle)
    if not fresh.fits:
        raise InconclusiveError(
            f"{best.name} fitted, but then predicted only {_shares(fresh)} on fresh sequences"
        )
    start = (
        f"after {trials.settle} accesses to find the start state" if trials.settle else "from an empty set"
    )
    method = f"{best.summary}: the best of {len(library(trials.ways))} policies on random sequences, {start}."
    findings = keys.best.inferred(
        best.name, method, source, agreement=fresh.agreement, held_out=fresh.accesses
    )
    method = f"Of {len(trials.fresh_sequences)} fresh sequences, those predicted without one error."
    findings |= keys.whole_sequences.measured(100 * fresh.whole_sequences, method, source)
    refuted = {name for name, trace in refutations.items() if trace.hits is not None}
    if alike := [p.name for p, s in ranked.items() if p is not best and s.fits and p.name not in refuted]:
        method = f"No sequence that could be run tells these policies from {best.name}."
        findings |= keys.alike.inferred(alike, method, source)
    return findings


def _random(trials: PolicyTrials, ranked: dict[Policy, Score], source: str) -> Finding:
    hits = trials.cycles <= trials.threshold
    again = trials.again_cycles <= trials.threshold
    repeated = float((again == hits[: len(again)])[:, trials.settle :].mean())
    if repeated < _MIN_REPEATABILITY:
        random_policies = [policy for policy in library(trials.ways) if not policy.deterministic]
        best = min(
            random_policies,
            key=lambda policy: np.sum(deviations(policy, trials.sequences, hits, trials.settle) ** 2),
        )
        fresh = trials.fresh_cycles <= trials.threshold
        if fits_random_policy(best, trials.fresh_sequences, fresh, trials.settle):
            method = (
                f"{best.summary}: a sequence run again ends differently, and on fresh sequences lines "
                "survive each number of misses as often as this policy says."
            )
            return inferred(best.name, "", method, source)
    nearest, result = next(iter(ranked.items()))
    raise InconclusiveError(
        f"no policy in the library fits: the nearest, {nearest.name}, predicts {_shares(result)}, while a "
        f"second run of the same sequences repeats {repeated:.1%} of the outcomes"
    )


def fits_random_policy(policy: Policy, sequences: NDArray[Any], hits: Hits, settle: int = 0) -> bool:
    """Tells whether the outcomes are ones that a random policy could give."""
    return bool(np.abs(deviations(policy, sequences, hits, settle)).max() < _MAX_STANDARD_ERRORS)


def deviations(policy: Policy, sequences: NDArray[Any], hits: Hits, settle: int) -> NDArray[np.float64]:
    """Returns how far the hit rates are from a random policy's, in standard errors, by kind of reuse."""
    many = np.tile(sequences, (_SIMULATIONS, 1))
    seen, seen_hits = _reuses(sequences, hits, policy.ways, settle)
    simulated, simulated_hits = _reuses(many, outcomes(policy, many), policy.ways, settle)
    both = (seen > 0) & (simulated > 0)
    seen, seen_hits, simulated, simulated_hits = (
        a[both] for a in (seen, seen_hits, simulated, simulated_hits)
    )
    rate = (seen_hits + simulated_hits + 1) / (seen + simulated + 2)
    error = np.sqrt(rate * (1 - rate) * (1 / seen + 1 / simulated))
    return np.asarray((seen_hits / seen - simulated_hits / simulated) / error)


def _reuses(sequences: NDArray[Any], hits: Hits, ways: int, settle: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Counts accesses and hits by the misses since the line's last use, and by whether one came first."""
    rows, length = np.arange(len(sequences)), sequences.shape[1]
    last_use, previous = (
        np.full((len(rows), int(sequences.max()) + 1), -1),
        np.empty(sequences.shape, np.int64),
    )
    for at in range(length):
        previous[:, at] = last_use[rows, sequences[:, at]]
        last_use[rows, sequences[:, at]] = at
    misses = np.cumsum(~hits, axis=1)
    since: NDArray[np.int64] = misses - ~hits - np.take_along_axis(misses, previous, axis=1)
    at_once = (since > 0) & ~np.take_along_axis(hits, np.minimum(previous + 1, length - 1), axis=1)
    # Reuses without a miss between them hit under any policy; counting them would only count the noise.
    counted = (previous >= max(settle, 2 * ways)) & (since > 0)
    kinds = (2 * np.minimum(since, 2 * ways) + at_once)[counted]
    return np.bincount(kinds, minlength=4 * ways + 2), np.bincount(kinds, hits[counted], 4 * ways + 2)


def _shares(result: Score) -> str:
    return f"{result.agreement:.2%} of accesses and {result.whole_sequences:.0%} of whole sequences"
