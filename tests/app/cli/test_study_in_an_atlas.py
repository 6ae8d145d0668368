import json

import pytest

from gematlas.app.report.page import report
from gematlas.app.report.pictures import Pictures
from gematlas.atlas_data import load
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.stored import read_study
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas
from tests.support.studies import with_study, with_traced_study

BENCH = Record("bench", {"bench.norm.cycles": measured(1000, "cycles", "Timed.", "", uncertainty=10)})


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    atlas_files.save(with_study(atlas_of().with_record(BENCH)), "old.h5")
    atlas_files.save(atlas_of({"l2.ways": 16}, identity="fedcba"), "new.h5")


def test_show_gives_the_scores_the_cycles_and_their_card(files):
    lines = [" ".join(line.split()) for line in gematlas("show", "old.h5").out.splitlines()]
    assert lines[1:3] == [
        "The PTX study was made on 2026-01-02 on Test card (0123456789abcdef), this atlas's card.",
        "Probes: example",
    ]
    assert "simulation.mape.held_out 20 % measured" in lines
    assert "bench.norm.cycles 1000 cycles measured ± 10 cycles" in lines


def test_a_copied_study_keeps_its_card_and_that_card_s_cycles(files):
    assert gematlas("copy-study", "old.h5", "new.h5").status == 0
    atlas = load("new.h5")
    assert atlas.knows("l2.ways", "simulation.mape.held_out")
    assert "bench" not in atlas.records
    assert read_study(atlas).basis.value("bench.norm.cycles") == 1000
    for text in (gematlas("show", "new.h5").out, report(atlas, Pictures())):
        assert "(0123456789abcdef), which is another card" in text
    assert "<dt>Held out</dt><dd>20 %</dd>" in report(atlas, Pictures())
    shown = json.loads(gematlas("show", "new.h5", "--json").out)
    assert shown["findings"]["simulation.mape.held_out"]["value"] == pytest.approx(20)


def test_the_traced_study_is_copied_compared_and_exported_with_the_other(files, tmp_path):
    atlas_files.save(with_traced_study(load("old.h5")), "old.h5")
    copied = gematlas("copy-study", "old.h5", "new.h5")
    assert "The traced study was made" in copied.out and "The PTX study was made" in copied.out
    atlas = load("new.h5")
    assert atlas.is_foreign("traced_study")
    assert [atlas.value(f"simulation.{kind}mape.all") for kind in ("traced.", "")] == pytest.approx(
        [17.5, 15]
    )
    assert "<dt>All operators</dt><dd>17.5 %</dd>" in report(atlas, Pictures())
    assert "simulation.traced.mape_interval.held_out" in gematlas("compare", "old.h5", "new.h5", "--json").out

    assert gematlas("export", "new.h5", "--format", "csv", "-o", "tables").status == 0
    assert "No clusters. No multicast." in (tmp_path / "tables/traced_study-workload.csv").read_text("utf-8")
    assert "dram_read_error" in (tmp_path / "tables/traced_study-step.csv").read_text("utf-8")


def test_a_study_is_replaced_only_by_force(files):
    atlas_files.save(with_study(load("new.h5")), "new.h5")
    refused = gematlas("copy-study", "old.h5", "new.h5")
    assert (refused.status, "--force" in refused.err) == (1, True)
    assert not load("new.h5").is_foreign("study")
    assert gematlas("copy-study", "old.h5", "new.h5", "--force").status == 0
    assert load("new.h5").is_foreign("study")


@pytest.mark.parametrize("card", [{"name": "Other model"}, {"simulated": True}])
def test_a_study_is_not_copied_to_another_model_or_a_twin(files, card):
    atlas_files.save(atlas_of(**card), "other.h5")
    assert "says nothing about" in gematlas("copy-study", "old.h5", "other.h5").err
    assert "no study to copy" in gematlas("copy-study", "new.h5", "other.h5").err
    assert "study" not in load("other.h5").records


def test_probing_again_keeps_the_study_and_twins_and_verify_pass_it_by(tmp_path):
    path = tmp_path / "twin.h5"
    probe = ("probe", "topology", "--device", "twin:h100", "-o", path, "--set", "topology.repeats=16")
    assert gematlas(*probe).status == 0
    atlas_files.save(with_study(load(path).with_record(BENCH)), path)
    assert gematlas(*probe, "--seed", 1).status == 0
    assert load(path).knows("simulation.mape.held_out", "bench.norm.cycles")
    assert "measured again since" in gematlas("show", path).out

    atlas_files.save(with_study(load("h100").with_record(BENCH)), path)
    assert gematlas("verify", path, "l1.policy", "--device", f"twin:{path}").status == 0
