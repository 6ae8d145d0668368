"""How soon the window shows the bundled atlas, what a frame of pan and zoom costs, and the memory in use.

    python benchmarks/window.py

It needs a display (`xvfb-run` will do), and exits with 1 if a figure is over its limit.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

STARTS = 5
FRAMES = 60
MAX_START_S, MAX_FRAME_MS, MAX_MEMORY_MB = 2.0, 33.0, 500.0
HARDEST = {"slices": ("128k", "whole", "remainder:32m", "folded"), "curves": ("all",), "hashes": ("l2-set",)}
"""Choices that are measured too, beside each view as it opens."""


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run_command(after_first_picture: Callable[[Any], None]) -> None:
    """Runs `gematlas` itself, with all its checks, and steps in once its first table is painted."""
    from PySide6.QtCore import QTimer

    from gematlas.app.cli import main
    from gematlas.app.window.findings.level_table import LevelTable

    paint, waiting = LevelTable.paintEvent, [after_first_picture]

    def paint_and_tell(table: Any, event: Any) -> None:
        paint(table, event)
        if waiting:
            QTimer.singleShot(0, partial(waiting.pop(), table.window()))

    LevelTable.paintEvent = paint_and_tell
    sys.argv = ["gematlas"]
    main()


def report_start(window: Any) -> None:
    print(json.dumps({"shown_at": time.time(), "cpu": cpu_seconds()}), flush=True)
    window.close()


def gestures(figure: Any) -> Iterator[None]:
    """Zooms in by the wheel, drags, and zooms out again: one frame for each step."""
    from PySide6.QtCore import QPoint, QPointF, Qt
    from PySide6.QtGui import QWheelEvent
    from PySide6.QtWidgets import QApplication

    box, viewport = figure.plots[0].vb, figure.viewport()
    centre = QPointF(figure.mapFromScene(box.sceneBoundingRect().center()))
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    for frame in range(FRAMES):
        third = 3 * frame // FRAMES
        if third == 1:
            shown = box.viewRect()
            box.translateBy(x=0.02 * shown.width(), y=0.02 * shown.height() * box.mouseEnabled()[1])
        else:
            turn = QPoint(0, 40 * (1 - third))
            QApplication.sendEvent(viewport, QWheelEvent(centre, centre, QPoint(), turn, *plain))
        yield


def frame_times(figure: Any) -> dict[str, list[float]]:
    from PySide6.QtWidgets import QApplication

    times: dict[str, list[float]] = {"wall": [], "cpu": []}
    QApplication.processEvents()
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in gestures(figure):
        figure.viewport().update()
        QApplication.processEvents()
        times["wall"].append(1e3 * (time.perf_counter() - wall))
        times["cpu"].append(1e3 * (time.process_time() - cpu))
        wall, cpu = time.perf_counter(), time.process_time()
    return times


def report_frames(window: Any) -> None:
    from PySide6.QtTest import QTest

    from gematlas.app.views.names import VIEWS
    from gematlas.app.window.state.work import Work

    def wait() -> None:
        QTest.qWait(300)
        while window.devices.searching or any(work.running for work in window.findChildren(Work)):
            time.sleep(0.05)
            QTest.qWait(1)
        QTest.qWait(200)

    wait()
    frames = {}
    for name in [name for name, view in VIEWS.items() if view.tab]:
        window.show_page(name)
        wait()
        page = window.panes.left.views[0]
        frames[name] = frame_times(page.figure)
        for word in HARDEST.get(name, ()):
            page.pick(*word.split(":"))
            frames[f"{name}:{word}"] = frame_times(page.figure)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    kernels = window.show_page("trace")
    for name in ("load", "timeline"):
        wait()
        kernels.tabs.setCurrentWidget(tab := getattr(kernels, name))
        wait()
        frames[f"trace:{name}"] = frame_times(tab.view.figure)
    memory = peak, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps({"frames": frames, "memory": memory, "size": window.size().toTuple()}), flush=True)
    window.close()


def ask(part: str, scratch: str) -> Any:
    """In a fresh process with no remembered layout, and with compiled bytecode, as an installation has."""
    settings = tempfile.mkdtemp(dir=scratch)
    environment = {**os.environ, "XDG_CONFIG_HOME": settings, "PYTHONPYCACHEPREFIX": scratch}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, __file__, part]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def compare_with_limits(scratch: str) -> int:
    ask("frames", scratch)
    starts = []
    for _ in range(STARTS):
        began, answer = time.time(), ask("start", scratch)
        starts.append((answer["shown_at"] - began, answer["cpu"]))
    start, start_cpu = map(statistics.median, zip(*starts, strict=True))
    print(
        f"First picture, median of {STARTS}: {start:.2f} s ({start_cpu:.2f} s of CPU); limit {MAX_START_S} s"
    )
    answer, slowest = ask("frames", scratch), 0.0
    print("Frames in a {} x {} window, ms: median, 95th percentile".format(*answer["size"]), end="")
    print(f" (the same in CPU time); limit {MAX_FRAME_MS:g}")
    for view, times in answer["frames"].items():
        wall, cpu = ((statistics.median(t), statistics.quantiles(t, n=20)[-1]) for t in times.values())
        slowest = max(slowest, wall[1])
        print(f"  {view:22} {wall[0]:5.1f} {wall[1]:5.1f}  ({cpu[0]:5.1f} {cpu[1]:5.1f})")
    views, kernel = answer["memory"]
    print(f"Peak memory after all views: {views:.0f} MB; limit {MAX_MEMORY_MB:g}")
    print(f"The same after explaining the bundled GEMM: {kernel:.0f} MB")
    return int(start > MAX_START_S or slowest > MAX_FRAME_MS or views > MAX_MEMORY_MB)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_command({"start": report_start, "frames": report_frames}[sys.argv[1]])
    else:
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(compare_with_limits(folder))
