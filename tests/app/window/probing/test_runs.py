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
from tests.app.views.wired import wired
from tests.support.gestures import (
    PATIENCE_MS,
    alive,
    choose,
    click,
    entries,
    open_atlas,
    open_page,
    tick_only,
    type_into,
    wait_for_work,
)
from tests.support.planted import planted

FIRST_PROBES = ("topology", "slices", "latency", "bandwidth", "footprint")
UNSTOPPABLE_CHILD = """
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
    window.library.open(small_atlas, show=False)
    choose(open_page(window, "probe").device, "Twin of small.h5")
    return open_page(window, "probe")


def progress_of(panel, name):
    return panel.details.probes.rows[name].text(1)


@pytest.mark.slow
def test_from_run_on_a_twin_to_an_exported_config(qtbot, window, panel, tmp_path):
    tick_only(panel, "slices", "latency")
    parameter = PROBES["latency"].parameters[0]
    type_into(panel.details.forms["latency"].boxes[parameter.name], parameter.default + 1)
    type_into(panel.details.seed, 7)
    assert panel.output.field.text() == "small-twin.h5"
    arrivals = []
    window.library.changed.connect(
        lambda: arrivals.append((window.job.running, list(window.library.atlas.records)))
    )

    click(panel.run)
    assert not panel.run.isEnabled()
    wait_for_work(window)

    assert window.job.state is State.DONE, panel.progress.message.text()
    assert arrivals[0][0], "the first results are shown while the run goes on"
    assert arrivals[-1][1] == ["topology", "slices", "latency"]
    assert progress_of(panel, "topology").endswith(" s, done"), "a probe that others need runs unticked"
    record = load(tmp_path / "small-twin.h5").records["latency"]
    assert (record.parameters[parameter.name], record.conditions["seed"]) == (parameter.default + 1, 7)
    assert "(simulated)" in window.windowTitle()
    assert "18 SMs" in open_page(window, "topology").figure.text
    assert window.banner.text().startswith("Simulated")
    click(open_page(window, "probe").show_results)
    assert window.panes.left.page.tiles["slices"].detail.text() == "2 partitions, 6 FBPs, 24 slices"

    export = open_page(window, "export")
    type_into(export.folder.field, tmp_path / "config")
    preview = export.preview.toPlainText()
    click(export.write)
    wait_for_work(window)
    config = (tmp_path / "config" / "gpgpusim.config").read_text()
    assert config == preview
    assert "-gpgpu_n_clusters 18 " in config
    assert "simulated" in config


@pytest.mark.slow
def test_cancelling_keeps_the_probes_that_finished_and_run_resumes(qtbot, window, panel, tmp_path):
    window.job.saved.connect(lambda: panel.progress.cancel.click())
    click(panel.run)
    wait_for_work(window)
    assert window.job.state is State.CANCELLED
    kept = list(load(tmp_path / "small-twin.h5").records)
    assert kept[0] == "topology"
    assert list(window.library.atlas.records) == kept
    assert progress_of(panel, list(PROBES)[-1]) == "not run"
    assert panel.progress.message.text().startswith("Cancelled.")

    click(panel.run)
    qtbot.waitUntil(lambda: progress_of(panel, "topology") == "kept", timeout=PATIENCE_MS)
    window.job.cancel()
    wait_for_work(window)
    panel.details.fresh.click()
    click(panel.run)
    assert "--fresh" in window.log.toPlainText().splitlines()[-1]
    assert not panel.details.fresh.isChecked()


@pytest.mark.slow
def test_a_refusal_by_the_command_line_is_shown_and_costs_nothing(qtbot, window, panel, tmp_path):
    before = (tmp_path / "wired.h5").read_bytes()
    type_into(panel.output.field, "wired.h5")
    assert "This file exists" in panel.output_note.text()
    click(panel.run)
    wait_for_work(window)
    assert window.job.state is State.FAILED
    assert "is the atlas of another card" in panel.progress.message.text()
    assert (tmp_path / "wired.h5").read_bytes() == before


def start_unstoppable_child(qtbot, window, child_script):
    child_script(UNSTOPPABLE_CHILD)
    click(open_page(window, "probe").run)
    qtbot.waitUntil(
        lambda: open_page(window, "probe").progress.message.text() == "Topology: timing", timeout=PATIENCE_MS
    )
    return window.job.child.process_id


def test_a_crash_is_shown_with_its_cause(qtbot, window, child_script):
    process_id = start_unstoppable_child(qtbot, window, child_script)
    assert open_page(window, "probe").details.probes.findChild(QProgressBar).value() == 40
    os.kill(process_id, signal.SIGKILL)
    wait_for_work(window)
    assert "ended by SIGKILL" in open_page(window, "probe").progress.message.text()
    assert progress_of(open_page(window, "probe"), "topology") == "failed"


def test_the_last_lines_of_a_failed_child_are_shown(qtbot, window, child_script):
    child_script("raise MemoryError('no room <b>at all</b>')")
    click(open_page(window, "probe").run)
    wait_for_work(window)
    assert "status 1" in open_page(window, "probe").progress.message.text()
    assert open_page(window, "probe").progress.message.text().endswith("MemoryError: no room <b>at all</b>")


def test_a_child_that_cannot_start_is_a_failure(qtbot, window, monkeypatch, tmp_path):
    monkeypatch.setattr(child, "COMMAND", (str(tmp_path / "absent"),))
    click(open_page(window, "probe").run)
    wait_for_work(window)
    assert "could not be started" in open_page(window, "probe").progress.message.text()


@pytest.mark.parametrize("closing", [False, True])
def test_a_child_that_does_not_stop_is_killed(qtbot, window, child_script, monkeypatch, closing):
    monkeypatch.setattr(child, "GRACE_MS", 300)
    process_id = start_unstoppable_child(qtbot, window, child_script)
    assert alive(process_id)
    if closing:
        window.close()
    else:
        click(open_page(window, "probe").progress.cancel)
        wait_for_work(window)
    assert not alive(process_id)
    assert window.job.state is State.CANCELLED


@pytest.mark.parametrize(
    ("output", "obstacle"), [("", "Name the atlas"), (".", "is a folder"), ("~absent/a.h5", "does not exist")]
)
def test_run_waits_for_a_file_that_can_be_written(window, output, obstacle):
    type_into(open_page(window, "probe").output.field, output)
    assert not open_page(window, "probe").run.isEnabled()
    assert obstacle in open_page(window, "probe").output_note.text()


def test_run_waits_for_a_probe(window):
    tick_only(open_page(window, "probe"))
    assert not open_page(window, "probe").run.isEnabled()
    click(open_page(window, "probe").presets.cards["default"].button)
    assert open_page(window, "probe").run.isEnabled()


def search(qtbot, window):
    click(open_page(window, "probe").search)
    qtbot.waitUntil(lambda: not window.devices.searching, timeout=PATIENCE_MS)


def test_a_card_once_found_is_the_first_choice(qtbot, window, child_script):
    answer = '{"devices": [{"device": "cuda:0", "name": "Big Card", "simulated": false}],\n"problem": ""}'
    child_script(f"print({answer!r})")
    search(qtbot, window)
    assert open_page(window, "probe").device.currentText() == "Big Card (cuda:0)"
    assert open_page(window, "probe").output.field.text() == "big-card.h5"
    assert entries(open_page(window, "probe").device)[1] == "Twin of wired.h5 (simulated)"


def test_the_real_search_gives_cards_or_the_reason_for_none(qtbot, window):
    search(qtbot, window)
    assert not window.devices.problem.startswith("The search for cards failed")
    page = open_page(window, "probe")
    has_card = "(cuda:0)" in page.device.itemText(0)
    assert has_card != bool(window.devices.problem)
    assert has_card or window.devices.problem[:20] in page.device_note.text()


@pytest.mark.slow
def test_an_empty_view_runs_the_probe_that_it_needs_on_the_atlas_s_own_card(window, panel, tmp_path):
    tick_only(panel, "topology")
    click(panel.run)
    wait_for_work(window)
    view = open_page(window, "matrix")
    assert view.figure is None

    click(view.area.run_probe)
    assert window.panes.left.page is view
    wait_for_work(window)
    assert list(load(tmp_path / "small-twin.h5").records) == ["topology", "slices"]
    assert "(simulated)" in view.figure.text


def test_a_probe_is_never_started_on_a_card_that_may_be_another(window):
    open_atlas(window, wired("topology"))
    click(open_page(window, "matrix").area.run_probe)
    page = window.panes.left.page
    assert not window.job.running
    assert "cannot tell which card" in page.notice.text()
    assert page.details.probes.ticked == ["slices"]
    assert page.details.isVisible()
