"""Retakes the pictures in docs/images from the running window.

    xvfb-run -s "-screen 0 1920x1080x24" python docs/take_screenshots.py [NAME...]

Without names it takes all of them. The picture of the report needs Chromium.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QApplication, QWidget

from gematlas.app.window.launch import make_window
from gematlas.app.window.main_window import MainWindow
from gematlas.app.window.state.work import Work

IMAGES = Path(__file__).parent.resolve() / "images"
SIZE = (1366, 800)
QUIET_ROUNDS = 20
"""A page is finished once no work has run for this many rounds of events."""
VIEW_CHOICES = {
    "hashes": ("address=0x21000000", "space=physical"),
    "slices": ("folded",),
    "sets": (),
    "topology": ("unit=slice12",),
    "evictions": ("l1", "beside-fifo"),
    "layout": (),
}

Scene = Callable[[MainWindow], QWidget]
"""Prepares a new window on the bundled H100, and returns the widget to photograph."""


def settle(window: MainWindow) -> None:
    quiet = 0
    while quiet < QUIET_ROUNDS:
        QApplication.processEvents()
        time.sleep(0.02)
        quiet = 0 if any(work.running for work in window.findChildren(Work)) else quiet + 1


def show(window: MainWindow, name: str) -> Any:
    page = window.show_page(name)
    settle(window)
    return page


def export(format_: str, folder: str) -> None:
    command = [sys.executable, "-m", "gematlas.app", "export", "h100", "--format", format_, "-o", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def page(name: str) -> Scene:
    def scene(window: MainWindow) -> QWidget:
        show(window, name)
        if choices := VIEW_CHOICES.get(name):
            window.panes.left.views[0].pick(*choices)
        return window

    return scene


def accuracy(window: MainWindow) -> QWidget:
    window.open_file("h200")
    settle(window)
    show(window, "accuracy")
    return window


def kernels(tab: str) -> Scene:
    def scene(window: MainWindow) -> QWidget:
        window.open_file("h200")
        settle(window)
        trace = show(window, "trace")
        trace.tabs.setCurrentWidget(getattr(trace, tab))
        return window

    return scene


def save_figure(window: MainWindow) -> QWidget:
    page("hashes")(window)
    settle(window)
    dialog: Any = window.panes.left.views[0].save_figure()
    dialog.file.setText("h100-hashes.pdf")
    return dialog


def remote(window: MainWindow) -> QWidget:
    dialog: Any = show(window, "probe").server_dialog
    dialog.host.setText("lab")
    dialog.program.setText("~/venv/bin/gematlas")
    dialog.show()
    return dialog


def check_config(window: MainWindow) -> QWidget:
    """Checks an exported config to which two mistakes were added."""
    export("accel-sim-1", "sim")
    config = Path("sim/gpgpusim.config")
    config.write_text(config.read_text() + "-gpgpu_n_mem 0\n-gpgpu_l1_latncy 30\n")
    check = show(window, "check")
    check.config.field.setText(str(config))
    check.check.click()
    settle(window)
    check.problems.selectRow(0)
    return window


SCENES: dict[str, Scene] = {
    "window": page("overview"),
    "kernels": kernels("summary"),
    **{name: page(name) for name in (*VIEW_CHOICES, "compare")},
    "accuracy": accuracy,
    "save-figure": save_figure,
    "remote": remote,
    "check-config": check_config,
}


def photograph(name: str) -> None:
    window = make_window([])
    window.choose_theme("light")
    window.resize(*SIZE)
    window.show()
    widget = SCENES[name](window)
    settle(window)
    widget.grab().save(str(IMAGES / f"{name}.png"))
    window.close()


def photograph_report() -> None:
    if (browser := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        sys.exit("The picture of the report needs Chromium.")
    export("html", "report")
    options = ["--headless", "--hide-scrollbars", "--window-size=1200,800", "--user-data-dir=profile"]
    # Chromium refuses to start its sandbox as root, as in a container.
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    target, address = f"--screenshot={IMAGES / 'report.png'}", Path("report/report.html").absolute().as_uri()
    subprocess.run([browser, *options, target, address], check=True, capture_output=True)


def main(names: list[str]) -> None:
    if unknown := set(names) - {*SCENES, "report"}:
        sys.exit(f"There is no picture {', '.join(unknown)}. There are: {', '.join(SCENES)}, report.")
    with tempfile.TemporaryDirectory() as folder:
        # The user's own settings and files stay out of the pictures.
        os.environ["XDG_CONFIG_HOME"] = folder
        os.chdir(folder)
        application = QApplication(["gematlas"])
        for name in names or [*SCENES, "report"]:
            photograph_report() if name == "report" else photograph(name)
            print(f"Wrote {IMAGES / name}.png", flush=True)
        application.quit()


if __name__ == "__main__":
    main(sys.argv[1:])
