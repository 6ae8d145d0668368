"""Tests an atlas's twin on fresh mixed sequences from both partitions."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.known_rules import known_rules
from gematlas.engine.checks.check import Check, Subject, Verdict, predicted
from gematlas.engine.copies import known_pair
from gematlas.engine.harness import Bench
from gematlas.engine.inference.rule_fit import EXPLAINS, random_table
from gematlas.engine.rule_trials import MIXED, OUTCOMES, atlas_policy, by_outcome, trial

_ACCESSES = 20_000


def _predictions(bench: Bench) -> dict[str, NDArray[np.bool_]]:
    pair, policy = known_pair(bench), atlas_policy(bench.atlas)
    table = random_table(bench.rng, policy.ways, _ACCESSES, MIXED, crossing=True)
    evidence = trial(pair, "mixed", table, "") | {"calibration": pair.calibrate()}
    return by_outcome(
        {name: a.data for name, a in evidence.items()}, "mixed", policy, known_rules(bench.atlas)
    )


def _check(kind: str, subject: Subject) -> Verdict:
    right = subject.bench.kept("twin's predictions", lambda: _predictions(subject.bench))[kind]
    return predicted(int(right.sum()), right.size, EXPLAINS, kind.replace("_", " "))


TWIN_CHECKS = [Check(f"l2.twin.{kind}", (f"l2.twin.{kind}",), partial(_check, kind)) for kind in OUTCOMES]
