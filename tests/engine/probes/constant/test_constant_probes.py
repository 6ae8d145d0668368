"""Planted constant and instruction caches come back, and what cannot be known is said to be so."""

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.cache.policies import recency
from gematlas.atlas_data.cache.sequences import parse
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.units import KIB
from gematlas.engine.devices.constant_walk import BANK_BYTES, Path, Turn, accesses_by, one_warp
from gematlas.engine.devices.twin.constants_from_atlas import constants_of
from gematlas.engine.measure.check import Outcome, Subject
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.replay import Replay, Result
from gematlas.engine.run.runner import infer
from gematlas.engine.run.verify import checks_named, run_checks
from tests.support.cli import gematlas
from tests.support.planted import xor_bits
from tests.support.planted_constants import level, planted_constants, probed, twin_with

PLAN = planted_constants()
TREE_PLAN = planted_constants(
    gcc=level(512, 32, 8, "tree-plru", 180, shared_by="TPC"), instruction_queue=None, prefetch_bytes=1024
)
NAMES = ("constants", "icache", "gcc")


@pytest.fixture(scope="module")
def atlas():
    return probed(PLAN, "slices", *NAMES)


@pytest.fixture(scope="module")
def tree_atlas():
    return probed(TREE_PLAN, "gcc")


@pytest.fixture(scope="module")
def atlas_file(atlas, tmp_path_factory):
    path = tmp_path_factory.mktemp("constants") / "planted.h5"
    atlas_files.save(atlas, path)
    return path


def values(atlas, cache, *keys):
    return [atlas.value(f"{cache}.{key}") for key in keys]


def assert_found(atlas, cache, planted):
    shape = [planted.line_bytes, planted.sets, planted.policy.ways]
    assert values(atlas, cache, "line_bytes", "sets", "ways", "bytes") == [*shape, np.prod(shape)]
    assert atlas.value(f"{cache}.policy") == planted.policy.name
    offsets = np.arange(0, BANK_BYTES, 4)
    truth = (
        xor_bits(offsets, planted.masks) if planted.masks else offsets // planted.line_bytes % planted.sets
    )
    found = xor_bits(offsets, [0, *atlas.value(f"{cache}.index_masks")])
    assert len(set(zip(truth, found, strict=True))) == len(set(found)) == planted.sets


@pytest.mark.parametrize("name", ["l0", "l1", "gcc"])
def test_each_level_comes_back(atlas, name):
    assert_found(atlas, f"const.{name}", getattr(PLAN, name))


def test_latencies_come_back_without_the_overhead(atlas):
    latencies = [atlas.value(f"const.{name}.latency") for name in ("immediate", "uniform", "l1", "gcc")]
    assert latencies == [3, 11, 21, 21 + 60]
    assert atlas.value("const.l0.miss_latency") == 3 + 50
    assert atlas.value("const.gcc.miss_latency") == pytest.approx(21 + 60 + 180, abs=2)


def test_who_shares_what_comes_back(atlas):
    keys = ("paths", "shared_by", "per_sm")
    assert values(atlas, "const.l0", *keys) == [["immediate", "uniform"], "sub-partition", 2]
    assert values(atlas, "const.l1", *keys) == [["indexed"], "SM", 1]
    assert atlas.value("const.gcc.shared_by") == "GPC"


def test_instruction_caches_come_back(atlas):
    assert values(atlas, "icache", "l1.bytes", "gcc.bytes", "l1.shared_by") == [8 * KIB, 96 * KIB, "TPC"]
    assert values(atlas, "icache.l0", "usable_bytes", "miss_cycles", "per_sm") == [10 * 128, 9, 2]
    assert atlas.value("const.gcc.prefetch_bytes") == 0


def test_late_calls_do_not_shrink_the_nearest_instruction_cache(atlas):
    evidence = dict(atlas.records["icache"].evidence)
    late = evidence["again"].data.copy()
    late[[0, 3]] += 10
    evidence["again"] = replace(evidence["again"], data=late)
    assert infer(PROBES["icache"], evidence, atlas).findings["icache.l0.usable_bytes"].value == 10 * 128


def test_the_policy_is_taken_from_a_set_that_the_kernel_leaves_empty():
    last_set = 7 * 64
    found = probed(
        planted_constants(l1=level(64, 8, 4, "tree-plru", 60, kernel_constants=(last_set,))), "constants"
    )
    assert values(found, "const.l1", "policy", "policy.whole_sequences", "occupied_sets") == [
        "tree-plru",
        100,
        1,
    ]


@pytest.mark.parametrize(
    "planted",
    [
        level(64, 1, 8, "fifo", 40, per_sm=4),
        level(16, 16, 3, "slru-2", 40, masks=(0x110, 0x8420, 0x1040, 0x6080)),
        level(256, 16, 5, "lip", 40, shared_by="TPC"),
    ],
    ids=["one set", "hashed", "large"],
)
def test_other_shapes_and_policies_come_back(planted):
    found = probed(planted_constants(l0=planted, uniform_shares_l0=False), "constants")
    assert_found(found, "const.l0", planted)
    assert found.value("const.l0.paths") == ["immediate"]
    assert found.value("const.l0.shared_by") == ("sub-partition" if planted.per_sm > 1 else planted.shared_by)


def test_without_immediate_operands_l0_is_reached_by_the_uniform_path():
    found = probed(planted_constants(immediate_cycles=None), "constants")
    assert_found(found, "const.l0", PLAN.l0)
    assert values(found, "const.l0", "paths", "latency") == [["uniform"], 11]
    assert "no immediate path" in found.findings["const.immediate.latency"].reason


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (level(1, 1, 4, "random", 0).policy, "no policy predicts single accesses"),
        (recency("unheard of", 4, enters=2, climbs=1, leaves=3), "no policy in the library fits"),
    ],
)
def test_a_policy_that_is_not_exact_is_inconclusive(policy, reason):
    found = probed(planted_constants(l1=replace(PLAN.l1, policy=policy, kernel_constants=())), "constants")
    assert values(found, "const.l1", "sets", "ways") == [4, 4]
    assert reason in found.findings["const.l1.policy"].reason


def test_an_index_that_is_no_xor_leaves_the_geometry_standing():
    found = probed(planted_constants(l1=level(64, 6, 4, "lru", 60)), "constants")
    assert values(found, "const.l1", "sets", "ways") == [6, 4]
    assert "no XOR" in found.findings["const.l1.index_masks"].reason
    assert found.knows("const.l0.policy")


def test_a_tree_in_the_gcc_is_exact_although_the_set_never_starts_empty(tree_atlas):
    assert_found(tree_atlas, "const.gcc", TREE_PLAN.gcc)
    assert values(tree_atlas, "const.gcc", "shared_by", "prefetch_bytes") == ["TPC", 1024]
    assert "no amount of code" in tree_atlas.findings["icache.l0.usable_bytes"].reason


def test_a_hashed_gcc_gets_no_made_up_geometry():
    masks = (0x8200, 0x400, 0x10800, 0x1000, 0x6000)
    found = probed(planted_constants(gcc=replace(PLAN.gcc, masks=masks)), "gcc")
    assert values(found, "const.gcc", "line_bytes", "shared_by") == [512, "GPC"]
    assert not any(found.knows(f"const.gcc.{key}") for key in ("sets", "ways", "bytes", "index_masks"))


def test_a_twin_without_constant_caches_is_skipped_with_the_reason():
    found = probed(None, *NAMES)
    assert "does not describe the constant caches" in found.findings["const.l1.ways"].reason
    assert not found.knows("const.gcc.bytes")


def test_stored_evidence_gives_the_same_findings(atlas_file):
    stored = load(atlas_file)
    for name in NAMES:
        assert (
            infer(PROBES[name], stored.records[name].evidence, stored).findings
            == stored.records[name].findings
        )


def test_the_twin_of_an_atlas_gives_that_atlas_back(atlas):
    again = probed(constants_of(atlas), *NAMES)
    for name in NAMES:
        for key in PROBES[name].finds:
            # Only a miss to L2 has noise.
            noisy = key == "const.gcc.miss_latency"
            assert again.value(key) == (
                pytest.approx(atlas.value(key), abs=1) if noisy else atlas.value(key)
            ), key


def verdicts(atlas, plan, *names):
    subject = Subject(ProbeContext(twin_with(plan, seed=1), atlas), None, "twin")
    return {name: verdict.outcome for name, verdict in run_checks(subject, checks_named(names), seed=0)}


def test_verify_passes_on_the_card_of_the_atlas_with_its_code_elsewhere(atlas):
    outcomes = verdicts(atlas, planted_constants(code_offset=11 * KIB), "const", "icache")
    assert list(outcomes.values()) == [Outcome.PASSED] * 7


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("const.l1.index", {"l1": replace(PLAN.l1, masks=(0x4480, 0x900))}),
        ("const.l0.policy", {"l0": level(32, 4, 2, "fifo", 50)}),
        ("const.gcc.ways", {"gcc": level(512, 32, 7, "lru", 180, shared_by="GPC")}),
        ("icache.sizes", {"instructions": level(128, 32, 4, "lru", 70)}),
    ],
)
def test_verify_fails_on_a_card_that_differs(atlas, check, change):
    assert verdicts(atlas, planted_constants(**change), check) == {check: Outcome.FAILED}


def test_replay_shows_tree_plru_on_model_and_device(atlas_file):
    command = ("replay", atlas_file, "--cache", "const", "--device", f"twin:{atlas_file}")
    assert gematlas(*command, "A B C D A E B+ C-").status == 0
    assert gematlas(*command, "A B C D A E B- C-").status == 1


def test_replay_in_the_gcc_agrees_with_a_device_whose_set_holds_earlier_code(tree_atlas):
    context, policy = ProbeContext(twin_with(TREE_PLAN), tree_atlas), TREE_PLAN.gcc.policy
    for text in ("A..H A C I B E J D A G K F", "(A..I)*2 C A J E B H"):
        played = Replay(tree_atlas, "const.gcc", parse(text))
        seen, _ = played.observe(context)
        assert seen == played.predict(policy)
        assert {Result.HIT, Result.MISS} == set(seen)


@pytest.mark.parametrize(
    "walk",
    [
        one_warp(accesses_by(Path.INDEXED, BANK_BYTES)),
        one_warp(accesses_by(Path.INDEXED, 2)),
        one_warp(accesses_by(Path.CODE, 8)),
        one_warp(accesses_by(Path.CODE, 0), accesses_by(Path.UNIFORM, 0)),
        [Turn(accesses_by(Path.INDEXED, 0), sm=99)],
    ],
)
def test_walks_that_would_fault_on_a_card_are_refused(walk):
    with pytest.raises(ValueError, match=r"offset|mixes|no turn"):
        twin_with(PLAN).constant_caches.walk([walk])


@pytest.mark.gpu
def test_a_card_has_constant_caches_with_exact_policies():
    from gematlas.engine.devices.opening import open_device
    from gematlas.engine.run.runner import run_probes

    found = run_probes(open_device("cuda:0"), ["constants"])
    assert found.knows(*PROBES["constants"].finds)
    assert any("c[0x3]" in listing for listing in found.records["constants"].sass.values())
