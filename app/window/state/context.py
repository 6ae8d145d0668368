"""What every page is built with: the shared state, and the ways to ask things of the window."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.devices import Devices
from gematlas.app.window.state.job import Job
from gematlas.app.window.state.library import Library
from gematlas.app.window.state.opener import Opener
from gematlas.atlas_data.util.paths import real

if TYPE_CHECKING:
    from gematlas.app.window.views.view_page import ViewPage


class WindowContext(QObject):
    status = Signal(str)
    """Carries a message for the status bar."""
    logged = Signal(str)
    """Carries an entry for the job log."""
    page_requested = Signal(str, tuple, object)
    probe_requested = Signal(str)
    """Carries the names of the probes whose results the current atlas lacks, separated by spaces."""
    comparison_requested = Signal(Path)
    """Carries the file of the atlas that the current one was made from."""
    report_requested = Signal()
    views_changed = Signal()
    """A view was drawn, shown or hidden."""

    def __init__(self, library: Library, parent: QObject) -> None:
        super().__init__(parent)
        self.library = library
        self.devices = Devices(library)
        self.opener = Opener(self, library)
        self.job = Job(self)
        self.job.logged.connect(self.logged)

    def show_page(self, name: str, *words: str, values: Mapping[str, str] | None = None) -> None:
        """Goes to a page. A view also takes choices, as the words and KEY=TEXT values of `render`."""
        self.page_requested.emit(name, words, values or {})

    def show_file(self, path: Path, page: str) -> None:
        """Makes the atlas of a file the current one if it is open, and goes to a page."""
        paths = [item.path for item in self.library.opened]
        if real(path) in paths:
            self.library.show(paths.index(real(path)))
        self.show_page(page)

    def connect_view(self, view: "ViewPage") -> None:
        """Connects a view to the status bar, the job log, the header's buttons and the probes."""
        view.pointed.connect(self.status)
        view.drawn.connect(self.views_changed)
        view.saved.connect(self.status)
        view.probe_wanted.connect(self.probe_requested)
        if hasattr(view, "logged"):
            view.logged.connect(self.logged)
