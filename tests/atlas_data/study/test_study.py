import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.formats import format_named
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import Bandwidth, Group, Measurement, Outcome, Run
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.study.scores import gain, score
from gematlas.atlas_data.study.stored import read_study, study_record
from tests.support.atlases import atlas_of
from tests.support.studies import WORKLOADS, study_of, with_study

ATLAS = atlas_of({"l2.ways": 16})
OTHER = atlas_of({"l2.ways": 8}, identity="fedcba")


@pytest.mark.parametrize(
    ("step", "subset", "count", "mape"),
    [
        ("constant", "held_out", 3, (10 + 20 + 30) / 3),
        ("constant", "tuning", 1, 0),
        ("constant", "all", 4, (10 + 20 + 30 + 0) / 4),
        ("constant", "llm", 3, (10 + 20 + 0) / 3),
        ("constant", "micro", 1, 100),
        ("baseline", "held_out", 3, 50),
        # 500 + 500, 500 + 2500 and 2 × 500 + 1000 cycles.
        ("bandwidth", "held_out", 3, (0 + 50 + 50) / 3),
        ("bandwidth", "micro", 1, 0),
    ],
)
def test_a_score_is_the_mean_absolute_error_of_its_subset(step, subset, count, mape):
    scored = score(study_of(ATLAS), step, subset)
    assert (scored.complete, scored.count, scored.mape) == (True, count, pytest.approx(mape))


def test_correlations_intervals_and_the_gain():
    study = study_of(ATLAS)
    scored = score(study, "constant", "held_out")
    # In thousands: sums of products about the means, of (1, 2, 4) and (1.1, 1.6, 5.2).
    assert scored.correlation == pytest.approx(6.66667 / (4.66667 * 10.00667) ** 0.5, abs=1e-5)
    assert scored.log_correlation == pytest.approx(0.95807, abs=1e-4)
    # One draw in 27 is the best workload three times, which is more than 2.5%.
    assert scored.interval == pytest.approx((10, 30))
    gained, interval = gain(study, "constant", "baseline", "held_out")
    assert (gained, *interval) == pytest.approx((60, 40, 80))
    alone = score(study, "constant", "tuning")
    assert (alone.interval, alone.correlation) == (None, None)


def test_the_findings_are_the_scores():
    atlas = with_study(ATLAS)
    assert atlas.value("simulation.mape.held_out") == pytest.approx(20)
    assert atlas.findings["simulation.mape.held_out"].unit == "%"
    assert atlas.value("simulation.random_hash.mape.held_out") == pytest.approx(25)
    assert atlas.value("simulation.gain.held_out") == pytest.approx(60)
    assert atlas.value("simulation.card") == "Test card (0123456789abcdef)"
    assert all(atlas.evidence(found.evidence) for key, found in atlas.findings.items() if "simulation" in key)


def test_the_stricter_score_leaves_out_what_a_graph_saves_on_each_launch():
    timed, key = (
        atlas_of({"bench.launch.stream": 800, "bench.launch.graph": 300}),
        "simulation.in_graph.mape.held_out",
    )
    assert with_study(timed).value(key) == pytest.approx(100 * (100 / 500 + 400 / 1500 + 1200 / 3000) / 3)
    assert not with_study(timed, spmv=Outcome.FAILED).knows(key)
    assert key not in with_study(ATLAS).findings


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [(Outcome.WRONG, "wrong output"), (Outcome.TIMED_OUT, "timed out"), (None, "not simulated")],
)
def test_a_score_that_lacks_its_worst_workload_has_no_value(outcome, reason):
    atlas = with_study(ATLAS, spmv=outcome)
    found = atlas.findings["simulation.mape.held_out"]
    assert found.reason == f"1 of 3 is missing (1 {reason}); the other 2 give 15.0%"
    assert not atlas.knows("simulation.gain.held_out")
    assert atlas.value("simulation.mape.llm") == pytest.approx(10)
    steps, subsets, mapes = (atlas.map("study", name) for name in ("step", "subset", "mape"))
    assert np.isnan(mapes[(steps == "constant") & (subsets == "held_out")]).tolist() == [True]


def test_an_untimed_workload_leaves_its_scores_incomplete():
    study = replace(study_of(ATLAS), workloads=[replace(WORKLOADS[0], cycles=None), *WORKLOADS[1:]])
    assert score(study, "constant", "all").missing == {"norm": "not timed on the card"}


def test_a_trace_without_bytes_has_no_bandwidth_control():
    study = replace(study_of(ATLAS), workloads=[*WORKLOADS[:-1], Measurement("empty", Group.TRACE, 500)])
    assert score(study, "bandwidth", "traces").missing == {"empty": "bytes not known"}


def test_nothing_is_scored_of_a_half_that_was_never_simulated():
    atlas = with_study(ATLAS, norm=None, rope=None, spmv=None)
    assert not atlas.knows("simulation.bandwidth.mape.held_out")
    assert atlas.map("study", "workload").tolist() == ["gemv", "empty"]


@pytest.mark.parametrize("runs", [None, 0])
def test_a_study_comes_back_from_a_file_with_the_atlas_it_was_made_on(tmp_path, runs):
    card = load("h200")
    study = study_of(card, rope=Outcome.FAILED)
    untimed = Measurement("träce", Group.TRACE, None)
    study = replace(study, workloads=[*WORKLOADS, untimed], runs=study.runs[:runs])
    atlas_files.save(ATLAS.with_record(study_record(study)), tmp_path / "a.h5")
    back = read_study(load(tmp_path / "a.h5"))
    assert vars(replace(back, basis=None)) == vars(replace(study, basis=None))
    assert back.basis.card == card.card
    assert back.basis.findings == {key: got for key, got in card.findings.items() if "simulation" not in key}
    offsets = np.arange(0, 1 << 24, 4224)
    assert (back.basis.l2.locate(offsets).slice == card.l2.locate(offsets).slice).all()


def test_a_study_says_how_it_stands_to_its_atlas():
    atlas = with_study(ATLAS)
    assert origin(ATLAS) == ""
    assert origin(atlas).endswith("2026-01-02 on Test card (0123456789abcdef), this atlas's card.")
    renewed = atlas.with_record(OTHER.records["example"])
    assert "measured again since" in origin(renewed)
    assert renewed.value("simulation.mape.held_out") == pytest.approx(20)
    assert (renewed.value("l2.ways"), read_study(renewed).basis.value("l2.ways")) == (8, 16)
    assert "another card" in origin(with_study(OTHER, of=ATLAS))


def test_exports_name_the_card_of_a_study_from_another():
    atlas, theirs = with_study(OTHER, of=ATLAS), "Test card (another card, 0123456789abcdef)"
    tables = {
        name: list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))
        for name, text in format_named("csv").files(atlas).items()
    }
    cards = {row["finding"]: row["card"] for row in tables["findings.csv"]}
    assert (cards["l2.ways"], cards["simulation.mape.held_out"]) == ("Test card", theirs)
    assert {row["card"] for row in tables["study-step.csv"] + tables["study-workload.csv"]} == {theirs}
    assert float(tables["study-workload.csv"][1]["constant_error (%)"]) == pytest.approx(-20)
    files = {name: json.loads(text) for name, text in format_named("json").files(atlas).items()}
    assert theirs in files["atlas.json"]["findings"]["simulation.mape.held_out"]["method"]
    assert "0123456789abcdef" in files["maps.json"]["maps"]["study"]["mape"]["description"]


def first_is(value):
    return lambda data: np.array([value, *data[1:]])


def edited(old, new):
    return lambda data: np.char.replace(data, old, new)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("run_cycles", None, "lacks 'run_cycles'"),
        ("run_cycles", lambda data: data[1:], "differ in length"),
        ("run_cycles", lambda data: data.astype(str), "not a list of type float"),
        ("run_cycles", lambda data: np.ones(10**6), "longer than any study's"),
        ("card", edited("132", "-1"), "damaged"),
        ("run_cycles", first_is(np.nan), "cannot have been simulated"),
        ("run_step", first_is("l3"), "l3 is not a step"),
        ("run_step", first_is("l1"), "two runs of one step"),
        ("run_outcome", first_is("fine"), "'fine'"),
        ("run_workload", first_is("stranger"), "stranger was simulated"),
        ("workload_cycles", first_is(0.0), "cannot have taken 0"),
        ("workload_cycles", first_is(np.inf), "cannot have taken inf"),
        ("workload_spread", first_is(np.nan), "endless spread"),
        ("workload_name", first_is("rope"), "two workloads"),
        ("workload_group", first_is("other"), "'other'"),
        ("card", first_is("{"), "damaged"),
        ("card", first_is("[]"), "damaged"),
        ("card", edited("132", '"many"'), "sms is not of type int"),
        ("findings", edited("measured", "guessed"), "guessed"),
        ("probes", lambda data: np.zeros(2), "damaged"),
    ],
)
def test_a_damaged_study_is_refused_with_the_cause(name, spoil, cause):
    record = study_record(study_of(ATLAS))
    evidence = dict(record.evidence)
    array = evidence.pop(name)
    if spoil:
        evidence[name] = replace(array, data=spoil(array.data))
    atlas = ATLAS.with_record(replace(record, evidence=evidence))
    with pytest.raises(AtlasError, match=cause):
        read_study(atlas)
    assert "damaged" in origin(atlas)


def test_impossible_numbers_cannot_enter_a_study():
    with pytest.raises(ValueError, match="must be positive"):
        Bandwidth(500, 0)
    with pytest.raises(ValueError, match="not a step that is simulated"):
        Run("norm", "bandwidth", Outcome.DONE, 1000, "")
