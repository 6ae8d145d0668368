"""Fits the cache model's rules to a device's hits and misses, by varying one rule at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.model.known_rules import RULE_FINDINGS

Scorer = Callable[[Rules], NDArray[np.bool_]]
"""Tells for each load of some sequences whether the model predicts it under these rules."""

MIN_AGREEMENT = 0.99
"""The share of fresh loads that the rules must predict. Stray traffic spoils a few in a thousand."""
_MAX_ROUNDS = 4
"""The fit usually settles in two rounds. The limit ends it if two rules keep undoing each other."""
_MIN_LEAD = 4
"""Loads by which one option must beat another, since one stray line can cause a few misses."""
_STANDARD_ERRORS = 3
"""By chance, a sign test shows a lead of this size about once in 700 comparisons."""


@dataclass(frozen=True)
class Rule:
    """One unknown of the model, with the values that it can take."""

    key: schema.Key[Any]
    options: Sequence[Any]
    apply: Callable[[Rules, Any], Rules]
    group: str
    """The name of the sequences that exercise it."""
    method: str
    describe: Callable[[Any], Any] = lambda option: option
    """Turns an option into the finding's value."""


def field_rule(key: schema.Key[Any], options: Sequence[Any], group: str, method: str) -> Rule:
    """Returns the rule for one field of `Rules`."""
    return Rule(
        key, options, lambda rules, value: replace(rules, **{RULE_FINDINGS[key]: value}), group, method
    )


def table_rule(case: Case, place: str, options: Sequence[Effect], group: str) -> Rule:
    """Returns the rule for one cell of the coherence table. `place` is "home" or "copy"."""

    def apply(rules: Rules, effect: Effect) -> Rules:
        home, copy = rules.coherence[case]
        return rules.with_case(case, *((effect, copy) if place == "home" else (home, effect)))

    target = "home line" if place == "home" else "copy"
    method = f"This is the only effect of a {case.title} on the {target} that fits random sequences."
    key = schema.L2_COHERENCE(case.name.lower(), place)
    return Rule(key, options, apply, group, method, lambda effect: effect.title)


def joint_rule(first: Rule, second: Rule) -> Rule:
    """Joins two rules into one, for a fit in which neither helps without the other."""

    def apply(rules: Rules, pair: tuple[Any, Any]) -> Rules:
        return second.apply(first.apply(rules, pair[0]), pair[1])

    return replace(second, options=list(product(first.options, second.options)), apply=apply)


def joint_scorer(first: Scorer, second: Scorer) -> Scorer:
    return lambda rules: np.concatenate([first(rules), second(rules)])


def fit(rules: Rules, unknowns: Sequence[Rule], scorers: Mapping[str, Scorer]) -> Rules:
    """Changes one rule at a time, for as long as that clearly reduces the errors."""
    for _ in range(_MAX_ROUNDS):
        before = rules
        for rule in unknowns:
            score = scorers[rule.group]
            best = max((rule.apply(rules, option) for option in rule.options), key=lambda r: score(r).sum())
            if _clearly_better(score(best), score(rules)):
                rules = best
        if rules == before:
            break
    return rules


def conclude(rules: Rules, rule: Rule, fitting: Scorer, fresh: Scorer) -> dict[str, Finding]:
    """Reports the rule's value if it explains fresh sequences and every other option does clearly worse.

    A value that the fit merely started from is therefore never reported.
    """
    correct, evidence = fresh(rules), f"{rule.group}.cycles"
    trust = {"agreement": correct.mean(), "held_out": correct.size}
    if correct.mean() < MIN_AGREEMENT:
        reason = f"the model's best rules predict only {correct.mean():.1%} of fresh loads"
        return rule.key.inconclusive(reason, evidence, **trust)
    possible = [
        rule.describe(option)
        for option in rule.options
        if not _clearly_better(fitting(rules), fitting(rule.apply(rules, option)))
    ]
    if not possible:
        return rule.key.inconclusive("none of its options explains the hits and misses", evidence)
    if len(possible) > 1:
        reason = f"hits and misses do not tell '{possible[0]}' from '{possible[-1]}'"
        return rule.key.inconclusive(reason, evidence)
    return rule.key.inferred(possible[0], rule.method, evidence, **trust)


def _clearly_better(correct: NDArray[np.bool_], other: NDArray[np.bool_]) -> bool:
    """Applies a sign test to the loads that only one of the two models predicts."""
    wins, losses = int((correct & ~other).sum()), int((other & ~correct).sum())
    return bool(wins - losses >= max(_MIN_LEAD, _STANDARD_ERRORS * np.sqrt(wins + losses)))
