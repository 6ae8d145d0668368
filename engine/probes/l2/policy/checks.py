"""Tests an atlas's twin on fresh sequences: with hints, with writes, and from both partitions."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Side
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.narrowing import FITS
from gematlas.engine.probes.l2.policy.copies import known_pair
from gematlas.engine.probes.l2.policy.l2_sequences import home_set
from gematlas.engine.probes.l2.policy.rule_fit import EXPLAINS, random_table
from gematlas.engine.probes.l2.policy.rule_trials import (
    MIXED,
    OUTCOMES,
    atlas_policy,
    by_outcome,
    judge,
    trial,
)

_ACCESSES = 20_000


def _predictions(context: ProbeContext) -> dict[str, NDArray[np.bool_]]:
    pair, policy = known_pair(context), atlas_policy(context.atlas)
    table = random_table(context.rng, policy.ways, _ACCESSES, MIXED, crossing=True)
    evidence = trial(pair, "mixed", table, "") | {"calibration": pair.calibrate()}
    return by_outcome(
        {name: a.data for name, a in evidence.items()}, "mixed", policy, known_rules(context.atlas)
    )


def _check(kind: str, subject: Subject) -> Verdict:
    right = subject.context.kept("twin's predictions", lambda: _predictions(subject.context))[kind]
    return predicted(int(right.sum()), right.size, EXPLAINS, kind.replace("_", " "))


def _check_marks(ops: tuple[Op, ...], subject: Subject) -> Verdict:
    """Sequences from the home partition alone, in which one access in ten is of these operations."""
    context = subject.context
    pair, policy = home_set(context), atlas_policy(context.atlas)
    table = random_table(context.rng, policy.ways, _ACCESSES // 2, dict.fromkeys(ops, 0.1 / len(ops)))
    evidence = trial(pair, "marked", table, "") | {"calibration": pair.calibrate([Side.NEAR])}
    right = judge({name: a.data for name, a in evidence.items()}, "marked", policy)(
        known_rules(context.atlas)
    )
    return predicted(int(right.sum()), right.size, FITS, "loads")


TWIN_CHECKS = [
    Check("l2.evict_first", ("l2.evict_first.obeyed",), partial(_check_marks, (Op.EVICT_FIRST,))),
    Check("l2.evict_last", ("l2.evict_last.ways",), partial(_check_marks, (Op.EVICT_LAST,))),
    Check("l2.dirty", ("l2.dirty.reprieve",), partial(_check_marks, (Op.STORE, Op.ATOMIC))),
    *(Check(f"l2.twin.{kind}", (f"l2.twin.{kind}",), partial(_check, kind)) for kind in OUTCOMES),
]
