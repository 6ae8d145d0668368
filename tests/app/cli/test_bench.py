import json
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.timings import timings
from gematlas.engine.devices.device import FaultError
from gematlas.engine.devices.opening import cuda_cards
from gematlas.engine.measure import guard, nsight
from gematlas.engine.workloads import bench
from gematlas.engine.workloads.catalogue import SELECTIONS, WORKLOADS
from tests.support.cli import gematlas
from tests.support.mock_card import GRAPH_LAUNCH, STREAM_LAUNCH, MockStopwatch, planted_cycles


@pytest.fixture(scope="module")
def shared_card():
    return MockStopwatch()


@pytest.fixture
def card(shared_card, monkeypatch):
    monkeypatch.setattr(bench, "open_stopwatch", lambda name: shared_card)
    return shared_card


@pytest.fixture
def atlas(shared_card, tmp_path):
    atlas_files.save(Atlas(shared_card.device.card), tmp_path / "card.h5")
    return tmp_path / "card.h5"


def profile_with(monkeypatch, output):
    monkeypatch.setattr(nsight.shutil, "which", lambda name: name)
    monkeypatch.setattr(
        subprocess, "run", lambda command, **options: SimpleNamespace(stdout=output, stderr="")
    )


def test_cycles_are_stored_with_their_samples_spread_and_digest(card, atlas):
    status, out, _ = gematlas("bench", atlas, "rms_norm", "empty")
    found, workload = timings(load(atlas)), WORKLOADS["rms_norm"]
    assert (status, set(found)) == (0, {"rms_norm", "empty"})
    timing, case = found["rms_norm"], workload.case()
    assert (timing.cycles, timing.samples, timing.digest) == (planted_cycles(case), 60, workload.digest(case))
    assert timing.spread == pytest.approx(8.2, abs=0.1)
    assert [load(atlas).value(f"bench.launch.{way}") for way in ("graph", "stream")] == [
        GRAPH_LAUNCH,
        STREAM_LAUNCH,
    ]
    assert f"{planted_cycles(case):,}" in out


def test_a_graphs_cost_of_a_launch_is_no_part_of_the_cycles(card, atlas, monkeypatch):
    monkeypatch.setattr(card, "graph_launch", 2600)
    gematlas("bench", atlas, "launches_4")
    assert timings(load(atlas))["launches_4"].cycles == planted_cycles(WORKLOADS["launches_4"].case())


def test_a_second_bench_keeps_the_other_workloads_and_their_cost_of_a_launch(card, atlas, monkeypatch):
    gematlas("bench", atlas, "rms_norm", "empty")
    before = timings(load(atlas))
    monkeypatch.setattr(card, "stream_launch", STREAM_LAUNCH + 500)
    gematlas("bench", atlas, "spmv", "empty")
    after = timings(load(atlas))
    assert after == {**before, "spmv": after["spmv"]}
    gematlas("bench", atlas, "rms_norm", "spmv", "empty")
    assert timings(load(atlas))["empty"].cycles == before["empty"].cycles + 500


def test_instructions_are_timed_apart_from_the_workloads(card, atlas):
    status, out, _ = gematlas("bench", atlas, "pipelines")
    found = load(atlas)
    assert (status, list(found.records)) == (0, ["pipelines"])
    assert [found.value(f"pipeline.wgmma_64.{kind}") for kind in ("latency", "interval")] == [24, 2]
    assert "pipeline.fence.interval" not in found.findings
    assert ["shuffle", "24.0", "2.0", "SHFL"] in [line.split() for line in out.splitlines()]
    gematlas("bench", atlas, "empty")
    assert load(atlas).records["pipelines"].findings == found.records["pipelines"].findings


def test_a_chain_that_the_compiler_shortened_is_inconclusive(card, atlas, monkeypatch):
    monkeypatch.setattr(card, "spoils", "mufu")
    gematlas("bench", atlas, "pipelines")
    assert "16 MUFU instructions of 48" in load(atlas).findings["pipeline.mufu.latency"].reason
    assert load(atlas).knows("pipeline.fp32.latency")


def test_a_fault_keeps_the_steps_before_it(card, atlas, monkeypatch):
    def time(source, *arguments):
        if "TIMED(latency, Mma" in source:
            raise FaultError("CUDA failed.")
        return MockStopwatch.time(card, source, *arguments)

    monkeypatch.setattr(card, "time", time)
    gematlas("bench", atlas, "pipelines", "empty")
    found = load(atlas)
    assert found.knows("pipeline.fp32.latency", "bench.empty.cycles")
    assert "failed at the step mma" in found.findings["pipeline.wgmma_64.latency"].reason


def test_a_card_has_no_finding_for_an_instruction_that_it_lacks(card, tmp_path, monkeypatch):
    monkeypatch.setattr(card.device, "card", replace(card.device.card, compute_capability=(7, 5)))
    atlas_files.save(Atlas(card.device.card), tmp_path / "turing.h5")
    gematlas("bench", tmp_path / "turing.h5", "pipelines")
    steps = {key.split(".")[1] for key in load(tmp_path / "turing.h5").records["pipelines"].findings}
    assert "ldsm" in steps
    assert not steps & {"mma", "bf16", "wgmma_64"}


def test_events_tell_each_workload(card, atlas):
    events = [json.loads(line) for line in gematlas("bench", atlas, "spmv", "--events").out.splitlines()]
    assert [event["kind"] for event in events] == [
        "planned",
        "started",
        *["progress"] * 2,
        "finished",
        "done",
    ]
    assert events[3]["message"] == "spmv"


def test_a_wrong_output_gets_no_cycles(card, atlas, monkeypatch):
    monkeypatch.setattr(card, "spoils", "y")
    status, out, err = gematlas("bench", atlas, "spmv", "empty")
    assert (status, set(timings(load(atlas)))) == (1, {"empty"})
    assert "`y` differ from NumPy's" in out
    assert "1 of the 2" in err


def test_a_throttled_card_replaces_no_good_timing(card, atlas, monkeypatch):
    gematlas("bench", atlas, "empty")
    before = timings(load(atlas))
    monkeypatch.setattr(card, "mhz", 1400)
    status, out, _ = gematlas("bench", atlas, "empty", "spmv")
    assert (status, timings(load(atlas))) == (1, before)
    assert "1400 MHz" in out
    assert "1400 MHz" in load(atlas).findings["bench.spmv.cycles"].reason


def test_a_card_that_is_always_slow_gets_no_record(card, atlas, monkeypatch):
    monkeypatch.setattr(card, "mhz", 1400)
    status, _, err = gematlas("bench", atlas, "empty")
    assert (status, load(atlas).records) == (1, {})
    assert "1400 MHz, not at its 1980" in err


def test_a_shared_card_leaves_the_atlas_as_it_was(card, atlas, monkeypatch):
    before = atlas.read_bytes()
    monkeypatch.setattr(guard, "QUIET_SECONDS", 0)
    monkeypatch.setattr(card.device, "disturbance", lambda: "another process used the card")
    status, _, err = gematlas("bench", atlas, "empty")
    assert (status, atlas.read_bytes()) == (1, before)
    assert "another process" in err


def test_counters_are_summed_over_launches_and_stored_beside_the_cycles(card, atlas, monkeypatch):
    counts = [2500, 9000, 2490, 2510, 2500] + [1000] * 20
    rows = "".join(f'"gpc__cycles_elapsed.max","{count:,}"\n' for count in counts)
    profile_with(monkeypatch, '"Metric Name","Metric Value"\n' + rows)
    status, out, _ = gematlas("bench", atlas, "launches_4", "empty", "--counters")
    counted = {name: timing.counted for name, timing in timings(load(atlas)).items()}
    assert (status, counted) == (0, {"empty": 2500, "launches_4": 4000})
    assert "+64.0%" in out


def test_refused_counters_cost_no_cycles(card, atlas, monkeypatch):
    profile_with(monkeypatch, "==ERROR== ERR_NVGPUCTRPERM")
    status, _, err = gematlas("bench", atlas, "empty", "--counters")
    assert (status, timings(load(atlas))["empty"].counted) == (1, None)
    assert "cannot be cross-checked: the driver keeps" in err


def test_another_cards_atlas_is_refused(card, tmp_path):
    atlas_files.save(Atlas(load("h200").card), tmp_path / "other.h5")
    status, _, err = gematlas("bench", tmp_path / "other.h5", "empty")
    assert (status, load(tmp_path / "other.h5").records) == (1, {})
    assert "another card" in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("ATLAS", "--device", "twin:h100"), 1, "A twin cannot run workloads"),
        (("ATLAS", "--device", "ssh://server/0"), 2, "another machine"),
        (("ATLAS", "rmsnorm"), 2, "rms_norm?"),
        (("h100",), 1, "bundled"),
        (("missing.h5",), 1, "does not exist"),
        ((), 2, "Name the card's atlas"),
    ],
)
def test_what_cannot_be_benched_is_refused(atlas, arguments, status, message):
    outcome = gematlas("bench", *(atlas if each == "ATLAS" else each for each in arguments))
    assert outcome.status == status
    assert message in " ".join(outcome.err.replace("│", "").split())


@pytest.mark.parametrize("first", [(), ("h100",)])
def test_a_selection_is_listed_without_a_card(first):
    status, out, _ = gematlas("bench", "--list", *first, "classic")
    assert (status, [line.split()[0] for line in out.splitlines()[2:]]) == (0, SELECTIONS["classic"])


@pytest.mark.gpu
def test_on_a_card_every_output_is_right_and_cycles_follow_the_work(tmp_path):
    atlas_files.save(Atlas(cuda_cards()[0]), tmp_path / "card.h5")
    status, out, err = gematlas("bench", tmp_path / "card.h5")
    assert status == 0, out + err
    found = timings(load(tmp_path / "card.h5"))
    assert set(found) == set(WORKLOADS)
    assert 0 < found["empty"].cycles < found["read_1m"].cycles < found["read_32m"].cycles / 2
    assert found["launches_4"].cycles == pytest.approx(4 * found["empty"].cycles, rel=0.25)
