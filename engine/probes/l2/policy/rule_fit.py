"""Fits a twin's rules to a device's outcomes, by trying each rule's options with the others held."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Side, Table
from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred
from gematlas.atlas_data.model.known_rules import RULE_FINDINGS

Judge = Callable[[Rules], NDArray[np.bool_]]
"""Whether a twin with these rules predicts each scored access of some sequences."""

EXPLAINS = 0.99
"""The share of loads that rules must predict before any of them is believed."""
PLACES = ("home", "copy")
_ROUNDS = 4
_LEAST_MARGIN = 4
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Choice:
    """One rule, and the sequences that show it."""

    key: str
    options: Sequence[Any]
    apply: Callable[[Rules, Any], Rules]
    group: str
    method: str
    unit: str = ""
    describe: Callable[[Any], Any] = lambda option: option


def setting(key: str, options: Sequence[Any], group: str, method: str, unit: str = "") -> Choice:
    return Choice(
        key, options, lambda rules, v: replace(rules, **{RULE_FINDINGS[key]: v}), group, method, unit
    )


def cell(case: Case, place: str, options: Sequence[Effect], group: str) -> Choice:
    """A cell of the coherence table."""

    def apply(rules: Rules, effect: Effect) -> Rules:
        home, copy = rules.coherence[case]
        return rules.with_case(case, *((effect, copy) if place == "home" else (home, effect)))

    target = "home line" if place == "home" else "copy"
    method = f"What a {case.title} does to the {target}: the one effect that fits random sequences."
    key = f"l2.coherence.{case.name.lower()}.{place}"
    return Choice(key, options, apply, group, method, describe=lambda effect: effect.title)


def together(first: Choice, second: Choice) -> Choice:
    """Two rules as one, for a fit in which neither helps without the other."""

    def apply(rules: Rules, pair: tuple[Any, Any]) -> Rules:
        return second.apply(first.apply(rules, pair[0]), pair[1])

    return replace(second, options=list(product(first.options, second.options)), apply=apply)


def both(first: Judge, second: Judge) -> Judge:
    return lambda rules: np.concatenate([first(rules), second(rules)])


def fit(rules: Rules, choices: Sequence[Choice], judges: Mapping[str, Judge]) -> Rules:
    """Changes one rule at a time, for as long as that clearly leaves fewer errors."""
    for _ in range(_ROUNDS):
        before = rules
        for choice in choices:
            judge = judges[choice.group]
            best = min(
                (choice.apply(rules, option) for option in choice.options), key=lambda r: -judge(r).sum()
            )
            if _clearly_better(judge(best), judge(rules)):
                rules = best
        if rules == before:
            break
    return rules


def conclude(rules: Rules, choice: Choice, judge: Judge, fresh: Judge, evidence: str) -> Finding:
    """The rule's value, if it explains fresh sequences and every other option does clearly worse."""
    right = fresh(rules)
    trust = {"agreement": right.mean(), "held_out": right.size}
    if right.mean() < EXPLAINS:
        reason = f"the best rules that a twin has predict only {right.mean():.1%} of fresh loads"
        return inconclusive(reason, evidence, **trust)
    rivals = [o for o in choice.options if not _clearly_better(judge(rules), judge(choice.apply(rules, o)))]
    if len(rivals) > 1:
        names = " from ".join(f"'{choice.describe(option)}'" for option in (rivals[0], rivals[-1]))
        return inconclusive(f"hits and misses do not tell {names}", evidence)
    return inferred(choice.describe(rivals[0]), choice.unit, choice.method, evidence, **trust)


def _clearly_better(right: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
    """A sign test on the accesses where just one of two twins is right."""
    wins, losses = int((right & ~other).sum()), int((other & ~right).sum())
    return bool(wins - losses >= max(_LEAST_MARGIN, _STANDARD_ERRORS * np.sqrt(wins + losses)))


def random_table(
    rng: np.random.Generator, ways: int, accesses: int, ops: Mapping[Op, float], *, crossing: bool = False
) -> Table:
    """Random sequences in which the operations of `ops` have these shares, and loads the rest.

    With `crossing`, both partitions take part. Two sequences in three then use lines of both sets, so that
    copies and home lines compete.
    """
    length = max(100, 12 * ways)
    shape = (-(-accesses // length), length)
    pools = np.resize(ways + np.array([1, 2, -(-ways // 4), -(-ways // 2), ways]), shape[0])[:, None]
    # From sparse to dense, since a rule for one marked line need not hold for many.
    density = np.resize([0.3, 1.0, 1.0, 1.7], shape[0])[:, None]
    kinds = np.searchsorted(np.cumsum(list(ops.values())), rng.random(shape) / density)
    sides, mirrored = np.full(shape, Side.NEAR), np.zeros(shape, np.bool_)
    if crossing:
        sides[rng.random(shape) < 0.5] = Side.FAR
        mirrored = rng.random(shape) < np.resize([0, 0.5, 0.5], shape[0])[:, None]
        pools = np.where(mirrored.any(axis=1, keepdims=True), (pools + 1) // 2, pools)
    lines = (rng.random(shape) * pools).astype(np.int64)
    table = np.stack([lines, np.array([*ops, Op.LOAD])[kinds], sides, mirrored])
    return table.astype(np.int8 if 2 * ways <= np.iinfo(np.int8).max else np.int16)
