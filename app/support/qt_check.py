"""Finds out whether Qt can start, and if not, why.

Qt aborts the process when it cannot start, and its message often blames the wrong library. So it is tried in
a child process first, and a failure is explained from what the dynamic linker says.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from gematlas.atlas_data.util.errors import GemAtlasError

_TRIAL = """
from PySide6 import QtSvg, QtWidgets
QtWidgets.QApplication([])
"""
_NO_CORE_FILE = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
_TRIAL_SECONDS = 120
_CORE_LIBRARIES = ("lib/libQt6Widgets.so.6", "lib/libQt6Svg.so.6")
_WITHOUT_A_WINDOW = "`gematlas probe`, `show` and `export` work without it."

# Debian names most library packages after the soname: libxcb-icccm.so.4 is in libxcb-icccm4.
_IRREGULAR_PACKAGES = {
    "libglib-2.0.so.0": "libglib2.0-0",
    "libgthread-2.0.so.0": "libglib2.0-0",
    "libz.so.1": "zlib1g",
}


class QtError(GemAtlasError):
    """Qt cannot start on this machine."""


def require_window() -> None:
    """Raises QtError, with the fix, unless a window can open."""
    platform = os.environ.get("QT_QPA_PLATFORM", "")
    display, wayland = os.environ.get("DISPLAY"), os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not (platform or display or wayland):
        raise QtError(
            "There is no display to open the window on: DISPLAY and WAYLAND_DISPLAY are not set. Log in with "
            "`ssh -X`, or copy the atlas to a desktop. `gematlas probe`, `show`, `render` and `export` need "
            "no display."
        )
    _require(platform, platform.partition(":")[0] or ("xcb" if display else "wayland"))


def require_drawing() -> None:
    """Raises QtError, with the fix, unless Qt can draw into a file."""
    _require("offscreen", "offscreen")


def _require(platform: str, plugin: str) -> None:
    stderr = _trial(platform)
    if stderr is None:
        return
    if missing := _missing_libraries(plugin):
        packages = " ".join(dict.fromkeys(map(_debian_package, missing)))
        raise QtError(
            f"Qt cannot start, because this system lacks {', '.join(missing)}. On Debian or Ubuntu, run:\n"
            f"  sudo apt-get install {packages}\n{_WITHOUT_A_WINDOW}"
        )
    if re.search("could not connect to display|Failed to create wl_display", stderr):
        variable = "WAYLAND_DISPLAY" if plugin == "wayland" else "DISPLAY"
        raise QtError(
            f"The display does not answer ({variable}={os.environ.get(variable, '')}). Log in again with "
            f"`ssh -X`, or set {variable} to a running one. `gematlas render` draws without a display."
        )
    reason = re.search(r"^(\w*Error: .*|qt\.qpa\..*)$", stderr, re.MULTILINE)
    raise QtError(
        f"Qt cannot start: {reason[0] if reason else stderr.strip()}\n"
        f"Check QT_QPA_PLATFORM and QT_PLUGIN_PATH, or reinstall PySide6-Essentials. {_WITHOUT_A_WINDOW}"
    )


def _trial(platform: str) -> str | None:
    """Starts Qt in a child process. Returns its error output, or None if it started."""
    environment = {**os.environ, "QT_QPA_PLATFORM": platform} if platform else None
    code = _NO_CORE_FILE + _TRIAL if os.name == "posix" else _TRIAL
    try:
        child = _run([sys.executable, "-P", "-c", code], environment)
    except subprocess.TimeoutExpired:
        return f"it did not answer within {_TRIAL_SECONDS} s."
    return None if child.returncode == 0 else child.stderr or f"it ended with status {child.returncode}."


def _missing_libraries(plugin: str) -> list[str]:
    package = importlib.util.find_spec("PySide6")
    if package is None or package.origin is None or not shutil.which("ldd"):
        return []
    root = Path(package.origin).parent / "Qt"
    files = [root / name for name in _CORE_LIBRARIES]
    files += [file for file in root.glob("plugins/platforms/*.so") if file.name.startswith(f"libq{plugin}")]
    listing = _run(["ldd", *map(str, files)], {**os.environ, "LC_ALL": "C"}).stdout
    return sorted(set(re.findall(r"^\s*(?!libQt6)(\S+) => not found", listing, re.MULTILINE)))


def _debian_package(soname: str) -> str:
    name, _, version = soname.lower().partition(".so.")
    return _IRREGULAR_PACKAGES.get(soname, f"{name}-{version}" if name[-1].isdigit() else name + version)


def _run(command: list[str], environment: dict[str, str] | None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", timeout=_TRIAL_SECONDS
    )
