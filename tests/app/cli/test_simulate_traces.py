"""`gematlas simulate` on made-up trace files. The stand-in takes a launch, and 100 cycles for each block."""

import json
import sys
from dataclasses import replace

import pytest

from gematlas.atlas_data.model.atlas import PIPELINES
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import TRACED, Outcome
from gematlas.atlas_data.study.stored import read_study
from gematlas.atlas_data.study.traffic import Traffic
from gematlas.engine.operators.catalogue import OPERATORS, SELECTIONS
from gematlas.engine.simulator.study import exported
from tests.support.cli import gematlas
from tests.support.operator_traces import counted_copy, write_trace

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulator needs Linux")

(ONE, TWO, THREE, *_), HELD_OUT = SELECTIONS["tuning"], SELECTIONS["held-out"][0]
LAUNCH = 1800


def count_launch(path, cycles):
    atlas = atlas_files.load(path)
    bench, counted = atlas.records["bench"], measured(cycles, "cycles", "Made up.", "empty")
    findings = {**bench.findings, "bench.empty.counted": counted}
    atlas_files.save(atlas.with_record(replace(bench, findings=findings)), path)


@pytest.fixture(autouse=True)
def counted(lab, monkeypatch):
    count_launch(lab.atlas, LAUNCH)
    monkeypatch.chdir(lab.folder)
    kernels = [(ONE, 2), (TWO, 3), (TWO, 4), (HELD_OUT, 5)]
    write_trace(lab.folder / "operators.h5", *(counted_copy(*each) for each in kernels))


def study_in(lab):
    return read_study(atlas_files.load(lab.atlas), TRACED)


def cycles_in(lab):
    return {f"{run.workload}/{run.step}": run.cycles or run.outcome for run in study_in(lab).runs}


def rows(result):
    return [" ".join(line.split()) for line in result.out.splitlines()]


def test_each_kernel_runs_cold_and_an_operator_is_their_sum(lab):
    done = lab.simulate("operators.h5", "--note", "Built with -O3.", "-j", 1)
    assert done.status == 0 and "Leaving out the 1 held-out operators" in done.out
    assert cycles_in(lab) == {f"{TWO}/stock": 2 * LAUNCH + 700, f"{ONE}/stock": LAUNCH + 200}
    assert len(lab.processes) == 3
    assert done.out.index(f"{TWO}/stock") < done.out.index(f"{ONE}/stock")

    study = study_in(lab)
    two = next(one for one in study.workloads if one.name == TWO)
    assert (two.cycles, two.launches, two.bytes, two.traffic) == (
        4000,
        2,
        7 * 512,
        Traffic(7 * 256, 0, 56, 56),
    )
    assert study.traffic(two, "stock") == Traffic(7 * 256, 14, 42, 42)
    assert (study.bandwidth.launch_cycles, study.note) == (LAUNCH, "Built with -O3.")
    assert study.libraries == "The operators were traced with torch 2.1, triton 3.0."
    assert [one.name for one in study.workloads] == list(OPERATORS)
    assert f"{TWO} 1.75 KiB (1.75 KiB) 1.312 KiB (1.75 KiB) 25.0% (0.0%) 0.0% (0.0%)" in rows(done)
    assert not atlas_files.load(lab.atlas).findings["simulation.traced.stock.mape.tuning"].conclusive


def test_several_commands_fill_a_study_and_export_each_kernel_once(lab, monkeypatch):
    exports, write = [], exported.write_traces
    monkeypatch.setattr(exported, "write_traces", lambda *a, **k: exports.append(a) or write(*a, **k))
    assert gematlas(*lab.command, "operators.h5", ONE, "--note", "Built with -O3.").status == 0
    assert {run.step for run in study_in(lab).runs} == {"baseline", "constant", "stock", "random-hash"}
    assert "1 to run, 1 saved earlier" in lab.simulate("operators.h5", ONE, HELD_OUT, "--held-out").out
    write_trace(lab.folder / "more.h5", counted_copy(THREE, 6))
    assert lab.simulate("--traces", "more.h5").status == 0

    assert {run.workload for run in study_in(lab).runs} == {ONE, HELD_OUT, THREE}
    assert (len(exports), study_in(lab).note) == (3, "Built with -O3.")
    assert lab.simulate("empty").status == 0
    assert (list(lab.runs), len(study_in(lab).runs)) == (["empty/stock"], 6)


def test_a_trace_without_counters_leaves_the_cards_cycles_in_the_study(lab):
    lab.simulate("operators.h5", ONE)
    write_trace(lab.folder / "uncounted.h5", counted_copy(ONE, 2, cycles=None))
    lab.simulate("uncounted.h5", ONE, step="baseline")
    assert next(one.cycles for one in study_in(lab).workloads if one.name == ONE) == 2000


def test_assumed_instruction_timings_are_warned_of(lab):
    assert "no instruction timings" in lab.simulate("operators.h5", ONE).out
    atlas_files.save(atlas_files.load(lab.atlas).with_record(Record(PIPELINES, {})), lab.atlas)
    assert "no instruction timings" not in lab.simulate("operators.h5", ONE).out


def test_a_trace_in_the_place_of_the_atlas_is_named_as_one(lab):
    assert "is a trace, not an atlas" in gematlas("simulate", "operators.h5", *lab.command[2:]).err


def test_a_whole_trace_gives_the_scores(lab):
    write_trace(lab.folder / "all.h5", *(counted_copy(name, cycles=2500) for name in OPERATORS))
    assert lab.simulate("all.h5", "--held-out", step="constant").status == 0
    assert atlas_files.load(lab.atlas).value("simulation.traced.mape.held_out") == pytest.approx(20)


@pytest.mark.parametrize("change", ["trace", "config"])
def test_runs_of_another_trace_or_config_are_never_mixed(lab, change):
    lab.simulate("operators.h5", step="baseline")
    if change == "trace":
        write_trace(lab.folder / "operators.h5", counted_copy(ONE, 9), counted_copy(TWO, 8))
    else:
        count_launch(lab.atlas, 1900)
    refused = lab.simulate("operators.h5", ONE)
    assert (refused.status, len(study_in(lab).runs)) == (1, 2) and "2 runs of another" in refused.err
    assert lab.simulate("operators.h5", ONE, "--force").status == 0
    assert list(cycles_in(lab)) == [f"{ONE}/stock"]


def test_a_damaged_export_is_made_again(lab):
    lab.simulate("operators.h5", ONE)
    (text,) = lab.results.glob("traces/*/*.traceg")
    text.write_text(text.read_text()[:200])
    lab.simulate("operators.h5", ONE, step="baseline")
    assert cycles_in(lab)[f"{ONE}/baseline"] == LAUNCH + 200


def test_an_own_trace_is_printed_with_its_limits_and_not_stored(lab):
    kernels = [
        replace(counted_copy(name="scale", cycles=2500), notes=("Its spills are absent.",)),
        counted_copy(name="odd", middle="NOSUCHOP R4, R4"),
        counted_copy(name="plain", blocks=3, cycles=None),
    ]
    write_trace(lab.folder / "my trace.h5", *kernels)
    done = gematlas(*lab.command, "my trace.h5")
    assert "1 scale ~ 2,500 2,000 (-20.0%)" in rows(done)
    assert any(row.startswith("3 plain") and row.endswith(" 2,100") for row in rows(done))
    assert "1 scale: Its spills are absent." in rows(done)
    assert any(row.startswith("2 odd was refused") and "NOSUCHOP" in row for row in rows(done))
    assert (done.status, study_in(lab), "--retry" in done.err) == (1, None, False)

    chosen = gematlas(*lab.command, "my trace.h5", "3", "SCALE", "--events")
    events = [json.loads(line) for line in chosen.out.splitlines()]
    assert sorted(next(each for each in events if each["kind"] == "planned")["kept"]) == [
        "1 scale/constant",
        "3 plain/constant",
    ]
    assert (chosen.status, events[-1]["kind"]) == (0, "done")


def test_a_kernel_without_a_recording_refuses_the_operators_that_it_may_belong_to(lab):
    lost = replace(counted_copy(), recording=None)
    write_trace(lab.folder / "operators.h5", counted_copy(ONE), lost, counted_copy(TWO), counted_copy(THREE))
    assert lab.simulate("operators.h5").status == 1
    refused = dict.fromkeys([f"{ONE}/stock", f"{TWO}/stock"], Outcome.REFUSED)
    assert cycles_in(lab) == refused | {f"{THREE}/stock": LAUNCH + 200}


def test_another_card_is_named_and_another_model_is_not_stored(lab):
    write_trace(lab.folder / "other.h5", counted_copy(ONE), card="Other model")
    assert "the results are not stored" in lab.simulate("other.h5").out
    assert study_in(lab) is None
    write_trace(lab.folder / "other.h5", counted_copy(ONE), identity="fedcba")
    assert "recorded on Test card (fedcba)" in lab.simulate("other.h5").out
    assert "made on another card: Test card (fedcba)" in gematlas("show", lab.atlas).out


@pytest.mark.parametrize("arguments", [["operators.h5", ONE], ["empty"]])
def test_a_repeat_uses_the_card_of_the_stored_study_and_changes_nothing(lab, arguments):
    assert "to repeat" in lab.simulate(*arguments, "--repeat").err
    lab.simulate(*arguments)
    studied = atlas_files.load(lab.atlas)
    records = {name: record for name, record in studied.records.items() if name != "bench"}
    atlas_files.save(replace(studied, records=records), lab.atlas)
    before = lab.atlas.read_bytes()

    repeated = lab.simulate(*arguments, "--repeat")
    assert any(
        row.startswith(f"{arguments[-1]} stock") and row.endswith("+0.0% none") for row in rows(repeated)
    )
    assert lab.atlas.read_bytes() == before


@pytest.mark.parametrize(
    ("stored", "asked", "advice"),
    [
        (["operators.h5", ONE], ["empty"], "To repeat its traced study, also name the file"),
        (["empty"], ["operators.h5", ONE], "To repeat its PTX study, leave out the trace file."),
    ],
)
def test_a_repeat_of_a_missing_study_points_to_the_one_that_is_there(lab, stored, asked, advice):
    lab.simulate(*stored)
    assert advice in " ".join(lab.simulate(*asked, "--repeat").err.split())


def test_a_repeat_names_the_input_that_differs(lab):
    lab.simulate("operators.h5", ONE)
    write_trace(lab.folder / "operators.h5", counted_copy(ONE, 4))
    assert f"{ONE} stock 2,000 2,200 +10.0% code or data" in rows(lab.simulate("operators.h5", "--repeat"))


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["operators.h5", HELD_OUT], 2, "held out"),
        (["operators.h5", THREE], 2, f"The trace lacks {THREE}"),
        (["operators.h5", "ropes"], 2, "Did you mean rope?"),
        (["operators.h5", "card.h5"], 2, "one trace file"),
        (["card.h5"], 1, "is an atlas, not a trace"),
        (["missing.h5"], 1, "There is no trace file"),
        (["strided-sum"], 1, "no instructions"),
    ],
)
def test_what_cannot_be_simulated_is_explained(lab, arguments, status, said):
    refused = lab.simulate(*arguments)
    assert (refused.status, lab.processes) == (status, [])
    assert said in " ".join(refused.err.replace("│", "").split())
