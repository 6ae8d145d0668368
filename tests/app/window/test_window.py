import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox

from gematlas.app.views.names import VIEWS
from gematlas.app.window.launch import make_window
from gematlas.app.window.shell.sections import ENTRIES
from gematlas.atlas_data import AtlasError
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.gestures import (
    alive,
    choose,
    entries,
    open_file,
    open_page,
    wait_for_work,
)


def test_it_opens_on_the_bundled_h100_and_draws_every_view(qtbot, child_script):
    child_script("pass")
    window = make_window([])
    qtbot.addWidget(window)
    window.show()
    assert "H100" in window.windowTitle()
    assert "simulated" not in window.windowTitle()
    assert window.panes.left.name == "overview"
    assert "Twin of h100 (simulated)" in entries(open_page(window, "probe").device)
    for name in ENTRIES:
        open_page(window, name)
        assert bool(window.panes.left.views) == (name in (*VIEWS, "pattern"))
        for view in window.panes.left.views:
            assert "H100" in view.figure.text
        window.grab()
    page = open_page(window, "matrix")
    choose(window.atlases, "Open the bundled h200")
    wait_for_work(window)
    assert "H200" in page.figure.text


def test_a_bad_source_is_an_error_before_any_window(qapp, tmp_path):
    with pytest.raises(AtlasError, match="does not exist"):
        make_window([str(tmp_path / "absent.h5")])


def test_pages_are_built_on_first_use(window):
    assert list(window.pages.built) == ["overview"]
    assert open_page(window, "matrix").figure is not None


def test_views_follow_the_current_atlas(window, tmp_path, monkeypatch):
    atlas_files.save(wired("topology", name="Other card"), tmp_path / "other.h5")
    page = open_page(window, "slices")
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (["other.h5"], ""))
    window.menus.open.trigger()
    wait_for_work(window)
    assert page.figure is None
    assert page.empty.text() == "This atlas has no slice map yet."
    assert not window.menus.figure.isEnabled()
    choose(window.atlases, "wired.h5")
    assert page.figure.text.startswith("Test card")
    assert not page.empty.isVisible()
    window.menus.close.trigger()
    window.menus.close.trigger()
    assert "No atlas is open" in page.empty.text()
    assert not open_page(window, "findings").tree.rows
    assert not window.menus.export.isEnabled()


def test_a_file_that_is_no_atlas_is_refused_in_plain_text(window, tmp_path):
    (tmp_path / "<b>notes.h5").write_text("notes")
    open_file(window, tmp_path / "<b>notes.h5")
    box = window.findChild(QMessageBox)
    assert "<b>notes.h5 is not an atlas" in box.text()
    assert box.textFormat() is Qt.TextFormat.PlainText
    assert [item.label for item in window.library.opened] == ["Test card – wired.h5"]
    box.accept()


def test_a_choice_redraws_the_view_and_keeps_its_zoom(window):
    page = open_page(window, "slices")
    close_up = QRectF(8, 300, 32, 16)
    page.figure.plots[0].setRange(close_up, padding=0)
    choose(page.lists["Colour by"], "Latency")
    choose(page.lists["From"], "SM 2")
    assert "from SM 2" in page.figure.text
    assert page.figure.plots[0].viewRect() == close_up
    choose(page.lists["Colour by"], "Partition")
    assert "From" not in page.lists
    window.menus.reset.trigger()
    assert page.figure.plots[0].viewRect() == QRectF(0, 0, 128, 128)


def test_new_results_are_read_without_the_old_ones(window, tmp_path):
    before = window.library.atlas.records
    atlas_files.save(wired().with_record(replace(before["latency"], run="again")), tmp_path / "wired.h5")
    open_file(window, tmp_path / "wired.h5")
    after = window.library.atlas.records
    assert after["slices"] is before["slices"]
    assert after["latency"].run == "again"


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
    window.show_page("probe").run.click()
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
