"""Random sequences on a device beside the same on its twin: how rules are fitted, and how they are scored."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Rules, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy, policy_named
from gematlas.atlas_data.cache.sequences import TABLE_FIELDS, Table, is_far
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.twin.set_pair import predict
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.policy.l2_outcomes import served
from gematlas.engine.probes.l2.policy.l2_sequences import SetPair
from gematlas.engine.probes.l2.policy.rule_fit import Judge

MIXED = {Op.STORE: 0.05, Op.ATOMIC: 0.05}
"""The shares of writes in the sequences that a whole twin is scored on."""
OUTCOMES = ("near_hits", "far_hits", "copy_hits", "misses")
_ALL = slice(None)
_LOADS = (Op.LOAD, Op.EVICT_FIRST, Op.EVICT_LAST)


def trial(pair: SetPair, name: str, table: Table, about: str) -> dict[str, Array]:
    """Runs the sequences, and gives the evidence `<name>.accesses` and `<name>.cycles`."""
    fields = f"{about}. Fields: {', '.join(TABLE_FIELDS)}; SM -1 is near and -2 far"
    return {
        f"{name}.accesses": Array(table, ("field", "sequence", "access"), "", fields),
        f"{name}.cycles": Array(pair.run(table), ("sequence", "access"), "cycles", "Latency of each access"),
    }


def predicting_policy(name: str, ways: int) -> Policy:
    policy = policy_named(name, ways)
    if not policy.deterministic:
        raise InconclusiveError(f"replacement is {name}, so no twin can follow single sequences")
    return policy


def atlas_policy(atlas: Atlas) -> Policy:
    return predicting_policy(atlas.value("l2.policy"), atlas.value("l2.ways"))


def judge(evidence: Mapping[str, NDArray[Any]], name: str, policy: Policy, rows: slice = _ALL) -> Judge:
    """Only loads are scored: an atomic that has to drop a copy takes nearly as long as a miss."""
    table = evidence[f"{name}.accesses"][:, rows]
    scored = np.isin(table[1], _LOADS)
    seen = served(table, evidence[f"{name}.cycles"][rows], evidence["calibration"])[scored]

    @cache
    def right(rules: Rules) -> NDArray[np.bool_]:
        return np.asarray(predict(policy, rules, table)[scored] == seen)

    return right


def split_judges(
    evidence: Mapping[str, NDArray[Any]], names: Iterable[str], policy: Policy
) -> tuple[dict[str, Judge], dict[str, Judge]]:
    """Two thirds of each group's sequences to fit rules to, and the rest to score them on."""
    ends = {name: 2 * len(evidence[f"{name}.cycles"]) // 3 for name in names}
    return (
        {name: judge(evidence, name, policy, slice(end)) for name, end in ends.items()},
        {name: judge(evidence, name, policy, slice(end, None)) for name, end in ends.items()},
    )


def by_outcome(
    evidence: Mapping[str, NDArray[Any]], name: str, policy: Policy, rules: Rules
) -> dict[str, NDArray[np.bool_]]:
    """Whether the twin predicts each load, sorted by what the device made of it."""
    table = evidence[f"{name}.accesses"]
    scored, right = np.isin(table[1], _LOADS), judge(evidence, name, policy)(rules)
    seen, far = (
        served(table, evidence[f"{name}.cycles"], evidence["calibration"])[scored],
        is_far(table)[scored],
    )
    kinds = (
        (seen == Served.HOME) & ~far,
        (seen == Served.HOME) & far,
        seen == Served.COPY,
        seen == Served.DRAM,
    )
    return {name: right[kind] for name, kind in zip(OUTCOMES, kinds, strict=True)}
