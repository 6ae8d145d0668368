"""No command replaces a file without an answer on a terminal, or `--force`."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gematlas.atlas_data.store import atlas_files
from gematlas.engine.simulator import plugin
from gematlas.engine.simulator.installation import Installation
from tests.app.views.wired import wired
from tests.support.cli import gematlas


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    atlas_files.save(wired(), "a.h5")
    Path("out").mkdir()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("render a.h5 --view topology -o out/a.png", "a.png"),
        ("export a.h5 -f csv -o out", "findings.csv"),
        ("export a.h5 -f accel-sim-1 -o out", "trace.config"),
    ],
)
def test_a_script_needs_force(line, name, qapp):
    (mine := Path("out", name)).write_text("mine")

    refused = gematlas(*line.split())

    assert (refused.status, list(Path("out").iterdir()), mine.read_text()) == (1, [mine], "mine")
    assert f"{mine} exists. Give --force" in refused.err
    assert gematlas(*line.split(), "--force").status == 0
    assert mine.read_bytes() != b"mine"


def test_a_plugin_is_not_built_over_another(monkeypatch):
    monkeypatch.setattr(Installation, "at", lambda path: None)
    Path("out", plugin.PLUGIN_FILE).touch()
    assert "exists. Give --force" in gematlas("build-plugin", "out", "--accel-sim", ".").err


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 1), (b"y\n", 0)])
def test_a_terminal_is_asked(answer, status):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    (mine := Path("out/atlas.json")).write_text("mine")
    os.write(keyboard, answer)

    command = [sys.executable, "-m", "gematlas.app", "export", "a.h5", "-f", "json", "-o", "out"]
    done = subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal)

    assert b"out/atlas.json exists. Replace it? [y/N]" in os.read(keyboard, 4096)
    assert (done.returncode, mine.read_text() == "mine") == (status, bool(status))
    for end in (keyboard, terminal):
        os.close(end)


def test_a_full_disk_leaves_no_mixture_of_two_exports(monkeypatch):
    def room_for_one(descriptor, calls=iter([False, True])):  # noqa: B008
        if next(calls):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for name in ("atlas.json", "maps.json"):
        Path("out", name).write_text("mine")
    monkeypatch.setattr(os, "fsync", room_for_one)

    assert "No space left" in gematlas("export", "a.h5", "-f", "json", "-o", "out", "--force").err
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine", "mine"]
