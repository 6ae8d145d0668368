import shutil
import sys

import pytest

from gematlas.app.support import qt_check
from gematlas.app.support.qt_check import QtError, require_drawing, require_window

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="displays and system libraries are Linux's")

# What Qt prints whichever library of its X11 plug-in is missing.
WRONG_BLAME = "qt.qpa.plugin: From 6.5.0, xcb-cursor0 or libxcb-cursor0 is needed to load the Qt xcb plugin."


@pytest.fixture
def desktop(monkeypatch):
    monkeypatch.delenv("QT_QPA_PLATFORM")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("DISPLAY", "the-display")


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Has Qt fail with a complaint, where the linker misses these libraries for the X11 plug-in."""

    def arrange(complaint, *missing):
        lines = "".join(f"\\t{name} => not found\\n" for name in missing)
        ldd = tmp_path / "ldd"
        ldd.write_text(
            "#!/bin/sh\nprintf '\\tlibxcb-cursor.so.0 => /lib/libxcb-cursor.so.0 (0x1)\\n'\n"
            f"case \"$*\" in *libqxcb.so*) printf '{lines}';; esac\n"
        )
        ldd.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        assert shutil.which("ldd") == str(ldd)
        monkeypatch.setattr(qt_check, "_trial", lambda platform: complaint)

    return arrange


def test_without_a_display_only_the_window_is_refused(desktop, monkeypatch):
    monkeypatch.delenv("DISPLAY")

    require_drawing()
    with pytest.raises(QtError, match=r"no display.*ssh -X"):
        require_window()


def test_the_library_that_is_really_missing_is_named(desktop, system):
    system(WRONG_BLAME, "libxcb-keysyms.so.1", "libxcb-icccm.so.4", "libxcb-icccm.so.4")

    with pytest.raises(QtError) as raised:
        require_window()

    assert "lacks libxcb-icccm.so.4, libxcb-keysyms.so.1." in str(raised.value)
    assert "apt-get install libxcb-icccm4 libxcb-keysyms1\n" in str(raised.value)
    assert "cursor" not in str(raised.value)


@pytest.mark.parametrize(
    ("library", "package"),
    [
        ("libEGL.so.1", "libegl1"),
        ("libX11.so.6", "libx11-6"),
        ("libX11-xcb.so.1", "libx11-xcb1"),
        ("libdbus-1.so.3", "libdbus-1-3"),
        ("libgthread-2.0.so.0", "libglib2.0-0"),
        ("libxkbcommon-x11.so.0", "libxkbcommon-x11-0"),
    ],
)
def test_each_library_is_cured_by_its_package(desktop, system, library, package):
    system(WRONG_BLAME, library)
    with pytest.raises(QtError, match=f"install {package}\n"):
        require_window()


def test_a_display_that_does_not_answer_is_not_blamed_on_a_library(desktop, system):
    system(f"qt.qpa.xcb: could not connect to display the-display\n{WRONG_BLAME}")

    with pytest.raises(QtError, match=r"does not answer \(DISPLAY=the-display\)") as raised:
        require_window()

    assert "cursor" not in str(raised.value)


def test_a_real_abort_of_qt_becomes_a_message(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-platform")
    with pytest.raises(QtError, match=r"(?s)no-such-platform.*Check QT_QPA_PLATFORM"):
        require_window()
