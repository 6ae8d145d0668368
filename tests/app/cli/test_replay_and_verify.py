import json
from dataclasses import replace

import pytest

from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.store import atlas_files
from gematlas.engine.devices import opening
from gematlas.engine.devices.twin import Twin
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas
from tests.support.planted_policies import ODD_RULES, plain_atlas, small

L2_CHECKS = ("l2.policy", "l2.evict_first", "l2.evict_last", "l2.dirty", "l2.twin")


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    path = tmp_path_factory.mktemp("atlas") / "card.h5"
    atlas_files.save(plain_atlas(), path)
    return path


@pytest.fixture
def written(tmp_path):
    values = {"l1.ways": 4, "l1.policy": "slru-2-demote", "const.l1.ways": 4, "const.l1.policy": "tree-plru"}
    atlas_files.save(
        atlas_of(values | {"l2.ways": 2, "l2.policy": inconclusive("none fits")}), tmp_path / "a.h5"
    )
    return tmp_path / "a.h5"


@pytest.fixture
def plug_in(monkeypatch):
    return lambda **changes: monkeypatch.setattr(
        opening, "open_device", lambda name: Twin(small(**changes), 5)
    )


def column(outcome, name):
    return [row[name] for row in json.loads(outcome.out)["accesses"]]


def test_replay_reports_the_marked_accesses_or_else_all(card):
    marked = gematlas("replay", card, "A B A C A?")
    assert (marked.status, marked.out.splitlines()[-1].split()) == (0, ["5", "A?", "hit"])
    assert "(simulated), l2: lru, 8 ways" in marked.out
    assert column(gematlas("replay", card, "A", "B", "A", "--json"), "model") == ["miss", "miss", "hit"]


def test_replay_serves_each_cache_and_checks_written_outcomes(written):
    trace = "C- C+ F- D- D+ D+ B- A- D+ E- C-"
    assert gematlas("replay", written, trace, "--cache", "l1").status == 0
    other = gematlas("replay", written, trace, "--cache", "l1", "--policy", "slru-2")
    assert (other.status, other.out.splitlines()[-1].split()) == (1, ["11", "C-", "hit", "differs"])
    assert gematlas("replay", written, "A..D A E B+ C-", "--cache", "const").status == 0


def test_replay_runs_both_partitions_on_a_device_beside_the_model(card):
    sequence = "A@far A@far A store:A A@far A'..H'@far A@far A"
    outcome = gematlas("replay", card, sequence, "--device", f"twin:{card}", "--json")
    expected = ["miss", "copy hit", "hit", None, "far hit", *["miss"] * 8, "far hit", "hit"]
    assert (outcome.status, column(outcome, "model"), column(outcome, "device")) == (0, expected, expected)


def test_replay_takes_an_sm_by_number(card):
    atlas = plain_atlas()
    near = atlas.map("topology", "sm_partition") == atlas.map("slices", "slice_partition")[-1]
    sequence = f"A A@{near.argmax()}? A@{near.argmin()}?"
    outcome = gematlas("replay", card, sequence, "--device", f"twin:{card}", "--json")
    assert column(outcome, "model") == column(outcome, "device") == ["hit", "far hit"]


def test_replay_fails_where_the_device_differs(card, plug_in):
    plug_in(policy="fifo")
    outcome = gematlas("replay", card, "A..H A I A?", "--device", "cuda:0", "--json")
    assert (outcome.status, column(outcome, "model"), column(outcome, "device")) == (1, ["hit"], ["miss"])


def test_a_device_runs_what_the_atlas_cannot_predict(card, tmp_path):
    record = plain_atlas().records["replacement"]
    findings = {**record.findings, "l2.evict_first.obeyed": inconclusive("too noisy")}
    atlas_files.save(plain_atlas().with_record(replace(record, findings=findings)), tmp_path / "a.h5")
    outcome = gematlas("replay", tmp_path / "a.h5", "A..G first:H I H?", "-d", f"twin:{card}", "--json")
    assert (outcome.status, column(outcome, "device")) == (0, ["miss"])
    assert "too noisy" in outcome.err and "model" not in outcome.out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["A B $", "--cache", "l1"], 2, "character 5"),
        (["store:A", "--cache", "l1"], 2, "plain loads"),
        (["A", "--cache", "l3"], 2, "l3 is not one of"),
        (["A", "--cache", "l1", "--policy", "best"], 2, "no policy best"),
        (["A", "--cache", "l1", "--policy", "random"], 1, "cannot be predicted"),
        (["A"], 1, "l2.policy is inconclusive in this atlas: none fits"),
        (["evict_last:A", "--policy", "lru"], 1, "no finding l2.evict_last.ways"),
        (["A", "--cache", "const.gcc"], 1, "no finding const.gcc.policy"),
    ],
)
def test_replay_says_what_is_wrong(written, arguments, status, message):
    outcome = gematlas("replay", written, *arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err


def verdicts(outcome):
    return {name: check["outcome"] for name, check in json.loads(outcome.out)["checks"].items()}


def test_an_atlas_passes_on_its_own_twin_which_is_marked_as_one(card):
    outcome = gematlas("verify", card, "--device", f"twin:{card}", "--seed", 1)
    assert outcome.status == 0
    assert "nothing below is a result from hardware" in outcome.out
    passed = {line.split()[1] for line in outcome.out.splitlines() if line.startswith("passed")}
    assert {"l2.slice_hash", "l2.policy", "l2.twin.far_hits"} <= passed


def test_verify_fails_an_atlas_with_the_wrong_policy(card, tmp_path):
    record = plain_atlas().records["replacement"]
    findings = {**record.findings, "l2.policy": replace(record.findings["l2.policy"], value="slru-1")}
    atlas_files.save(plain_atlas().with_record(replace(record, findings=findings)), tmp_path / "wrong.h5")
    outcome = gematlas("verify", tmp_path / "wrong.h5", "l2.policy", "-d", f"twin:{card}", "--json")
    assert (outcome.status, verdicts(outcome)) == (1, {"l2.policy": "failed"})


def test_verify_fails_the_twin_on_a_card_with_other_rules(card, plug_in):
    plug_in(rules=ODD_RULES)
    outcome = gematlas("verify", card, *L2_CHECKS, "--json", "--seed", 1)
    assert outcome.status == 1
    assert [name for name, verdict in verdicts(outcome).items() if verdict != "failed"] == ["l2.policy"]


def test_another_card_of_the_model_is_mapped_first_and_passes(card, plug_in):
    plug_in(seed=5)
    outcome = gematlas("verify", card, "l2.slice_hash", *L2_CHECKS, "--json", "--seed", 1)
    found = verdicts(outcome)
    assert (outcome.status, found["layout"], found["l2.slice_hash"]) == (0, "passed", "skipped")
    assert found["l2.policy"] == found["l2.twin.copy_hits"] == "passed"


def test_a_card_of_another_model_fails(card, plug_in):
    plug_in(seed=5, slices=3)
    outcome = gematlas("verify", card, "l2.policy")
    assert outcome.status == 1
    assert "l2.slices is 12 on this card, and 8 in the atlas" in outcome.out


def test_verifying_nothing_is_no_success(card):
    outcome = gematlas("verify", card, "const", "--device", f"twin:{card}")
    assert (outcome.status, "every check was skipped" in outcome.err) == (1, True)
    assert gematlas("verify", card, "l3").status == 2


@pytest.mark.gpu
def test_a_card_follows_its_own_atlas(tmp_path):
    assert gematlas("probe", "coherence", "-o", tmp_path / "card.h5").status == 0
    assert gematlas("verify", tmp_path / "card.h5", *L2_CHECKS).status == 0
