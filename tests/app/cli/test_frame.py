import os
import subprocess
import sys

import pytest

from gematlas.app.cli.commands import COMMANDS
from gematlas.atlas_data.store import atlas_files
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas


@pytest.fixture
def opened(monkeypatch):
    """The sources of each window that was opened."""
    calls = []
    monkeypatch.setattr("gematlas.app.cli.open.require_window", lambda: None)
    monkeypatch.setattr("gematlas.app.window.launch.open_window", lambda sources: calls.append(sources) or 0)
    return calls


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.h5", "shows"):
        atlas_files.save(atlas_of({"l2.slices": 80}), name)
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert command in gematlas("--help").out
    outcome = gematlas(command, "-h")
    assert outcome.status == 0
    assert f"gematlas {command}" in outcome.out


def test_version():
    assert gematlas("--version").out.startswith("gematlas 0.")


@pytest.mark.parametrize("sources", [[], ["a.h5"], ["shows", "a.h5"]])
def test_without_a_command_the_window_opens(opened, sources):
    assert gematlas(*sources).status == 0
    assert opened == [sources]


def test_a_mistyped_command_opens_no_window(opened):
    outcome = gematlas("exprot", "a.h5")

    assert (outcome.status, opened) == (2, [])
    assert "No such command" in outcome.err


@pytest.mark.parametrize("command", [[], ["show"], ["export", "-f", "json", "-o", "out"]])
def test_a_failure_is_one_line_and_status_1(opened, command):
    outcome = gematlas(*command, "[/gone].h5")

    assert (outcome.status, outcome.out, opened) == (1, "", [])
    assert outcome.err.startswith("Error: [/gone].h5 does not exist.")
    assert outcome.err.count("\n") == 1


@pytest.mark.parametrize(
    "line",
    [
        "--colour",
        "show",
        "export a.h5 -o out",
        "export a.h5 --format xml -o out",
        "render a.h5 --view nothing -o a.png",
        "render a.h5 --view topology -o a.gif",
        "render a.h5 --view topology -o a.png --size large",
    ],
)
def test_wrong_usage_is_status_2_and_writes_nothing(line, folder):
    assert gematlas(*line.split()).status == 2
    assert len(list(folder.iterdir())) == 2


def test_render_hands_on_the_view_and_the_size(monkeypatch):
    calls = []
    monkeypatch.setattr("gematlas.app.views.render.render", lambda *arguments, **_: calls.append(arguments))

    assert gematlas("render", "a.h5", "--view", "slices:fbp", "-o", "a.SVG", "--size", "640x480").status == 0

    ((atlas, view, output, size),) = calls
    assert (atlas.value("l2.slices"), view, output.name, size) == (80, "slices:fbp", "a.SVG", (640, 480))


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("devices", 0, "CuPy"),
        ("probe --list", 0, "topology"),
        ("show a.h5", 0, "l2.slices"),
        ("export a.h5 --format accel-sim-1 -o out", 0, "gpgpusim.config"),
        ("render a.h5 --view topology -o a.png", 1, "Error: Qt cannot start"),
        ("a.h5", 1, "Error: Qt cannot start"),
    ],
)
def test_where_neither_qt_nor_cupy_loads(folder, line, status, said):
    for package in ("PySide6", "cupy"):
        (folder / "broken" / package).mkdir(parents=True)
        (folder / "broken" / package / "__init__.py").write_text("raise ImportError('it cannot load')")
    search = os.pathsep.join(filter(None, [str(folder / "broken"), os.environ.get("PYTHONPATH")]))

    run = subprocess.run(
        [sys.executable, "-m", "gematlas.app", *line.split()],
        env={**os.environ, "PYTHONPATH": search},
        capture_output=True,
        text=True,
    )

    assert run.returncode == status, run.stderr
    assert said in run.stdout + run.stderr
    assert "Traceback" not in run.stderr
