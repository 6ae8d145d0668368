"""Opens the window, and runs it until it closes."""

import gc
import signal
import sys
from functools import partial
from importlib import import_module
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from gematlas.app.support.failures import explain, wants_tracebacks
from gematlas.app.window.main_window import MainWindow, is_trace_file
from gematlas.app.window.state.library import Library
from gematlas.app.window.state.work import Task
from gematlas.app.window.widgets.plain import complain
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.store.atlas_files import bundled_names

_SIGNAL_POLL_MS = 200
_FIRST_PAINT_MS = 150


def make_window(sources: list[str]) -> MainWindow:
    """Shows the first atlas or a bundled one, and opens any trace. Raises AtlasError for a bad atlas."""
    library, traces = Library(), [source for source in sources if is_trace_file(source)]
    for source in [source for source in sources if source not in traces] or bundled_names()[:1]:
        library.open(source, show=False)
    window = MainWindow(library)
    window.remember_file(library.current)
    for trace in traces:
        window.open_file(trace)
    return window


def _after_first_page(window: MainWindow) -> None:
    """Does what can wait until the first page is on the screen."""
    if window.isVisible():
        window.devices.search()
        # Otherwise the first page that names a probe would block while the probes are imported.
        Task(window).start(lambda _: import_module("gematlas.engine.probes.catalogue"))
    # What is loaded by now is never freed, and scanning it in every collection would delay frames.
    gc.freeze()


def report_uncaught_errors(window: MainWindow) -> None:
    """Shows each uncaught error once, because an error in painting recurs with every frame."""
    shown = set()

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if wants_tracebacks():
            sys.__excepthook__(kind, error, traceback)
        text = str(error) if isinstance(error, GemAtlasError) else explain(error)
        window.statusBar().showMessage(text.partition("\n")[0])
        if text not in shown:
            shown.add(text)
            QTimer.singleShot(0, window, partial(complain, window, "That did not work", text))

    sys.excepthook = report


def open_window(sources: list[str]) -> int:
    application = QApplication.instance() or QApplication(["gematlas"])
    application.setApplicationName("GemAtlas")
    window = make_window(sources)
    report_uncaught_errors(window)
    window.show()
    QTimer.singleShot(_FIRST_PAINT_MS, partial(_after_first_page, window))
    # A signal closes the window, so that a running probe is stopped too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: QTimer.singleShot(0, QApplication.closeAllWindows))
    # Python handles a signal only while Python code runs, so a timer makes Qt's loop run some.
    poll = QTimer(window, interval=_SIGNAL_POLL_MS)
    poll.timeout.connect(lambda: None)
    poll.start()
    return application.exec()
