"""A window that is killed leaves no process, and an error that nothing caught is reported."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QMessageBox

from gematlas.app.window import launch
from tests.support.sshd import HOST, STALLING, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

OWNER = """
import sys
from PySide6.QtCore import QCoreApplication
from gematlas.app.window.state import child

application = QCoreApplication()
child.COMMAND = (sys.executable, "-c", sys.argv[1] + "\\nfrom gematlas.app.cli import main\\nmain()")
running = child.Child(application)
running.printed.connect(lambda line: print(line, end="", flush=True))
running.ended.connect(sys.exit)
running.start(["probe", "slices", "--device", sys.argv[2], "-o", "card.h5", "--events"])
print(running.process_id, flush=True)
application.exec()
"""


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def killed_afterwards(folder, device, prelude=""):
    """Gives the events of a run whose owner is killed when the block ends."""
    command = [sys.executable, "-c", OWNER, prelude, device]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as owner:
        try:
            child = int(owner.stdout.readline())
            yield owner.stdout
            assert is_running(child)
        finally:
            owner.kill()
    wait_for(lambda: not is_running(child))


def test_a_probe_that_heeds_no_signal_ends_with_a_killed_window(tmp_path, small_twin):
    prelude = f"{STALLING}\nfrom gematlas.atlas_data.util import lifeline\nlifeline._GRACE_SECONDS = 0.1"
    with killed_afterwards(tmp_path, f"twin:{small_twin}", prelude) as events:
        assert any("stalled" in line for line in events)


def test_a_remote_probe_ends_with_a_killed_window(tmp_path, small_twin, server):
    server.install(prelude=STALLING)
    with killed_afterwards(tmp_path, f"ssh://{HOST}/twin:{small_twin}") as events:
        assert any("stalled" in line for line in events)
        assert len(server.processes()) >= 3
    wait_for(lambda: not server.processes())
    assert [path.name for path in tmp_path.iterdir()] == ["card.h5"]


def test_a_login_that_hangs_ends_with_a_killed_window(tmp_path, server):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(120)
        server.configure(port=mute.getsockname()[1])
        with killed_afterwards(tmp_path, f"ssh://{HOST}/0"):
            connection = mute.accept()[0]
        with connection:
            assert not server.processes()


def test_an_error_that_nothing_caught_is_reported_once(window, qtbot, monkeypatch):
    monkeypatch.delenv("GEMATLAS_TRACEBACK")
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    launch.report_uncaught_errors(window)
    for _ in range(3):
        QTimer.singleShot(0, lambda: {}["<b>"])
    qtbot.waitUntil(lambda: bool(window.findChildren(QMessageBox)))
    QApplication.processEvents()

    (box,) = window.findChildren(QMessageBox)
    assert box.text().startswith("Unexpected KeyError: '<b>'")
