import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

from gematlas.app.views.theme import DARK
from gematlas.app.window.launch import make_window
from gematlas.atlas_data import AtlasError
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.gestures import (
    alive,
    answer_next_question,
    choose,
    click,
    entries,
    open_export,
    open_tab,
    table_rows,
    type_into,
)


def test_it_opens_on_the_bundled_h100_and_draws_every_view(qtbot, child_script):
    child_script("pass")
    window = make_window([])
    qtbot.addWidget(window)
    window.show()
    assert "H100" in window.windowTitle()
    assert "simulated" not in window.windowTitle()
    assert "Twin of h100 (simulated)" in entries(window.run_panel.device)
    for page in window.pages.values():
        assert "H100" in open_tab(window, page).figure.text
        window.grab()
    page = open_tab(window, window.pages["layout"])
    choose(window.atlases, "Open the bundled h200")
    assert "H200" in page.figure.text


def test_a_bad_source_is_an_error_before_any_window(qapp, tmp_path):
    with pytest.raises(AtlasError, match="does not exist"):
        make_window([str(tmp_path / "absent.h5")])


def test_views_are_built_on_first_use(window):
    assert [name for name, page in window.pages.items() if page.figure] == ["topology"]
    assert open_tab(window, window.pages["matrix"]).figure is not None


def test_views_follow_the_atlas_on_show(window, tmp_path, monkeypatch):
    atlas_files.save(wired("topology", name="Other card"), tmp_path / "other.h5")
    page = open_tab(window, window.pages["slices"])
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (["other.h5"], ""))
    window.open_action.trigger()
    assert page.figure is None
    assert page.empty.text() == "This atlas has no slice map yet."
    assert not window.picture_action.isEnabled()
    choose(window.atlases, "wired.h5")
    assert page.figure.text.startswith("Test card")
    assert not page.empty.isVisible()
    window.close_action.trigger()
    window.close_action.trigger()
    assert "No atlas is open" in page.empty.text()
    assert not table_rows(window)
    assert not window.export_action.isEnabled()


def test_a_file_that_is_no_atlas_is_refused_in_plain_text(window, tmp_path):
    (tmp_path / "<b>notes.h5").write_text("notes")
    window.open_atlas(tmp_path / "<b>notes.h5")
    box = window.findChild(QMessageBox)
    assert "<b>notes.h5 is not an atlas" in box.text()
    assert box.textFormat() is Qt.TextFormat.PlainText
    assert [item.label for item in window.library.opened] == ["Test card – wired.h5"]
    box.accept()


def test_a_choice_redraws_the_view_and_keeps_its_zoom(window):
    page = open_tab(window, window.pages["slices"])
    close_up = QRectF(8, 300, 32, 16)
    page.figure.plots[0].setRange(close_up, padding=0)
    choose(page.lists["Colour by"], "Latency")
    choose(page.lists["From"], "SM 2")
    assert "from SM 2" in page.figure.text
    assert page.figure.plots[0].viewRect() == close_up
    choose(page.lists["Colour by"], "Partition")
    assert "From" not in page.lists
    window.reset_action.trigger()
    assert page.figure.plots[0].viewRect() == QRectF(0, 0, 128, 128)


def test_views_follow_a_dark_desktop(window):
    window.setPalette(QPalette(QColor("#202020")))
    assert window.pages["topology"].figure.theme is DARK
    assert window.findings.summary.palette().windowText().color() == QColor(DARK.faint_ink)


def test_the_table_shows_how_far_each_finding_can_be_trusted(window):
    rows = table_rows(window)
    assert rows["l1.latency"] == ["31 cycles", "measured", "± 0.25 cycles", "", "39 cycles", "Timed."]
    assert rows["l2.policy"][:4] == ["lru", "inferred", "", "100% of 800"]
    assert rows["dram.latency.far"] == ["–", "inconclusive", "", "", "", "too few samples were valid"]


def test_the_table_filters_by_words_and_status(window):
    page = open_tab(window, window.findings)
    type_into(page.search, "FAR latency")
    assert list(table_rows(window)) == ["l2.latency.far", "dram.latency.far"]
    choose(page.status, "Inconclusive")
    assert list(table_rows(window)) == ["dram.latency.far"]
    assert ": 1 of " in page.summary.text()
    page.table.selectRow(0)
    assert "Reason: too few samples were valid" in page.details.toPlainText()


def test_a_selection_outlasts_new_results(window, tmp_path):
    page = open_tab(window, window.findings)
    page.table.selectRow(list(table_rows(window)).index("l1.latency"))
    atlas_files.save(wired("latency"), tmp_path / "wired.h5")
    window.open_atlas(tmp_path / "wired.h5")
    assert page.details.toPlainText().startswith("l1.latency: 31 cycles")


def test_new_results_are_read_without_the_old_ones(window, tmp_path):
    before = window.library.atlas.records
    atlas_files.save(wired().with_record(replace(before["latency"], run="again")), tmp_path / "wired.h5")
    window.open_atlas(tmp_path / "wired.h5")
    after = window.library.atlas.records
    assert after["slices"] is before["slices"]
    assert after["latency"].run == "again"


def test_an_export_asks_before_it_replaces_a_file(window, tmp_path):
    (tmp_path / "atlas.json").write_text("mine")
    dialog = open_export(window)
    choose(dialog.format, "json")
    type_into(dialog.folder, tmp_path)
    asked = answer_next_question(QMessageBox.StandardButton.Cancel)
    click(dialog.write)
    assert "already holds atlas.json" in asked[0]
    assert (tmp_path / "atlas.json").read_text() == "mine"
    assert not (tmp_path / "maps.json").exists()
    answer_next_question(QMessageBox.StandardButton.Yes)
    click(dialog.write)
    assert json.loads((tmp_path / "atlas.json").read_text())["title"] == "Test card"
    assert "atlas.json" in window.statusBar().currentMessage()


def test_an_export_that_cannot_be_written_says_why_and_stays_open(window):
    dialog = open_export(window)
    choose(dialog.format, "json")
    assert "preview is cut short" in dialog.previews.widget(1).toPlainText()
    type_into(dialog.folder, "wired.h5")
    click(dialog.write)
    assert "is a file" in dialog.problem.text()
    assert QApplication.activeModalWidget() is dialog
    dialog.reject()


def test_a_signal_closes_the_window_and_ends_its_child(tmp_path):
    atlas_files.save(wired(), tmp_path / "wired.h5")
    script = """
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from gematlas.app.window import launch
from gematlas.app.window.state import child
child.COMMAND = ("sh", "-c", "exec sleep 600")
application = QApplication([])
def report():
    (window,) = (w for w in application.topLevelWidgets() if isinstance(w, launch.MainWindow))
    window.run_panel.run.click()
    print(window.job.child.process_id, flush=True)
QTimer.singleShot(0, report)
raise SystemExit(launch.open_window(["wired.h5"]))
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        child_id = int(process.stdout.readline())
        assert alive(child_id)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert not alive(child_id)
