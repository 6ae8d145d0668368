import os
import signal

import pytest
from PySide6.QtWidgets import QProgressBar

from gematlas.app.window.state import child
from gematlas.app.window.state.job import State
from gematlas.atlas_data import load
from gematlas.engine.devices.twin import Twin
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probes
from tests.support.gestures import (
    PATIENCE_MS,
    alive,
    choose,
    click,
    entries,
    open_export,
    open_tab,
    table_rows,
    tick_only,
    type_into,
)
from tests.support.planted import planted

FIRST_PROBES = ("topology", "slices", "latency", "bandwidth", "footprint")
DEAF_CHILD = """
import json, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("a library's chatter")
print(json.dumps({"kind": "progress", "probe": "topology", "fraction": 0.4, "message": "timing"}))
time.sleep(600)
"""


@pytest.fixture(scope="module")
def small_atlas(tmp_path_factory):
    path = tmp_path_factory.mktemp("twin") / "small.h5"
    run_probes(Twin(planted(gpc_sizes=(4, 4, 6, 4), fbps=3, slices=4)), FIRST_PROBES, path)
    return path


@pytest.fixture
def panel(window, small_atlas):
    """Set to probe the twin of a small card."""
    window.open_atlas(small_atlas, show=False)
    choose(window.run_panel.device, "Twin of small.h5")
    return window.run_panel


def finish(qtbot, window):
    qtbot.waitUntil(lambda: not window.job.busy, timeout=PATIENCE_MS)


def progress_of(panel, name):
    return panel.probes.rows[name].text(1)


def test_from_run_on_a_twin_to_an_exported_config(qtbot, window, panel, tmp_path):
    tick_only(panel, "slices", "latency")
    parameter = PROBES["latency"].parameters[0]
    type_into(panel.forms["latency"].boxes[parameter.name], parameter.default + 1)
    type_into(panel.seed, 7)
    assert panel.output.text() == "small-twin.h5"
    arrivals = []
    window.library.changed.connect(
        lambda: arrivals.append((window.job.busy, list(window.library.atlas.records)))
    )

    click(panel.run)
    assert not panel.run.isEnabled()
    finish(qtbot, window)

    assert window.job.state is State.DONE, panel.message.text()
    assert [busy for busy, _ in arrivals] == [True] * 3
    assert arrivals[-1][1] == ["topology", "slices", "latency"]
    assert progress_of(panel, "topology").endswith(" s"), "a probe that others need runs unticked"
    record = load(tmp_path / "small-twin.h5").records["latency"]
    assert (record.parameters[parameter.name], record.conditions["seed"]) == (parameter.default + 1, 7)
    assert "(simulated)" in window.windowTitle()
    assert "18 SMs" in window.pages["topology"].figure.text
    assert "SIMULATED" in open_tab(window, window.findings).summary.text()
    assert table_rows(window)["l2.slices"][0].split()[0] == "24"

    dialog = open_export(window)
    choose(dialog.format, "accel-sim-1")
    type_into(dialog.folder, tmp_path / "config")
    preview = dialog.previews.currentWidget().toPlainText()
    click(dialog.write)
    config = (tmp_path / "config" / "gpgpusim.config").read_text()
    assert config == preview
    assert "-gpgpu_n_clusters 18 " in config
    assert "simulated" in config


def test_cancelling_keeps_the_probes_that_finished_and_run_resumes(qtbot, window, panel, tmp_path):
    window.job.saved.connect(lambda: panel.cancel.click())
    click(panel.run)
    finish(qtbot, window)
    assert window.job.state is State.CANCELLED
    kept = list(load(tmp_path / "small-twin.h5").records)
    assert kept[0] == "topology"
    assert list(window.library.atlas.records) == kept
    assert progress_of(panel, list(PROBES)[-1]) == "not run"
    assert panel.message.text().startswith("Cancelled.")

    click(panel.run)
    qtbot.waitUntil(lambda: progress_of(panel, "topology") == "kept", timeout=PATIENCE_MS)
    window.job.cancel()
    finish(qtbot, window)
    panel.fresh.click()
    click(panel.run)
    assert "--fresh" in window.log.toPlainText().splitlines()[-1]
    assert not panel.fresh.isChecked()


def test_a_refusal_by_the_command_line_is_shown_and_costs_nothing(qtbot, window, panel, tmp_path):
    before = (tmp_path / "wired.h5").read_bytes()
    type_into(panel.output, "wired.h5")
    assert "This file exists" in panel.output_note.text()
    click(panel.run)
    finish(qtbot, window)
    assert window.job.state is State.FAILED
    assert "is the atlas of another card" in panel.message.text()
    assert (tmp_path / "wired.h5").read_bytes() == before


def start_deaf_child(qtbot, window, child_script):
    child_script(DEAF_CHILD)
    click(window.run_panel.run)
    qtbot.waitUntil(lambda: window.run_panel.message.text() == "topology: timing", timeout=PATIENCE_MS)
    return window.job.child.process_id


def test_a_crash_is_shown_with_its_cause(qtbot, window, child_script):
    process_id = start_deaf_child(qtbot, window, child_script)
    assert window.run_panel.probes.findChild(QProgressBar).value() == 40
    os.kill(process_id, signal.SIGKILL)
    finish(qtbot, window)
    assert "ended by SIGKILL" in window.run_panel.message.text()
    assert progress_of(window.run_panel, "topology") == "failed"


def test_the_last_words_of_a_failed_child_are_shown(qtbot, window, child_script):
    child_script("raise MemoryError('no room <b>at all</b>')")
    click(window.run_panel.run)
    finish(qtbot, window)
    assert "status 1" in window.run_panel.message.text()
    assert window.run_panel.message.text().endswith("MemoryError: no room <b>at all</b>")


def test_a_child_that_cannot_start_is_a_failure(qtbot, window, monkeypatch, tmp_path):
    monkeypatch.setattr(child, "COMMAND", (str(tmp_path / "absent"),))
    click(window.run_panel.run)
    finish(qtbot, window)
    assert "could not be started" in window.run_panel.message.text()


@pytest.mark.parametrize("closing", [False, True])
def test_a_child_that_does_not_stop_is_killed(qtbot, window, child_script, monkeypatch, closing):
    monkeypatch.setattr(child, "GRACE_MS", 300)
    process_id = start_deaf_child(qtbot, window, child_script)
    assert alive(process_id)
    if closing:
        window.close()
    else:
        click(window.run_panel.cancel)
        finish(qtbot, window)
    assert not alive(process_id)
    assert window.job.state is State.CANCELLED


@pytest.mark.parametrize(
    ("output", "obstacle"), [("", "Name the atlas"), (".", "is a folder"), ("~absent/a.h5", "does not exist")]
)
def test_run_waits_for_a_file_that_can_be_written(window, output, obstacle):
    type_into(window.run_panel.output, output)
    assert not window.run_panel.run.isEnabled()
    assert obstacle in window.run_panel.output_note.text()


def test_run_waits_for_a_probe(window):
    click(window.run_panel.tick_none)
    assert not window.run_panel.run.isEnabled()
    click(window.run_panel.presets["default"])
    assert window.run_panel.run.isEnabled()


def search(qtbot, window):
    click(window.run_panel.search)
    qtbot.waitUntil(lambda: not window.devices.searching, timeout=PATIENCE_MS)


def test_a_card_once_found_is_the_first_choice(qtbot, window, child_script):
    answer = '{"devices": [{"device": "cuda:0", "name": "Big Card", "simulated": false}],\n"problem": ""}'
    child_script(f"print({answer!r})")
    search(qtbot, window)
    assert window.run_panel.device.currentText() == "Big Card (cuda:0)"
    assert window.run_panel.output.text() == "big-card.h5"
    assert entries(window.run_panel.device)[1] == "Twin of wired.h5 (simulated)"


def test_the_real_search_gives_cards_or_the_reason_for_none(qtbot, window):
    search(qtbot, window)
    assert not window.devices.problem.startswith("The search for cards failed")
    has_card = "(cuda:0)" in window.run_panel.device.itemText(0)
    assert has_card != bool(window.run_panel.device_note.text())
