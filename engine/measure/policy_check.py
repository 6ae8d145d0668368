"""Tests a cache's replacement policy on fresh sequences."""

from collections.abc import Callable

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model import schema
from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict, predicted
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_fit import MIN_AGREEMENT, fits_random_policy, score
from gematlas.engine.measure.policy_search import CacheSet

_ACCESSES = 20_000


def policy_check(cache: str, find_set: Callable[[ProbeContext], CacheSet]) -> Check:
    """Returns the check for one of `schema.CACHES`."""
    keys = schema.CACHES[cache]

    def run(subject: Subject) -> Verdict:
        context = subject.context
        policy = policy_named(context.atlas.value(keys.policy), context.atlas.value(keys.ways))
        target = find_set(context)
        sequences, cycles = target.sample_accesses(context.rng, _ACCESSES)
        hits = cycles <= target.threshold
        if policy.deterministic:
            reached = score(policy, sequences, hits, target.settle)
            return predicted(
                round(reached.agreement * reached.accesses), reached.accesses, MIN_AGREEMENT, "accesses"
            )
        if fits_random_policy(policy, sequences, hits, target.settle):
            return Verdict(Outcome.PASSED, f"hit rates are those of {policy.name}", tested=hits.size)
        return Verdict(Outcome.FAILED, f"hit rates are not those of {policy.name}", tested=hits.size)

    return Check(str(keys.policy), (keys.policy, keys.ways), run)
