"""Macs and Windows, by stand-ins for what differs there."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gematlas.app.cli import commands
from gematlas.atlas_data.util import files
from tests.support.cli import gematlas


@pytest.mark.parametrize("platform", ["darwin", "win32"])
@pytest.mark.parametrize(
    "line", ["trace -o t.h5 -- python", "build-plugin sim --accel-sim .", "simulate h100 --accel-sim ."]
)
def test_a_command_that_needs_linux_says_so(monkeypatch, platform, line):
    monkeypatch.setattr(commands, "sys", SimpleNamespace(**vars(sys) | {"platform": platform}))
    result = gematlas(*line.split())
    assert (result.status, result.err) == (1, f"Error: `gematlas {line.split()[0]}` runs only on Linux.\n")


def test_on_windows_a_save_waits_for_a_reader_to_close_the_file(monkeypatch, tmp_path):
    refusals, rename = [PermissionError(), PermissionError()], Path.replace

    def replace(source, target):
        if refusals:
            raise refusals.pop()
        rename(source, target)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", replace)
    files.replace_file(tmp_path / "card.h5", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("card.h5", b"new")]


@pytest.mark.slow
def test_the_window_and_exports_need_nothing_that_only_unix_has(tmp_path):
    program = """
import os, signal, sys
import filelock, h5py, numba, pyqtgraph, rich.console, scipy.stats, typer  # They choose by the real system.
for name in ("SIGHUP", "SIGKILL", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGCHLD"):
    delattr(signal, name)
for name in ("fork", "killpg", "getpgid", "setsid", "nice", "sched_getaffinity", "sysconf", "mkfifo"):
    delattr(os, name)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
import gematlas.app.window.launch
from gematlas.app.cli import main
main(["export", "h100", "--format", "accel-sim-1", "-o", "sim"])
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "sim" / "gpgpusim.config").is_file()


@pytest.mark.slow
def test_a_system_without_fonts_still_draws_letters(tmp_path):
    (tmp_path / "fonts.conf").write_text("<fontconfig></fontconfig>")
    bare = {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf"), "QT_QPA_FONTDIR": str(tmp_path)}
    program = """
from PySide6.QtGui import QFontDatabase, QRawFont
from PySide6.QtWidgets import QApplication
application = QApplication([])
assert "DejaVu Sans" not in QFontDatabase.families()
from gematlas.app.views import theme
face = QRawFont.fromFont(theme.font())
assert all(face.glyphIndexesForString("Slice 39 ± 2 × µs")), "a letter would be drawn as a box"
from gematlas.app.cli import main
main(["render", "h100", "--view", "topology", "-o", "figure.png"])
"""
    command = [sys.executable, "-c", program]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | bare, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "figure.png").stat().st_size
