import sys

import pytest
from PySide6.QtCore import QSettings

from gematlas.app.window.main_window import MainWindow
from gematlas.app.window.state import child
from gematlas.app.window.state.library import Library
from gematlas.app.window.state.settings import apply_theme
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired


@pytest.fixture(autouse=True)
def own_settings(qapp, tmp_path_factory, monkeypatch):
    """Each test starts with nothing remembered, and leaves the user's settings alone."""
    folder = str(tmp_path_factory.mktemp("settings"))
    monkeypatch.setenv("XDG_CONFIG_HOME", folder)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
    yield
    apply_theme("system")


@pytest.fixture
def window(qtbot, tmp_path, monkeypatch):
    """On a hand-made atlas, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    atlas_files.save(wired(), tmp_path / "wired.h5")
    library = Library()
    library.open(tmp_path / "wired.h5")
    window = MainWindow(library)
    qtbot.addWidget(window)
    assert window.run_panel is not None
    window.resize(1400, 900)
    window.show()
    return window


@pytest.fixture
def child_script(monkeypatch):
    """Puts a script in the command line's place, for what the real one cannot be made to do."""
    return lambda script: monkeypatch.setattr(child, "COMMAND", (sys.executable, "-u", "-c", script))
