from dataclasses import replace

import pytest

from gematlas.atlas_data.accel_sim.export import steps
from gematlas.atlas_data.accel_sim.plugin_gain import without_the_plugin
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import TRACED, Outcome
from gematlas.atlas_data.study.stored import read_study, study_record
from gematlas.atlas_data.util.errors import AtlasError
from tests.support.atlases import atlas_of
from tests.support.studies import traced_study_of, with_study, with_traced_study

ATLAS = atlas_of()


def test_it_comes_back_whole_and_leaves_the_ptx_study_alone():
    alone = with_study(ATLAS)
    atlas = atlas_files.from_bytes(atlas_files.to_bytes(with_traced_study(alone)), "both")
    stored, made = read_study(atlas, TRACED), traced_study_of(ATLAS)
    assert (stored.workloads, stored.runs, stored.note) == (made.workloads, made.runs, made.note)
    assert read_study(atlas).runs == read_study(alone).runs
    assert "study" not in stored.basis.records
    assert read_study(alone, TRACED) is None


def test_the_scores_are_those_worked_out_by_hand():
    atlas = with_traced_study(ATLAS)
    expected = {
        "mape.held_out": 20,
        "mape.tuning": 10,
        "mape.all": 17.5,
        "mape.tensor_cores": 30,
        "mape_interval.held_out": [10, 30],
        "baseline.mape.held_out": 50,
        "baseline.mape.tuning": 50,
        "stock.mape.all": 30,
        "random_hash.mape.held_out": 25,
        "bandwidth.mape.held_out": 100 / 3,
        "gain.held_out": 60,
        "gain_interval.held_out": [40, 80],
        "median_cycles.all": 3000,
        "dram_read_error.held_out": 25,
        "l2_read_error.held_out": 20,
        "l1_hit_rate_error.all": 10,
        "l2_hit_rate_error.tuning": 28.125,
    }
    for key, value in expected.items():
        assert atlas.value(f"simulation.traced.{key}") == pytest.approx(value), key
    assert "| 3 held-out operators | 20.0% | 30.0% |" in without_the_plugin(atlas)


@pytest.mark.parametrize("outcome", [Outcome.REFUSED, Outcome.TIMED_OUT, None])
def test_an_incomplete_step_has_no_score(outcome):
    atlas = with_traced_study(ATLAS, spmv=outcome)
    for key in ("mape.held_out", "mape.all", "gain.held_out", "dram_read_error.held_out"):
        assert not atlas.findings[f"simulation.traced.{key}"].conclusive
    assert "simulation.traced.mape_interval.held_out" not in atlas.findings
    assert atlas.value("simulation.traced.mape.tuning") == pytest.approx(10)


def test_a_negative_count_is_damage():
    record = study_record(traced_study_of(ATLAS))
    counts = record.evidence["run_l1_hit_sectors"]
    evidence = {**record.evidence, "run_l1_hit_sectors": replace(counts, data=-counts.data)}
    with pytest.raises(AtlasError, match="traced study in this atlas is damaged"):
        read_study(ATLAS.with_record(replace(record, evidence=evidence)), TRACED)


def test_every_model_gets_the_same_launch_cost_and_no_workload_changes_it():
    cycles = {"empty.cycles": 3000, "empty.counted": 3750, "read_1m.cycles": 6000, "rope.counted": 99_000}
    findings = {f"bench.{key}": measured(value, "cycles", "Made up.", "") for key, value in cycles.items()}
    atlas = ATLAS.with_record(Record("bench", findings))
    for step in steps.STEPS:
        assert "-gpgpu_kernel_launch_latency 3750" in steps.step_files(atlas, step)["trace.config"]
        assert "launch_latency 3750" not in steps.step_files(atlas, step)["gpgpusim.config"]
    plain, counted = (steps.bandwidth_control(atlas, counted).launch_cycles for counted in (False, True))
    assert counted - plain == pytest.approx(750)
