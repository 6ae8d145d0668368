import sys

import pytest
from PySide6.QtCore import QSettings
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QFileDialog

from gematlas.app.window.main_window import MainWindow
from gematlas.app.window.state import child
from gematlas.app.window.state.library import Library
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.gestures import wait_for_work


@pytest.fixture(autouse=True)
def own_settings(qapp, tmp_path_factory, monkeypatch):
    """Each test starts with nothing remembered, and leaves the user's settings alone."""
    folder = str(tmp_path_factory.mktemp("settings"))
    monkeypatch.setenv("XDG_CONFIG_HOME", folder)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
    yield
    desktop = QPalette()
    desktop.setResolveMask(0)
    qapp.setPalette(desktop)


@pytest.fixture(autouse=True)
def small_kernels(monkeypatch):
    """The Kernels pages open with no trace and a tiny pattern, because their examples take seconds."""
    monkeypatch.setattr("gematlas.app.window.kernels.trace_page.bundled_traces", dict)
    monkeypatch.setattr("gematlas.app.window.kernels.pattern_page.FIRST_PATTERN", "passes:size=4KiB")


@pytest.fixture
def window(qtbot, tmp_path, monkeypatch):
    """The window, showing a small made-up atlas, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    atlas_files.save(wired(), tmp_path / "wired.h5")
    library = Library()
    library.open(tmp_path / "wired.h5")
    window = MainWindow(library)
    qtbot.addWidget(window)
    window.resize(1480, 900)
    window.show()
    return window


@pytest.fixture
def child_script(monkeypatch):
    """Replaces the command line by a script, for behaviour that the real one cannot be made to show."""
    return lambda script: monkeypatch.setattr(child, "COMMAND", (sys.executable, "-u", "-c", script))


@pytest.fixture
def save_as(window, monkeypatch):
    """Triggers an action, answers its file dialog with a name, and waits until the file is written."""

    def save(trigger, name):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (name, ""))
        trigger()
        wait_for_work(window)

    return save
