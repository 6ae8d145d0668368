"""`gematlas probe` in real child processes that are killed, run out of disk, or write side by side."""

import json
import multiprocessing
import os
import random
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.locks import LockFile
from gematlas.engine.devices import opening
from gematlas.engine.devices.device import FaultError
from gematlas.engine.devices.twin import Twin
from gematlas.engine.measure.probe import Probe, Result, parameter
from gematlas.engine.probes import catalogue
from gematlas.engine.run import runner
from tests.support.cli import gematlas
from tests.support.planted import planted

resource = pytest.importorskip("resource", reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

NEEDS = {"base": (), "middle": ("base.sum",), "apart": (), "top": ("middle.sum",)}
ALL = list(NEEDS)
FILE_CODE = ("files.py", "locks.py", "store.py", "journal.py")


@dataclass(frozen=True)
class Settings:
    draws: int = parameter(2000, 1, 9000, "Numbers to draw")


@pytest.fixture(autouse=True)
def meanwhile(monkeypatch, tmp_path):
    """Four small probes. What is put here under a probe's name happens while that one measures."""
    actions, twin = {}, Twin(planted(gpc_sizes=(2, 2), fbps=1, slices=2))

    def probe(name):
        def measure(bench, settings):
            actions.get(name, lambda: None)()
            bench.progress(0.5, "drawing")
            return {"drawn": Array(bench.rng.integers(1 << 32, size=settings.draws), ("draw",), "", "Drawn")}

        def infer(evidence, atlas):
            total = evidence["drawn"].sum() + sum(map(atlas.value, NEEDS[name]))
            return Result({f"{name}.sum": measured(total, "", "Added.", "drawn")})

        return Probe(name, name, name, NEEDS[name], (f"{name}.sum",), Settings, measure, infer)

    for module in (catalogue, runner):
        monkeypatch.setattr(module, "PROBES", {name: probe(name) for name in NEEDS})
    monkeypatch.setattr(opening, "open_device", lambda name: twin)
    monkeypatch.chdir(tmp_path)
    return actions


def probe(*arguments, output="a.h5"):
    outcome = gematlas("probe", *ALL, "-o", output, "--events", *arguments)
    return outcome.status, [json.loads(line) for line in outcome.out.splitlines()]


def sums(path="a.h5"):
    atlas = load(path)
    return {name: atlas.value(f"{name}.sum") for name in atlas.records}


def start(work, *arguments):
    child = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    child.start()
    return child


def in_child(work, *arguments):
    (child := start(work, *arguments)).join()
    return child.exitcode


def probe_with_log(prepare=lambda: None):
    """Its events are in a file as soon as they are told."""
    from gematlas.app.cli import main

    sys.stdout = Path("events").open("w")  # noqa: SIM115
    prepare()
    main(["probe", *ALL, "-o", "a.h5", "--seed", "2", "--events"])


def logged():
    log = Path("events")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    log.unlink(missing_ok=True)
    return [json.loads(line) for line in lines]


def on_each_line(act):
    """Of the code that handles the file."""

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(FILE_CODE):
            return None
        act()
        return trace

    sys.settrace(trace)


def die_at_line(number):
    lines = iter(range(number))
    on_each_line(lambda: next(lines, None) is None and os.kill(os.getpid(), signal.SIGKILL))


def fault():
    raise FaultError("CUDA has failed.")


@pytest.mark.parametrize("earlier", [False, True])
def test_kills_at_random_moments_lose_nothing(earlier):
    probe("--seed", 1, output="old.h5")
    lines, tracer, clock = Counter(), sys.gettrace(), time.perf_counter()
    on_each_line(lambda: lines.update(["run"]))
    probe("--seed", 2, output="new.h5")
    sys.settrace(tracer)
    old, new, seconds = sums("old.h5"), sums("new.h5"), time.perf_counter() - clock
    rng, resumed = random.Random(earlier), 0
    for trial in range(9):
        Path("a.h5").unlink(missing_ok=True)
        if earlier:
            Path("a.h5").write_bytes(Path("old.h5").read_bytes())
        # One moment in each tenth of the run but the last.
        line, delay = int(lines["run"] * (trial + rng.random()) / 10), rng.uniform(0, seconds)
        if trial % 3:
            assert in_child(probe_with_log, lambda line=line: die_at_line(line)) == -signal.SIGKILL
        else:
            child = start(probe_with_log)
            child.join(delay)
            child.kill()
            child.join()
        finished = {event["probe"] for event in logged() if event["kind"] == "finished"}

        left = sums() if Path("a.h5").exists() else {}
        assert left in (old, new) if earlier else left.items() <= new.items() and finished <= set(left)
        status, events = probe("--seed", 2)

        assert (status, sums()) == (0, new)
        if left != new:
            assert finished <= set(events[0]["kept"])
            assert events[0]["kept"] + events[0]["probes"] == ALL
            resumed += bool(finished)
        assert sorted(os.listdir()) == ["a.h5", "new.h5", "old.h5"]  # noqa: PTH208
    assert resumed >= 2


def test_only_the_same_request_resumes_and_only_until_it_is_done(meanwhile):
    def after_a_fault(*arguments):
        meanwhile["top"] = fault
        assert probe("--fresh")[1][-1]["message"] == "CUDA has failed."
        meanwhile.clear()
        return probe(*arguments)[1][0]["probes"]

    assert after_a_fault() == ["top"]
    assert probe()[1][0]["probes"] == ALL
    assert after_a_fault("--set", "base.draws=2000") == ["top"]
    for other in (["--fresh"], ["--seed", 1], ["--set", "base.draws=5"]):
        assert after_a_fault(*other) == ALL


def test_a_cancelled_run_says_how_it_goes_on(meanwhile):
    meanwhile["apart"] = lambda: signal.raise_signal(signal.SIGINT)
    assert "keeps: base, middle. The same command resumes." in gematlas("probe", *ALL, "-o", "a.h5").out
    meanwhile.clear()
    assert "Resuming after base, middle. --fresh starts over." in gematlas("probe", *ALL, "-o", "a.h5").out


def test_a_disk_that_fills_keeps_the_finished_probes():
    probe("--seed", 2, output="new.h5")
    room = Path("new.h5").stat().st_size * 2 // 3

    assert in_child(probe_with_log, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))) == 1

    assert logged()[-1]["message"] == "Cannot write a.h5: File too large."
    assert sorted(os.listdir()) == ["a.h5", "new.h5"]  # noqa: PTH208
    assert list(sums()) == ["base", "middle"]
    assert probe("--seed", 2)[1][0]["probes"] == ["apart", "top"]
    assert sums() == sums("new.h5")


def note(name):
    record = Record(name, {f"{name}.sum": measured(1, "", "Noted.", "")})
    atlas_files.add_record(Path("a.h5"), record, opening.open_device("").card)


def test_a_second_run_is_refused_and_a_record_added_meanwhile_is_kept(meanwhile):
    Path("link.h5").symlink_to("a.h5")

    def second_run():
        status, events = probe(output="link.h5")
        assert (status, events[-1]["message"][:35]) == (1, "Another run is probing into link.h5")

    ends = []
    meanwhile["apart"] = lambda: ends.extend([in_child(second_run), in_child(note, "bench")])

    assert (probe()[0], ends) == (0, [0, 0])
    assert list(sums()) == ["base", "middle", "bench", "apart", "top"]


def test_writers_side_by_side_lose_no_record():
    names = [[f"w{writer}n{number}" for number in range(4)] for writer in range(3)]
    children = [start(lambda own=own: [note(name) for name in own]) for own in names]
    for child in children:
        child.join()
    assert sorted(sums()) == [name for own in names for name in own]


def test_a_writer_that_never_lets_go_is_named(monkeypatch):
    monkeypatch.setattr(atlas_files, "_LOCK_TIMEOUT_SECONDS", 0.05)
    lock = LockFile.beside(Path("a.h5"), "write")
    assert lock.acquire()
    with pytest.raises(AtlasError, match="another process keeps it locked"):
        note("bench")
    lock.release()
    note("bench")


def test_an_atlas_removed_in_mid_run_is_written_again(meanwhile):
    meanwhile["top"] = Path("a.h5").unlink
    probe()
    assert list(sums()) == ALL


def test_a_result_that_no_card_can_have_is_inconclusive():
    def infer(evidence, atlas):
        return Result({"l2.ways": measured(10**9, "", "Counted.", "")})

    absurd = Probe("ways", "", "", (), ("l2.ways",), Settings, lambda bench, settings: {}, infer)
    catalogue.PROBES["ways"] = runner.PROBES["ways"] = absurd
    assert gematlas("probe", "ways", "-o", "a.h5").status == 0
    assert "no card can have" in load("a.h5").findings["l2.ways"].reason
