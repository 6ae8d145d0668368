import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, QSettings, Qt, QUrl
from PySide6.QtGui import QAction, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMessageBox

from gematlas.app.views.colours import fbp_colours, partition_colours, rgb
from gematlas.app.views.evictions import timeline
from gematlas.app.views.theme import DARK, LIGHT
from gematlas.app.window.launch import make_window
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.gestures import PATIENCE_MS, click, open_page, wait_for_work

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
BLINDNESS = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def launch_again(qtbot):
    window = make_window(["wired.h5"])
    qtbot.addWidget(window)
    window.show()
    return window


def recent(window):
    window.menus.recent.aboutToShow.emit()
    return [action for action in window.menus.recent.actions() if action.text().endswith(".h5")]


@pytest.mark.filterwarnings("ignore:.*QDragEnterEvent:DeprecationWarning")
def test_a_dropped_file_opens_and_is_offered_in_the_launch_again(qtbot, window, tmp_path):
    path = tmp_path / "R&D, ünïcode.h5"
    atlas_files.save(wired("topology", name="Dropped card"), path)
    dragged = QMimeData()
    dragged.setUrls([QUrl.fromLocalFile(str(path))])
    how = Qt.DropAction.CopyAction, dragged, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    picture = open_page(window, "topology").figure.viewport()
    for event in (QDragEnterEvent(QPoint(50, 50), *how), QDropEvent(QPointF(50, 50), *how)):
        QApplication.sendEvent(picture, event)
    wait_for_work(window)
    assert "Dropped card" in window.windowTitle()
    window.close()

    later = launch_again(qtbot)
    assert [action.text().rpartition("/")[2] for action in recent(later)] == ["wired.h5", "R&&D, ünïcode.h5"]
    recent(later)[1].trigger()
    wait_for_work(later)
    assert "Dropped card" in later.windowTitle()
    path.unlink()
    recent(later)[0].trigger()
    wait_for_work(later)
    assert "does not exist" in later.findChild(QMessageBox).text()


def test_the_layout_and_the_theme_are_remembered(qtbot, window):
    open_page(window, "matrix")
    window.log_dock.toggleViewAction().trigger()
    window.menus.themes.actions()[-1].trigger()
    qtbot.waitUntil(lambda: window.pages["matrix"].figure.theme is DARK)
    window.resize(780, 640)
    window.close()

    later = launch_again(qtbot)
    open_page(later, "matrix")
    assert later.log_dock.isVisible()
    assert later.height() == 640
    assert later.pages["matrix"].figure.theme is DARK
    later.menus.themes.actions()[0].trigger()
    qtbot.waitUntil(lambda: later.pages["matrix"].figure.theme is LIGHT)


def test_damaged_settings_cost_nothing(qtbot, window):
    settings = QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "gematlas", "window")
    for key in ("geometry", "panels", "theme", "recent"):
        settings.setValue(key, 7)
    later = launch_again(qtbot)
    assert open_page(later, "topology").figure.theme is LIGHT
    assert len(recent(later)) == 1


def test_no_two_actions_share_a_shortcut(window):
    keys = [action.shortcut().toString() for action in window.menuBar().findChildren(QAction)]
    keys = [key for key in keys if key]
    assert {"Ctrl+O", "Ctrl+L", "Ctrl+F", "Esc"} <= set(keys)
    assert len(keys) == len(set(keys))


def test_the_log_keeps_each_runs_command_and_end(qtbot, window, child_script):
    child_script("raise SystemExit('the card fell off the bus')")
    click(open_page(window, "probe").run)
    qtbot.waitUntil(lambda: not window.job.running, timeout=PATIENCE_MS)
    command, *_, end = window.log.toPlainText().splitlines()
    assert "gematlas probe topology" in command
    assert command.endswith("wired-twin.h5 --seed 0")
    assert end.endswith("the card fell off the bus")


def test_the_window_has_its_icon(window):
    assert window.windowIcon().pixmap(32).toImage().pixelColor(16, 16).alpha() == 255


@pytest.mark.parametrize("blindness", BLINDNESS)
def test_colours_that_carry_meaning_survive_colour_blindness(blindness):
    fills = (timeline.HIT_COLOUR, timeline.MISS_COLOUR, timeline.WRONG_COLOUR)
    groups = {
        40: [partition_colours([0, 1]), np.array([rgb(fill.name()) for fill in fills])],
        15: np.split(fbp_colours(np.arange(12) // 6), 2),
    }
    for least, palettes in groups.items():
        for colours in palettes:
            seen = 255 * np.clip((colours / 255) ** 2.2 @ np.transpose(BLINDNESS[blindness]), 0, 1) ** (
                1 / 2.2
            )
            apart = np.linalg.norm(seen[:, None] - seen, axis=2)[np.triu_indices(len(seen), 1)]
            assert apart.min() > least


def test_the_first_view_shows_before_the_probes_are_imported_and_is_sharp_at_high_dpi(tmp_path, monkeypatch):
    atlas_files.save(wired(), tmp_path / "wired.h5")
    monkeypatch.setenv("QT_SCALE_FACTOR", "2")
    script = """
import sys
from PySide6.QtWidgets import QApplication
from gematlas.app.window.launch import make_window
application = QApplication([])
window = make_window(["wired.h5"])
window.show()
assert "pyqtgraph" not in sys.modules
figure = window.show_page("topology").figure
slow_imports = {"gematlas.engine.probes.catalogue", "numba"} & set(sys.modules)
print(figure.grab().width() / figure.width(), slow_imports)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "2.0 set()\n", done.stderr
