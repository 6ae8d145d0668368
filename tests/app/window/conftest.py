import sys

import pytest

from gematlas.app.window import child
from gematlas.app.window.library import Library
from gematlas.app.window.main_window import MainWindow
from gematlas.atlas_data import store
from tests.app.views.wired import wired


@pytest.fixture
def window(qtbot, tmp_path, monkeypatch):
    """On a hand-made atlas, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    store.save(wired(), tmp_path / "wired.h5")
    library = Library()
    library.open(tmp_path / "wired.h5")
    window = MainWindow(library)
    qtbot.addWidget(window)
    window.resize(1400, 900)
    window.show()
    return window


@pytest.fixture
def child_script(monkeypatch):
    """Puts a script in the command line's place, for what the real one cannot be made to do."""
    return lambda script: monkeypatch.setattr(child, "COMMAND", (sys.executable, "-u", "-c", script))
