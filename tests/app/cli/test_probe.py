"""`gematlas probe` on a twin, with two small probes of the tests' own."""

import getpass
import json
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest

from gematlas.app.cli import main
from gematlas.atlas_data import load
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices import opening
from gematlas.engine.devices.device import DeviceError
from gematlas.engine.devices.twin import Twin
from gematlas.engine.measure.probe import Probe, Result, parameter
from gematlas.engine.probes import catalogue
from gematlas.engine.run import runner
from gematlas.engine.run.presets import PRESETS, Preset
from tests.support.cli import gematlas
from tests.support.planted import planted


@dataclass(frozen=True)
class Settings:
    draws: int = parameter(2, 1, 9, "Numbers to draw")


def drawing_probe(name, needs, midway):
    def measure(bench, settings):
        midway()
        bench.progress(0.5, "half [way]")
        return {"drawn": Array(bench.rng.integers(1000, size=settings.draws), ("draw",), "", "Numbers")}

    def infer(evidence, atlas):
        drawn = measured(evidence["drawn"], "", "Drawn.", "drawn")
        return Result({f"{name}.drawn": drawn, f"{name}.other": inconclusive("it is [/]unclear")})

    return Probe(name, name, f"The {name} summary", needs, (f"{name}.drawn",), Settings, measure, infer)


@pytest.fixture
def during_second(monkeypatch, tmp_path):
    """Sets up the probes and the twin. What is added to the list happens halfway through the second probe."""
    actions = []
    probes = {
        "first": drawing_probe("first", (), lambda: None),
        "second": drawing_probe("second", ("first.drawn",), lambda: [action() for action in actions]),
    }
    for module in (catalogue, runner):
        monkeypatch.setattr(module, "PROBES", probes)
    monkeypatch.setattr(opening, "open_device", lambda name: Twin(planted(seed=len(name))))
    monkeypatch.chdir(tmp_path)
    return actions


def events_of(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def fail(error):
    def action():
        raise error

    return action


@pytest.mark.usefixtures("during_second")
class TestRuns:
    def test_a_probe_brings_the_probes_that_it_needs(self):
        outcome = gematlas("probe", "second", "-o", "a.h5")

        assert (outcome.status, outcome.err) == (0, "")
        heading, first, second, end = outcome.out.splitlines()
        assert (heading, end) == ("Probing Planted card (simulated)", "Wrote a.h5")
        assert first.startswith("first")
        assert second.endswith("second.other inconclusive: it is [/]unclear")
        assert list(load("a.h5").records) == ["first", "second"]

    def test_a_terminal_gets_bars(self, monkeypatch):
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm")

        outcome = gematlas("probe", "-o", "a.h5")

        assert outcome.status == 0
        assert "━" in outcome.out

    def test_events_tell_the_whole_run(self):
        events = events_of(gematlas("probe", "-o", "a.h5", "--events"))

        assert [event["kind"] for event in events] == [
            "planned",
            *["started", "progress", "finished"] * 2,
            "done",
        ]
        assert events[0]["probes"] == ["first", "second"]

    def test_parameters_and_seed_reach_the_probe_and_the_file(self):
        for name, seed in (("a.h5", 5), ("b.h5", 5), ("c.h5", 6)):
            gematlas("probe", "-o", name, "--seed", seed, "--set", "First.draws=4", "--set", "second.draws=1")

        a, b, c = (load(name).value("first.drawn") for name in ("a.h5", "b.h5", "c.h5"))
        assert (len(a), a == b, a == c) == (4, True, False)
        record = load("a.h5").records["second"]
        assert (record.parameters, record.conditions["seed"]) == ({"draws": 1}, 5)

    def test_a_later_probe_adds_to_the_atlas_of_the_same_card_only(self):
        gematlas("probe", "first", "-o", "a.h5")
        earlier = load("a.h5").records["first"].run

        refused = gematlas("probe", "second", "-o", "a.h5", "--device", "twin:another")
        assert (refused.status, list(load("a.h5").records)) == (1, ["first"])
        assert "another card" in refused.err

        gematlas("probe", "second", "-o", "a.h5")
        assert load("a.h5").records["first"].run == earlier
        assert load("a.h5").knows("second.drawn")

    def test_a_file_that_is_no_atlas_is_left_alone(self):
        Path("notes.txt").write_text("a month of work")

        assert gematlas("probe", "-o", "notes.txt").status == 1
        assert Path("notes.txt").read_text() == "a month of work"

    def test_the_file_names_no_host_user_or_folder(self, monkeypatch, tmp_path):
        monkeypatch.setattr(socket, "gethostname", lambda: "private-host")
        monkeypatch.setattr(getpass, "getuser", lambda: "private-user")
        for variable in ("USER", "LOGNAME", "HOSTNAME"):
            monkeypatch.setenv(variable, "private-name")
        gematlas("probe", "-o", tmp_path / "private-file.h5")

        texts = []
        with h5py.File("private-file.h5") as file:
            file.visititems(lambda name, node: texts.append(f"{name} {dict(node.attrs)}"))
        assert "Planted card" in str(texts)
        assert "private-" not in str(texts)
        assert str(tmp_path) not in str(texts)

    def test_a_preset_gives_probes_and_parameters_unless_the_command_does(self, monkeypatch):
        monkeypatch.setitem(PRESETS, "quick", Preset("", ("first",), {"first": {"draws": 3}}))

        gematlas("probe", "--preset", "Quick", "-o", "a.h5")
        gematlas("probe", "second", "--preset", "quick", "-o", "b.h5")
        gematlas("probe", "--preset", "quick", "--set", "first.draws=5", "-o", "c.h5")

        atlases = [load(name) for name in ("a.h5", "b.h5", "c.h5")]
        assert [list(atlas.records) for atlas in atlases] == [["first"], ["first", "second"], ["first"]]
        assert [len(atlas.value("first.drawn")) for atlas in atlases] == [3, 3, 5]

    def test_list_names_probes_and_parameters(self):
        words = " ".join(gematlas("probe", "--list").out.split())

        assert "second first The second summary" in words
        assert "first.draws 2 1 to 9 Numbers to draw" in words

    @pytest.mark.parametrize(
        ("line", "said"),
        [
            ("first", "-o FILE"),
            ("third -o a.h5", "no probe third"),
            ("-o a.h5 --preset slow", "quick, default, full"),
            ("-o a.h5 --set third.draws=1", "no probe third"),
            ("-o a.h5 --set first.size=1", "no parameter size"),
            ("-o a.h5 --set first.draws=10", "from 1 to 9"),
            ("-o a.h5 --set first.draws=1.5", "whole number"),
            ("-o a.h5 --set draws=1", "PROBE.PARAM=VALUE"),
        ],
    )
    def test_wrong_usage_is_caught_before_the_device_opens(self, monkeypatch, line, said):
        monkeypatch.setattr(opening, "open_device", pytest.fail)

        outcome = gematlas("probe", "--events", *line.split())

        (event,) = events_of(outcome)
        assert (outcome.status, event["kind"]) == (2, "failed")
        assert said in event["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_and_keeps_finished_probes(during_second, number):
    during_second.append(lambda: signal.raise_signal(number))
    handler = signal.getsignal(number)

    outcome = gematlas("probe", "-o", "a.h5")

    assert (outcome.status, outcome.err) == (1, "")
    assert outcome.out.endswith("Cancelled. The atlas keeps: first. The same command resumes.\n")
    assert list(load("a.h5").records) == ["first"]
    assert signal.getsignal(number) is handler


def test_a_second_signal_does_not_wait(during_second):
    during_second += [lambda: signal.raise_signal(signal.SIGINT)] * 2 + [pytest.fail]

    assert events_of(gematlas("probe", "-o", "a.h5", "--events"))[-1]["kind"] == "cancelled"


def test_a_device_fault_ends_in_a_failed_event_and_keeps_finished_probes(during_second):
    during_second.append(fail(DeviceError("The card fell off the bus.")))

    outcome = gematlas("probe", "-o", "a.h5", "--events")

    last = events_of(outcome)[-1]
    assert (last["kind"], last["message"]) == ("failed", "The card fell off the bus.")
    assert (outcome.status, outcome.err) == (1, "Error: The card fell off the bus.\n")
    assert list(load("a.h5").records) == ["first"]


def test_a_bug_ends_in_a_failed_event_too(during_second, capsys):
    during_second.append(fail(ZeroDivisionError("by zero")))

    with pytest.raises(ZeroDivisionError):
        main(["probe", "-o", "a.h5", "--events"])

    assert json.loads(capsys.readouterr().out.splitlines()[-1])["kind"] == "failed"


def test_a_real_process_stops_on_sigterm_with_a_whole_atlas(tmp_path):
    source = tmp_path / "source.h5"
    runner.run_probes(Twin(planted()), ["latency"], source)
    command = ["probe", "--device", f"twin:{source}", "-o", tmp_path / "a.h5", "--events"]

    events = []
    with subprocess.Popen([sys.executable, "-m", "gematlas.app", *command], stdout=subprocess.PIPE) as child:
        for line in child.stdout:
            events.append(json.loads(line))
            if (events[-1]["kind"], events[-1]["probe"]) == ("finished", "topology"):
                child.terminate()

    assert (child.returncode, events[-1]["kind"]) == (1, "cancelled")
    atlas = load(tmp_path / "a.h5")
    assert list(atlas.records) == [event["probe"] for event in events if event["kind"] == "finished"]
    np.testing.assert_array_equal(atlas.value("topology.gpc_sizes"), load(source).value("topology.gpc_sizes"))
