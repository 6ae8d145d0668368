"""Runs random sequences on a device, and compares their outcomes with the cache model's."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Rules, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy, policy_named
from gematlas.atlas_data.cache.sequences import TABLE_FIELDS, AnySm, Table, is_far
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.twin.set_pair import predict
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence
from gematlas.engine.probes.l2.policy.outcomes import served
from gematlas.engine.probes.l2.policy.rule_fit import Scorer
from gematlas.engine.probes.l2.policy.set_pair import SetPair

MIXED_WRITES = {Op.STORE: 0.05, Op.ATOMIC: 0.05}
"""The shares of writes in the sequences on which the whole model is scored."""
OUTCOMES = ("near_hits", "far_hits", "copy_hits", "misses")
_ALL_ROWS = slice(None)
_LOADS = (Op.LOAD, Op.EVICT_FIRST, Op.EVICT_LAST)
_MIN_LENGTH, _LENGTH_PER_WAY = 100, 12
"""A sequence of this length replaces the contents of a set several times."""
_DENSITIES = (0.3, 1.0, 1.0, 1.7)
"""Sequences scale the shares of their operations by these factors in turn, since a rule that holds for one
marked line may not hold for many."""


class Scorers(NamedTuple):
    """Holds two scorers for each group of sequences: one for the fit, and one for the held-out part."""

    fitting: dict[str, Scorer]
    fresh: dict[str, Scorer]


def random_table(
    rng: np.random.Generator, ways: int, accesses: int, ops: Mapping[Op, float], *, crossing: bool = False
) -> Table:
    """Returns random sequences in which the operations of `ops` have these shares, and loads have the rest.

    With `crossing`, SMs of both partitions take part. Two sequences in three then use lines of both sets, so
    that copies and home lines compete.
    """
    length = max(_MIN_LENGTH, _LENGTH_PER_WAY * ways)
    count = -(-accesses // length)
    shape = (count, length)
    working_set = np.resize(ways + np.array([1, 2, -(-ways // 4), -(-ways // 2), ways]), count)[:, None]
    density = np.resize(_DENSITIES, count)[:, None]
    kinds = np.searchsorted(np.cumsum(list(ops.values())), rng.random(shape) / density)
    sms, mirrored = np.full(shape, AnySm.NEAR), np.zeros(shape, np.bool_)
    if crossing:
        sms[rng.random(shape) < 0.5] = AnySm.FAR
        mirrored = rng.random(shape) < np.resize([0, 0.5, 0.5], count)[:, None]
        working_set = np.where(mirrored.any(axis=1, keepdims=True), (working_set + 1) // 2, working_set)
    lines = (rng.random(shape) * working_set).astype(np.int64)
    table = np.stack([lines, np.array([*ops, Op.LOAD])[kinds], sms, mirrored])
    return table.astype(np.int8 if 2 * ways <= np.iinfo(np.int8).max else np.int16)


def run_sequences(pair: SetPair, name: str, table: Table, description: str) -> dict[str, Array]:
    """Runs the sequences, and returns the evidence `<name>.accesses` and `<name>.cycles`."""
    fields = f"{description}. Fields: {', '.join(TABLE_FIELDS)}; SM -1 is near and -2 is far"
    return {
        f"{name}.accesses": Array(table, ("field", "sequence", "access"), "", fields),
        f"{name}.cycles": Array(pair.run(table), ("sequence", "access"), "cycles", "Latency of each access"),
    }


def deterministic_policy(name: str, ways: int) -> Policy:
    """Returns the policy, or raises InconclusiveError if it cannot predict single accesses."""
    policy = policy_named(name, ways)
    if not policy.deterministic:
        raise InconclusiveError(f"replacement is {name}, so no model can predict single accesses")
    return policy


def atlas_policy(atlas: Atlas) -> Policy:
    if not atlas.knows(schema.L2_POLICY):
        raise InconclusiveError(f"it needs {schema.L2_POLICY}, which is inconclusive")
    return deterministic_policy(atlas.value(schema.L2_POLICY), atlas.value(schema.L2_WAYS))


def scorer(evidence: Evidence, name: str, policy: Policy, rows: slice = _ALL_ROWS) -> Scorer:
    """Scores only the loads, because an atomic that invalidates a copy looks like a miss."""
    table = evidence[f"{name}.accesses"][:, rows]
    is_load = np.isin(table[1], _LOADS)
    observed = served(table, evidence[f"{name}.cycles"][rows], evidence["calibration"])[is_load]

    @cache
    def correct(rules: Rules) -> NDArray[np.bool_]:
        return np.asarray(predict(policy, rules, table)[is_load] == observed)

    return correct


def split_scorers(evidence: Evidence, names: Iterable[str], policy: Policy) -> Scorers:
    """Takes two thirds of each group's sequences for the fit, and holds out the rest."""
    ends = {name: 2 * len(evidence[f"{name}.cycles"]) // 3 for name in names}
    return Scorers(
        {name: scorer(evidence, name, policy, slice(end)) for name, end in ends.items()},
        {name: scorer(evidence, name, policy, slice(end, None)) for name, end in ends.items()},
    )


def by_outcome(evidence: Evidence, name: str, policy: Policy, rules: Rules) -> dict[str, NDArray[np.bool_]]:
    """Tells whether the model predicts each load, with the loads grouped by their outcome on the device."""
    table = evidence[f"{name}.accesses"]
    is_load, correct = np.isin(table[1], _LOADS), scorer(evidence, name, policy)(rules)
    observed = served(table, evidence[f"{name}.cycles"], evidence["calibration"])[is_load]
    at_home, far = observed == Served.HOME, is_far(table)[is_load]
    kinds = (at_home & ~far, at_home & far, observed == Served.COPY, observed == Served.DRAM)
    return {outcome: correct[kind] for outcome, kind in zip(OUTCOMES, kinds, strict=True)}
