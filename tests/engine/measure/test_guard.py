"""With an intruder on a twin, a finding is right or inconclusive, and nothing good is lost."""

import json
from pathlib import Path

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.cache.sequences import parse
from gematlas.atlas_data.model.conditions import disturbance
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices import opening
from gematlas.engine.devices.device import FaultError, MemoryShortError
from gematlas.engine.measure import guard
from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.guard import DisturbedError, Guard
from gematlas.engine.probes.l2.slices.mapping import map_extent
from gematlas.engine.run.events import Kind
from gematlas.engine.run.replay import Replay
from gematlas.engine.run.runner import plan, run_probes
from gematlas.engine.run.verify import run_checks
from tests.support.cli import gematlas
from tests.support.intruders import INTRUSION, Burst, SharedTwin
from tests.support.planted import planted

DRAM = "dram.bandwidth.read"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The guard's waits are counted and take no time."""
    slept = []
    monkeypatch.setattr(guard.time, "sleep", slept.append)
    monkeypatch.delenv(guard.OVERRIDE, raising=False)
    return slept


@pytest.fixture
def twin():
    return SharedTwin(planted())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "card.h5"


@pytest.fixture(scope="module")
def idle():
    return run_probes(SharedTwin(planted()), ["bandwidth", "slice_hash"])


def at_start_of(probe, action):
    def report(event):
        if event.kind is Kind.STARTED and event.probe == probe:
            action()

    return report


def runs(atlas):
    return {name: record.run for name, record in atlas.records.items()}


def test_an_idle_card_is_measured_once_and_without_waiting(twin, waits):
    atlas = run_probes(twin, ["bandwidth"])
    assert {(r.conditions["attempts"], disturbance(r)) for r in atlas.records.values()} == {(1, "")}
    assert not waits


def test_a_burst_inside_a_probe_costs_one_more_attempt(idle):
    twin = Burst(planted())
    twin.armed = 1
    atlas = run_probes(twin, ["bandwidth"])
    assert atlas.records["bandwidth"].conditions["attempts"] == 2
    assert atlas.value(DRAM) == pytest.approx(idle.value(DRAM), rel=0.02)


def test_bursts_in_every_attempt_leave_no_number(path):
    twin = Burst(planted())
    twin.armed = 99
    with pytest.raises(DisturbedError, match=rf"bandwidth.*{INTRUSION}"):
        run_probes(twin, ["bandwidth"], path)
    assert load(path).findings[DRAM].reason == INTRUSION
    assert load(path).records["bandwidth"].conditions["attempts"] == guard.MAX_ATTEMPTS


def test_the_override_lets_a_wrong_number_stand_but_marks_it(idle, monkeypatch):
    monkeypatch.setenv(guard.OVERRIDE, "1")
    twin = Burst(planted())
    twin.armed = 99
    atlas = run_probes(twin, ["bandwidth"])
    assert atlas.value(DRAM) == pytest.approx(idle.value(DRAM) / 2, rel=0.02)
    assert atlas.findings[DRAM].method.startswith(f"May be wrong, since {INTRUSION}")


def test_what_builds_on_a_marked_record_measures_it_again(twin, monkeypatch):
    monkeypatch.setenv(guard.OVERRIDE, "1")
    twin.busy = True
    atlas = run_probes(twin, ["topology"])
    assert atlas.knows("l2.partitions")
    assert [probe.name for probe in plan(["slices"], atlas)] == ["topology", "slices"]


def test_a_steady_load_leaves_only_the_drivers_facts_after_a_bounded_wait(twin, path, waits):
    twin.busy = True
    with pytest.raises(DisturbedError):
        run_probes(twin, [], path)
    atlas = load(path)
    known = {key for key, finding in atlas.findings.items() if finding.conclusive}
    assert known == set(atlas.card.findings())
    assert all(disturbance(record) == INTRUSION for record in atlas.records.values())
    assert len(waits) == guard.MAX_FAILED_WAITS


def test_a_rerun_redoes_just_what_was_disturbed(twin, path):
    with pytest.raises(DisturbedError):
        run_probes(twin, ["latency"], path, report=at_start_of("slices", lambda: setattr(twin, "busy", True)))
    first = runs(load(path))
    twin.busy = False
    run_probes(twin, ["latency"], path)
    atlas = load(path)
    assert [name for name, run in runs(atlas).items() if run == first[name]] == ["topology"]
    assert atlas.knows("l2.slices", "l1.latency")


@pytest.mark.parametrize("start", ["topology", "slices", "latency"])
def test_a_load_that_starts_at_any_probe_costs_a_good_atlas_nothing(twin, path, start):
    names = ["topology", "slices", "latency"]
    good = run_probes(twin, names, path)
    with pytest.raises(DisturbedError, match="latency"):
        run_probes(twin, names, path, report=at_start_of(start, lambda: setattr(twin, "busy", True)))
    kept = load(path)
    assert kept.knows(*(key for key in good.findings if good.knows(key)))
    assert not any(map(disturbance, kept.records.values()))
    twin.busy = False
    run_probes(twin, names, path)
    assert not set(runs(load(path)).values()) & set(runs(good).values())


def test_a_spoilt_attempt_ends_at_its_next_report_and_is_forgotten(twin, idle, monkeypatch):
    monkeypatch.setattr(guard, "POLL_SECONDS", 0)
    context, reached = ProbeContext(twin, idle), []

    def work():
        learnt = context.kept("attempt", lambda: len(reached))
        reached.append("start")
        twin.busy = len(reached) == 1
        context.flush_l2()
        twin.busy = False
        context.progress(0.5, "")
        reached.append("end")
        return learnt

    assert context.undisturbed(work) == 1
    assert reached == ["start", "start", "end"]


def test_a_failure_is_blamed_on_the_intruder_only_if_there_was_one(twin):
    def work(busy):
        twin.busy = busy
        raise IndexError

    with pytest.raises(IndexError):
        Guard(twin).run(lambda: work(False))
    with pytest.raises(DisturbedError):
        Guard(twin).run(lambda: work(True))


def test_verify_replay_and_mapping_give_no_verdict_beside_a_load(twin, idle):
    check = Check("any", (), lambda subject: Verdict(Outcome.PASSED, ""))
    twin.busy = True
    for work in (
        lambda: list(run_checks(Subject(ProbeContext(twin, idle), Path(), ""), [check], 0)),
        lambda: Replay(idle, "l2", parse("A B A")).observe(ProbeContext(twin, idle)),
        lambda: map_extent(twin, idle, twin.allocate(4 * PAGE), 0, 0),
    ):
        with pytest.raises(DisturbedError, match=INTRUSION):
            work()


def leave_free(twin, size):
    return twin.allocate(twin.card.memory_bytes - size)


def test_with_little_memory_the_buffer_shrinks_and_findings_stay_right():
    twin = SharedTwin(planted(sets=128))
    idle = run_probes(twin, ["bandwidth"])
    usual = ProbeContext(twin, idle).buffer.size
    held = leave_free(twin, usual - PAGE)
    assert ProbeContext(twin, idle).buffer.size < usual
    atlas = run_probes(twin, ["bandwidth"])
    assert atlas.value(DRAM) == pytest.approx(idle.value(DRAM), rel=0.02)
    del held


def test_a_probe_that_lacks_memory_says_how_much_and_runs_when_it_is_free(twin, idle, path):
    held = leave_free(twin, ProbeContext(twin, idle).buffer.size + PAGE)
    with pytest.raises(
        DisturbedError, match=r"slice_hash.*MiB more of the card's memory are needed, and 2 MiB are"
    ):
        run_probes(twin, ["slice_hash"], path)
    assert load(path).knows("l2.slices")
    del held
    assert run_probes(twin, ["slice_hash"], path).knows("l2.slice_hash")


def test_with_too_little_memory_for_anything_nothing_is_written(twin, path):
    held = leave_free(twin, PAGE)
    with pytest.raises(MemoryShortError, match="are needed, and 2 MiB are free"):
        run_probes(twin, ["topology"], path)
    assert not path.exists()
    del held


def test_a_fault_keeps_the_finished_probes(twin, path):
    with pytest.raises(FaultError):
        run_probes(
            twin, ["slices"], path, report=at_start_of("slices", lambda: setattr(twin, "faults", True))
        )
    assert list(load(path).records) == ["topology"]


def test_the_command_line_reports_the_conditions_once_and_the_atlas_keeps_them(twin, path, monkeypatch):
    monkeypatch.setattr(opening, "open_device", lambda name: twin)
    twin.reported = {"other_processes": 1, "throttled": "heat"}
    outcome = gematlas("probe", "slices", "-o", path)
    assert outcome.status == 0
    for text in (outcome.out, gematlas("show", path).out):
        assert text.count("Shared: 1 other process has") == text.count("Throttled by heat") == 1

    twin.busy = True
    outcome = gematlas("probe", "slices", "-o", path)
    assert outcome.status == 1
    assert f"slices is left as it was: {INTRUSION}" in outcome.out
    assert "Try again when the card is free" in outcome.err
    kinds = [
        json.loads(line)["kind"]
        for line in gematlas("probe", "slices", "-o", path, "--events").out.splitlines()
    ]
    assert kinds[-2:] == ["postponed", "failed"]
