from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import Atlas, AtlasError, load
from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import recency
from gematlas.atlas_data.cache.sequences import Access, as_table
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.model.policy_trials import candidates, stored_traces, traced_caches
from gematlas.atlas_data.store import atlas_files
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import scrambled
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.probes.l2.policy.rule_trials import OUTCOMES
from gematlas.engine.probes.l2.policy.set_pair import SetLines, SetPair
from gematlas.engine.run.runner import infer, run_probes
from tests.support.planted import planted
from tests.support.planted_policies import ODD_RULES, QUICK, odd_atlas, plain_atlas, probe, small
from tests.support.planted_sets import QUICK as QUICK_SETS
from tests.support.planted_sets import divided


@pytest.mark.parametrize(
    ("policy", "ways"),
    [("fifo", 6), ("tree-plru", 4), ("lru", 16), ("slru-2-demote", 4), ("rrip2-hp-2", 4), ("random", 4)],
)
def test_planted_policies_and_way_counts_come_back_and_make_the_twin(policy, ways):
    atlas = probe(small(policy=policy, ways=ways), "replacement")
    assert (atlas.value("l2.policy"), atlas.value("l2.ways")) == (policy, ways)
    assert blueprint_of(atlas).l2.policy == small(policy=policy, ways=ways).l2.policy


def test_a_policy_outside_the_library_is_inconclusive_and_so_is_what_builds_on_it():
    atlas = probe(small(policy=recency("odd", 8, enters=0, climbs=3, leaves=7)))
    assert "no policy in the library fits" in atlas.findings["l2.policy"].reason
    assert not any(atlas.knows(key) for key in ("l2.dirty.reprieve", "l2.copy.ways", "l2.twin.misses"))
    with pytest.raises(AtlasError, match="inconclusive"):
        atlas.l2.replay([0])


@pytest.mark.parametrize(("atlas", "rules"), [(plain_atlas, Rules(copy_ways=8)), (odd_atlas, ODD_RULES)])
def test_planted_rules_come_back_and_make_the_twin(atlas, rules):
    found = {**atlas().records["replacement"].findings, **atlas().records["coherence"].findings}
    assert [key for key, finding in found.items() if not finding.conclusive] == ["l2.outlives.evict_last"]
    assert known_rules(atlas()) == rules
    assert blueprint_of(atlas()).rules.coherence == rules.coherence
    assert all(atlas().value(f"l2.twin.{kind}") > 99 for kind in OUTCOMES)


def test_the_table_and_the_orders_are_told_in_words():
    plain, odd = plain_atlas(), odd_atlas()
    assert [a.value("l2.coherence.far_store.copy") for a in (plain, odd)] == ["promotes", "drops"]
    assert [a.value("l2.copy.independent_order") for a in (plain, odd)] == [True, False]


def test_marked_lines_outlive_what_their_rules_say():
    marks = ("load", "evict_first", "atomic", "store")
    assert "outlived all 15" in plain_atlas().findings["l2.outlives.evict_last"].reason
    assert [plain_atlas().value(f"l2.outlives.{mark}") for mark in marks] == [7, 0, 7, 7]
    assert [odd_atlas().value(f"l2.outlives.{mark}") for mark in marks] == [7, 7, 8, 8]


def test_the_set_aside_shelters_its_share_of_the_ways():
    atlas = plain_atlas()
    shares = np.array(atlas.value("l2.set_aside.bytes")) / atlas.card.l2_bytes
    assert atlas.value("l2.set_aside.ways") == np.maximum(np.rint(8 * shares), 1).tolist()


def test_copies_are_traced_to_any_slice_and_set():
    blueprint = small()
    l2 = replace(blueprint.l2, copy_slice=np.array([5, 4, 6, 7, 3, 2, 1, 0]))
    l2 = replace(l2, copy_set_index=lambda addresses: l2.set_index(addresses) ^ 3)
    atlas = probe(replace(blueprint, l2=l2))
    planted_as = np.array(
        [
            np.abs(blueprint.latencies.atomic.T - found).sum(axis=1).argmin()
            for found in atlas.map("slices", "slice_latency").T
        ]
    )
    assert (planted_as[atlas.map("coherence", "copy_slice")] == l2.copy_slice[planted_as]).all()
    assert (blueprint_of(atlas).l2.copy_slice == atlas.map("coherence", "copy_slice")).all()
    assert atlas.value("l2.copy.sets") == 1
    assert atlas.value("l2.copy.in_mirror_fbp") == 50


def test_copies_that_scatter_over_sets_are_not_said_to_share_one():
    blueprint = small()
    l2 = replace(blueprint.l2, copy_set_index=lambda addresses: scrambled(16)(3 * addresses + 128))
    atlas = probe(replace(blueprint, l2=l2))
    assert not any(atlas.knows(key) for key in ("l2.copy.sets", "l2.copy.ways"))


def test_under_fifo_promotion_cannot_be_seen_and_is_not_claimed():
    atlas = probe(small(policy="fifo"))
    assert "do not tell" in atlas.findings["l2.coherence.far_load.home"].reason
    assert atlas.value("l2.coherence.near_store.copy") == "drops"


def test_an_old_card_with_one_partition_gives_its_policy_and_reasons_for_the_rest():
    atlas = probe(small(partitions=1, cache_control=False, ways=4))
    assert atlas.value("l2.policy") == "lru"
    assert "eviction hints" in atlas.findings["l2.evict_last.ways"].reason
    assert "one partition" in atlas.findings["l2.copy.ways"].reason


def test_the_stored_evidence_gives_the_same_findings_and_feeds_a_timeline(tmp_path):
    atlas_files.save(odd_atlas(), tmp_path / "card.h5")
    atlas = load(tmp_path / "card.h5")
    for name in ("replacement", "coherence"):
        assert (
            infer(PROBES[name], atlas.records[name].evidence, atlas).findings == atlas.records[name].findings
        )
    assert traced_caches(atlas) == ["l2"]
    assert next(iter(candidates(atlas, "l2"))) == "lru"
    traces = stored_traces(atlas, "l2")
    assert np.mean([(atlas.l2.replay(trace.lines) == trace.hits).all() for trace in traces]) > 0.9


def test_the_set_of_a_copy_is_named_by_the_set_index():
    blueprint = divided(period=3, modulus=3, hashed=1)
    settings = QUICK | QUICK_SETS | {"copy_sets": {"slices": 2}}
    atlas = run_probes(Twin(blueprint), ["copy_sets"], settings=settings)
    assert atlas.value("l2.copy.same_set") == 100
    moved = replace(blueprint.l2, copy_set_index=lambda addresses: blueprint.l2.set_index(addresses) ^ 1)
    context, tracing = ProbeContext(Twin(replace(blueprint, l2=moved)), atlas), PROBES["copy_sets"]
    assert (
        infer(tracing, tracing.measure(context, tracing.settings(1)), atlas)
        .findings["l2.copy.same_set"]
        .value
        == 0
    )


def test_a_table_of_bytes_runs_on_an_sm_whose_number_is_larger():
    context = ProbeContext(twin := Twin(planted(gpc_sizes=(34, 34, 32, 32))), Atlas(twin.card))
    pair = SetPair(context, (SetLines(128 * np.arange(2), 0, 130),))
    miss, hit = pair.run(as_table([[Access(0)] * 2]).astype(np.int8))[0]
    assert miss > hit > 0
