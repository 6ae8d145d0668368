"""Checks the fitted rules for `verify`, on fresh sequences with hints, writes and far accesses."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import AnySm
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.engine.measure import policy_fit
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.l2.policy.copies import known_pair
from gematlas.engine.probes.l2.policy.rule_fit import MIN_AGREEMENT
from gematlas.engine.probes.l2.policy.rule_trials import (
    MIXED_WRITES,
    OUTCOMES,
    atlas_policy,
    by_outcome,
    random_table,
    run_sequences,
    scorer,
)
from gematlas.engine.probes.l2.policy.set_pair import home_set

_ACCESSES = 20_000
_MARKED_SHARE = 0.1
"""The share of accesses that carry the hint, or write. The probe fitted its rules at this share."""


def _predictions(context: ProbeContext) -> dict[str, NDArray[np.bool_]]:
    pair, policy = known_pair(context), atlas_policy(context.atlas)
    table = random_table(context.rng, policy.ways, _ACCESSES, MIXED_WRITES, crossing=True)
    arrays = run_sequences(pair, "mixed", table, "") | {"calibration": pair.calibrate()}
    evidence = {name: array.data for name, array in arrays.items()}
    return by_outcome(evidence, "mixed", policy, known_rules(context.atlas))


def _check_outcome(outcome: str, subject: Subject) -> Verdict:
    correct = subject.context.kept("coherence predictions", lambda: _predictions(subject.context))[outcome]
    return predicted(int(correct.sum()), correct.size, MIN_AGREEMENT, outcome.replace("_", " "))


def _check_operations(ops: tuple[Op, ...], subject: Subject) -> Verdict:
    """Mixes these operations into loads from the home partition."""
    context = subject.context
    pair, policy = home_set(context), atlas_policy(context.atlas)
    table = random_table(
        context.rng, policy.ways, _ACCESSES // 2, dict.fromkeys(ops, _MARKED_SHARE / len(ops))
    )
    arrays = run_sequences(pair, "marked", table, "") | {"calibration": pair.calibrate([AnySm.NEAR])}
    evidence = {name: array.data for name, array in arrays.items()}
    correct = scorer(evidence, "marked", policy)(known_rules(context.atlas))
    return predicted(int(correct.sum()), correct.size, policy_fit.MIN_AGREEMENT, "loads")


REPLACEMENT_CHECKS = (
    Check("l2.evict_first", (schema.L2_EVICT_FIRST_OBEYED,), partial(_check_operations, (Op.EVICT_FIRST,))),
    Check("l2.evict_last", (schema.L2_EVICT_LAST_WAYS,), partial(_check_operations, (Op.EVICT_LAST,))),
    Check("l2.dirty", (schema.L2_CLEAN_FIRST,), partial(_check_operations, (Op.STORE, Op.ATOMIC))),
)
COHERENCE_CHECKS = tuple(
    Check(key, (key,), partial(_check_outcome, outcome))
    for outcome in OUTCOMES
    for key in [schema.L2_TWIN_AGREEMENT(outcome)]
)
