from itertools import product
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data.cache.policies import library, policy_named, recency
from gematlas.atlas_data.model.policy_trials import PolicyTrials
from gematlas.engine.measure.policy_fit import infer_policy, ranking
from gematlas.engine.measure.policy_runs import counterexample, outcomes
from gematlas.engine.measure.policy_search import CacheSet, measure_policy

TRACES = np.load(Path(__file__).parents[2] / "fixtures" / "policy_traces.npz")
"""From an H100."""


def narrowed(policy, *, noise=0.0, starts_empty=True, tamper=lambda lines, hits: hits):
    rng = np.random.default_rng(1)

    def run(sequences):
        for lines in sequences:
            before = rng.integers(0, 4 * policy.ways, 0 if starts_empty else 30)
            hits = outcomes(policy, np.append(before, lines)[None], int(rng.integers(1, 1 << 30)))[0]
            yield np.where(tamper(lines, hits[len(before) :]) & (rng.random(len(lines)) >= noise), 30, 300)

    target = CacheSet(lambda sequences: list(run(sequences)), 100, policy.ways, 2 * policy.ways, starts_empty)
    evidence = {name: array.data for name, array in measure_policy("l2", target, rng, 5000).items()}
    return infer_policy(evidence, "l2")[0], PolicyTrials.read(evidence, "l2")


@pytest.mark.parametrize("policy", library(4), ids=lambda policy: policy.name)
def test_every_policy_of_the_library_comes_back(policy):
    findings, _ = narrowed(policy)
    alike = findings["l2.policy.alike"].value if "l2.policy.alike" in findings else []
    assert policy.name in [findings["l2.policy"].value, *alike]
    # A line that only ever has age 0 or the greatest needs but one bit.
    assert alike in ([], ["rrip2-hp-0", "rrip3-hp-0"], ["rrip3-hp-7"])


@pytest.mark.parametrize(
    ("name", "ways"), [("fifo", 5), ("tree-plru", 6), ("random-not-mru", 16), ("lru", 20)]
)
def test_other_way_counts_come_back(name, ways):
    assert narrowed(policy_named(name, ways))[0]["l2.policy"].value == name


def test_the_winner_is_scored_on_fresh_sequences_despite_noise():
    findings, trials = narrowed(policy_named("lru", 8), noise=8e-4)
    wrong = outcomes(policy_named("lru", 8), trials.fresh_sequences) != (trials.fresh_cycles < 100)
    assert wrong.any()
    assert (findings["l2.policy"].held_out, findings["l2.policy"].agreement) == (wrong.size, (~wrong).mean())
    assert findings["l2.policy.whole_sequences"].value == pytest.approx(100 * (~wrong.any(axis=1)).mean())


def test_each_loser_has_a_counterexample_that_the_device_confirmed():
    _, trials = narrowed(policy_named("slru-2-demote", 4))
    traces = trials.refutations()
    assert set(traces) == {policy.name for policy in library(4) if policy.deterministic} - {"slru-2-demote"}
    for name, trace in traces.items():
        assert policy_named(name, 4).replay(trace.lines)[-1] != trace.hits[-1]


@pytest.mark.parametrize("name", ["fifo", "tree-plru-blind", "slru-2", "mru-bits"])
def test_no_counterexample_is_shorter_than_the_one_given(name):
    first, second = policy_named("lru", 3), policy_named(name, 3)
    length = len(counterexample(first, second))
    shorter = np.array(list(product(range(length - 1), repeat=length - 1)))
    assert (outcomes(first, shorter) == outcomes(second, shorter)).all()


def test_policies_that_behave_alike_are_named_together():
    findings, _ = narrowed(policy_named("tree-plru", 2))
    assert findings["l2.policy"].value == "lru"
    assert {"tree-plru", "mru-bits"} <= set(findings["l2.policy.alike"].value)
    assert "fifo" not in findings["l2.policy.alike"].value


def test_a_set_that_cannot_be_emptied_still_gives_its_policy():
    findings, trials = narrowed(policy_named("tree-plru", 4), starts_empty=False)
    assert (findings["l2.policy"].value, findings["l2.policy"].agreement) == ("tree-plru", 1)
    assert findings["l2.policy.alike"].value == ["tree-plru-blind"]
    assert all(trace.hits is None for trace in trials.refutations().values())


@pytest.mark.parametrize("starts_empty", [True, False])
@pytest.mark.parametrize(("enters", "climbs", "leaves"), [(0, 1, 3), (0, 2, 3), (0, 4, 2)])
def test_a_policy_outside_the_library_is_inconclusive(enters, climbs, leaves, starts_empty):
    policy = recency("odd", 4, enters=enters, climbs=climbs, leaves=leaves)
    findings, _ = narrowed(policy, starts_empty=starts_empty)
    assert list(findings) == ["l2.policy"]
    assert "no policy in the library fits" in findings["l2.policy"].reason


def test_a_noisy_device_is_not_taken_for_a_random_policy():
    assert not narrowed(policy_named("lru", 4), noise=0.05)[0]["l2.policy"].conclusive


def test_a_winner_that_fails_a_short_sequence_is_not_reported():
    findings, _ = narrowed(policy_named("lru", 4), tamper=lambda lines, hits: hits ^ (len(lines) == 6))
    assert "not the last access of" in findings["l2.policy"].reason


@pytest.mark.parametrize(
    ("cache", "ways", "settle", "name"),
    [("l2", 16, 0, "lru"), ("l1", 4, 0, "slru-2-demote"), ("const", 4, 50, "tree-plru")],
)
def test_a_real_card_follows_one_policy_exactly(cache, ways, settle, name):
    ranked = ranking(ways, TRACES[f"{cache}_sequence"], TRACES[f"{cache}_hit"], settle)
    exact = {policy.name.removesuffix("-blind") for policy, score in ranked.items() if score.agreement == 1}
    assert exact == {name}
