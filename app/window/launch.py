"""Opens the window, and runs it until it closes."""

import gc
import signal
import sys
from functools import partial
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from gematlas.app.support.failures import explain, wants_tracebacks
from gematlas.app.window.main_window import MainWindow
from gematlas.app.window.state.library import Library
from gematlas.app.window.widgets.plain import complain
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.store.atlas_files import bundled_names

_SIGNAL_POLL_MS = 200
_FIRST_PAINT_MS = 150


def make_window(sources: list[str]) -> MainWindow:
    """Shows the first source or, given none, the first bundled atlas. Raises AtlasError for a bad one."""
    library = Library()
    for source in sources or bundled_names()[:1]:
        library.open(source, show=False)
    window = MainWindow(library)
    window.remember_current()
    return window


def complete(window: MainWindow) -> None:
    """What can wait until the first view is on the screen."""
    if window.isVisible():
        window.devices.search()
        window.run_panel.update()


def _settle(window: MainWindow) -> None:
    complete(window)
    # All that is loaded by now stays. Collections that went through it would make frames late.
    gc.freeze()


def tell_of_errors(window: MainWindow) -> None:
    """Those that nothing caught. One in painting recurs with every frame, so each is told once."""
    told = set()

    def tell(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if wants_tracebacks():
            sys.__excepthook__(kind, error, traceback)
        text = str(error) if isinstance(error, GemAtlasError) else explain(error)
        window.statusBar().showMessage(text.partition("\n")[0])
        if text not in told:
            told.add(text)
            QTimer.singleShot(0, window, partial(complain, window, "That did not work", text))

    sys.excepthook = tell


def open_window(sources: list[str]) -> int:
    application = QApplication.instance() or QApplication(["gematlas"])
    application.setApplicationName("GemAtlas")
    window = make_window(sources)
    tell_of_errors(window)
    window.show()
    QTimer.singleShot(_FIRST_PAINT_MS, partial(_settle, window))
    # Closing, unlike dying, also stops a running probe.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: QTimer.singleShot(0, QApplication.closeAllWindows))
    # Python handles a signal only while it runs, and Qt's loop does not run it unasked.
    poll = QTimer(window, interval=_SIGNAL_POLL_MS)
    poll.timeout.connect(lambda: None)
    poll.start()
    return application.exec()
