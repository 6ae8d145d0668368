"""Accepts a policy only if it predicts every access of every fresh sequence."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.model.policy_trials import PolicyTrials
from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.policy_fit import infer_policy
from gematlas.engine.measure.policy_runs import outcomes


def infer_exact_policy(
    evidence: Mapping[str, NDArray[Any]], cache: str
) -> tuple[dict[str, Finding], dict[str, Array]]:
    """A set that does not start empty must be reset by the unscored accesses that open each sequence."""
    findings, maps = infer_policy(evidence, cache)
    key, trials = schema.CACHES[cache].policy, PolicyTrials.read(evidence, cache)
    best = findings[key]
    if not best.conclusive:
        return findings, maps
    policy = policy_named(best.value, trials.ways)
    if not policy.deterministic:
        reason = f"hit rates are those of {policy.name} replacement, but no policy predicts single accesses"
        return {key: inconclusive(reason, best.evidence)}, maps
    right = outcomes(policy, trials.fresh_sequences) == (trials.fresh_cycles <= trials.threshold)
    if not (whole := right[:, trials.settle :].all(axis=1)).all():
        reason = f"the nearest, {policy.name}, is exact on only {whole.sum()} of {len(whole)} fresh sequences"
        return {key: inconclusive(reason, best.evidence)}, maps
    if trials.settle:
        method = f"{policy.summary}: exact on random sequences, each after a fixed sweep of the set."
        findings[key] = replace(best, method=method)
    return findings, maps
