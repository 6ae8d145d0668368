from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.cache.cache_rules import L1Effect, Rules
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.store.atlas_files import save
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import scrambled
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.probes.l1.experiments import exact_capacity, slices_first_basis
from gematlas.engine.run.runner import infer, run_probes
from tests.support.cli import gematlas
from tests.support.planted import planted, planted_l1

QUICK = {
    "l1_index": {"tests": 400},
    "l1_capacity": {"evictions": 200},
    "l1_policy": {"fresh": 3000},
    "l1_operators": {"repeats": 2},
}
SHAPES = [(4, 64, 6, "slru-2-demote"), (4, 64, 4, "tree-plru"), (2, 32, 4, "slru-2")]


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def case(request):
    l1 = planted_l1(np.random.default_rng(request.param[:3]), *request.param)
    return l1, run_probes(Twin(planted(l1=l1)), ["l1_capacity", "l1_policy"], settings=QUICK)


def test_shape_and_policy_come_back(case):
    l1, atlas = case
    keys = ("slices", "sets", "ways", "policy", "line_bytes", "sector_bytes")
    assert [atlas.value(f"l1.{key}") for key in keys] == [
        l1.slices,
        l1.sets,
        l1.policy.ways,
        l1.policy.name,
        128,
        32,
    ]
    sequence = np.random.default_rng(0).integers(8, size=200)
    assert (atlas.l1.replay(sequence) == l1.policy.replay(sequence)).all()


def test_the_index_comes_back_with_slice_bits_told_from_set_bits(case):
    l1, atlas = case
    addresses = np.random.default_rng(0).integers(1 << 47, size=20_000)
    found, planted_ = atlas.l1.locate(addresses), l1.index(addresses)
    assert len(set(zip(found.slice, planted_ // l1.sets, strict=True))) == l1.slices
    assert len(set(zip(found.slice, found.set, planted_, strict=True))) == l1.slices * l1.sets
    assert atlas.l1.locate([1 << 50, -1]).set.tolist() == [-1, -1]


def test_capacities_are_exact(case):
    l1, atlas = case
    assert atlas.value("l1.carve_outs") == list(l1.carve_outs)
    assert atlas.value("l1.unified_bytes") == l1.unified_bytes
    assert atlas.value("l1.default_bytes") == l1.data_bytes(None)
    assert atlas.value("l1.victims.other_set") == 100


def test_one_misleading_pass_does_not_move_a_capacity(case, monkeypatch):
    l1, atlas = case
    context = ProbeContext(Twin(planted(l1=l1)), atlas)
    lines, honest, flukes = l1.data_bytes(None) // 128, context.device.working_set_excess, [0]

    def excess(buffer, basis, count, carve_out):
        return flukes.pop() if flukes and count == lines + 1 else honest(buffer, basis, count, carve_out)

    monkeypatch.setattr(context.device, "working_set_excess", excess)
    assert exact_capacity(context, slices_first_basis(atlas.l1.index), None, lines)[0] == lines
    assert not flukes


def test_a_miss_to_a_very_near_slice_still_counts():
    """On the bundled H100, the one miss of a pass adds 177 cycles. An SM beside a slice can see under 120."""
    atlas = load("h100")
    evidence = {name: array.data.copy() for name, array in atlas.records["l1_capacity"].evidence.items()}
    evidence["laps"][:, 2] = np.minimum(evidence["laps"][:, 2], 90)
    found = PROBES["l1_capacity"].infer(evidence, atlas).findings
    assert found["l1.data_bytes"].value == atlas.value("l1.data_bytes")


def test_a_capacity_that_is_a_line_too_large_is_not_reported():
    atlas = load("h100")
    evidence = dict(atlas.records["l1_capacity"].evidence)
    passes = evidence["laps"].data.copy()
    passes[(passes[:, 1] == 936) | (passes[:, 1] == 937), 1] += 1
    evidence["laps"] = replace(evidence["laps"], data=passes)
    found = infer(PROBES["l1_capacity"], evidence, atlas).findings
    assert "divide evenly" in found["l1.data_bytes"].reason


@pytest.mark.parametrize(("tilt", "favoured"), [(1, False), (1.5, True), (0.5, False)])
def test_a_bias_towards_early_sets_is_told_from_chance(case, tilt, favoured):
    atlas = case[1]
    evidence = {name: array.data for name, array in atlas.records["l1_capacity"].evidence.items()}
    victims = (np.random.default_rng(0).random(4000) ** tilt * evidence["filled"]).astype(int)
    found = PROBES["l1_capacity"].infer(evidence | {"victims": victims}, atlas).findings
    assert found["l1.victims.favour_early"].value is favoured


def test_an_index_that_is_no_xor_is_inconclusive():
    l1 = replace(planted_l1(np.random.default_rng(0)), index=scrambled(64))
    atlas = run_probes(Twin(planted(l1=l1)), ["l1_index"], settings=QUICK)
    assert not atlas.knows("l1.sets")
    assert atlas.findings["l1.sets"].reason


@pytest.fixture(scope="module")
def operated():
    effects = {
        Op.LOAD_L1: L1Effect.USES,
        Operator.PEEK: L1Effect.USES,
        Operator.ST_WT: L1Effect.USES,
        Operator.LD_CS: L1Effect.USES | L1Effect.FIRST,
        Operator.LD_EVICT_LAST: L1Effect.USES | L1Effect.LAST,
        Operator.LD_CV: L1Effect.DROPS,
        Operator.FENCE_GPU: L1Effect.CLEARS,
    }
    blueprint = planted(rules=Rules(l1_effects=tuple(effects.items())))
    return run_probes(Twin(blueprint), ["l1_operators", "l1_capacity"], settings=QUICK)


def test_operators_do_what_was_planted(operated):
    assert {key: operated.value(key) for key in operated.records["l1_operators"].findings} == {
        "l1.operators.allocate": "ld, ld.cs, ld.L1::evict_last, ld.relaxed.cta, st.wt",
        "l1.operators.invalidate": "ld.cv, fence.gpu",
        "l1.operators.clear": "fence.gpu",
        "l1.operators.evict_first": "ld.cs",
        "l1.operators.evict_last": "ld.L1::evict_last",
        "l1.coherent": False,
        "l1.write_visible_after": "ld.cv, fence.gpu, a new launch",
    }


def test_the_twin_of_an_atlas_gives_its_l1_back(operated):
    again = run_probes(Twin(blueprint_of(operated)), ["l1_operators", "l1_capacity"], settings=QUICK)
    assert again.l1.equations() == operated.l1.equations()
    for key in ("l1.data_bytes", "l1.default_bytes", *operated.records["l1_operators"].findings):
        assert again.value(key) == operated.value(key)


def test_verify_passes_the_true_atlas_and_fails_a_wrong_one(operated, tmp_path):
    true, wrong = tmp_path / "true.h5", tmp_path / "wrong.h5"
    save(operated, true)
    spoilt = load(true)
    spoilt.map("l1_index", "set_masks")[0] ^= 1 << 30
    spoilt.records["l1_capacity"].findings["l1.data_bytes"].value[0] += 128
    spoilt.records["l1_operators"].findings["l1.coherent"] = replace(
        spoilt.records["l1_operators"].findings["l1.coherent"], value=True
    )
    save(spoilt, wrong)
    passed = gematlas("verify", true, "l1.capacity", "l1.operators", "--device", f"twin:{true}")
    assert (passed.status, passed.out.count("passed") >= 2) == (0, True), passed.out
    for check in ("l1.index", "l1.capacity", "l1.operators"):
        assert gematlas("verify", wrong, check, "--device", f"twin:{true}").status == 1, check
