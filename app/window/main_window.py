"""The window: a sidebar of sections, the pages of the current atlas, and the job log."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import (
    QApplication,
    QDockWidget,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.views.choices import NOTHING_SELECTED
from gematlas.app.window.shell.atlas_list import AtlasList
from gematlas.app.window.shell.help import HelpDialog
from gematlas.app.window.shell.log_pane import LogPane
from gematlas.app.window.shell.menus import Menus
from gematlas.app.window.shell.panes import Panes
from gematlas.app.window.shell.saving import ReportSaver
from gematlas.app.window.shell.sections import SECTION_OF, Pages
from gematlas.app.window.shell.sidebar import Sidebar
from gematlas.app.window.shell.view_lookup import as_view
from gematlas.app.window.state.child import Child
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.library import Library, Opened
from gematlas.app.window.state.settings import Settings
from gematlas.app.window.state.work import Work
from gematlas.app.window.widgets.address_bar import AddressBar
from gematlas.app.window.widgets.plain import Label, complain, tool_button
from gematlas.app.window.widgets.progress import StatusProgress
from gematlas.app.window.widgets.style import application_icon, apply_theme
from gematlas.app.window.widgets.wording import origin_warning
from gematlas.atlas_data.traces import is_trace

if TYPE_CHECKING:
    from gematlas.app.window.compare.page import ComparePage
    from gematlas.app.window.kernels.trace_page import TracePage
    from gematlas.app.window.probing.page import ProbePage

DEFAULT_SIZE = (1480, 900)
OPENED_FILES = "Atlases and traces (*.h5 *.hdf5);;All files (*)"


def is_trace_file(source: str | Path) -> bool:
    return os.path.isfile(source) and is_trace(source)  # noqa: PTH113 - Path's can raise


class MainWindow(QMainWindow):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library
        self.context = WindowContext(library, self)
        self.job, self.devices = self.context.job, self.context.devices
        self.settings = Settings()
        apply_theme(self, self.settings.theme)
        self.atlases = AtlasList(self.context)
        self.address = AddressBar(library)
        self.banner = Label()
        self.sidebar = Sidebar()
        self.pages = Pages(self.context, self)
        self.panes = Panes(self.pages)
        self.log = LogPane()
        self.log_dock = QDockWidget("Job log")
        self.report = ReportSaver(self, self.context)
        self.menus = Menus(self)
        self._lay_out()
        self._connect()
        self.settings.restore_layout(self)
        self.show_page("overview")
        self._show_atlas()
        self.sidebar.sections.setFocus()

    def _lay_out(self) -> None:
        self.setWindowIcon(application_icon())
        self.setAcceptDrops(True)
        self.banner.setObjectName("banner")
        column = QVBoxLayout()
        column.addWidget(self.banner)
        column.addWidget(self.panes, 1)
        centre = QWidget(autoFillBackground=True)
        self.setCentralWidget(centre)
        row = QHBoxLayout(centre)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(0)
        row.addWidget(self.sidebar)
        row.addLayout(column, 1)

        open_button = tool_button("Open…", "open", "Open an atlas or a trace (Ctrl+O)")
        open_button.clicked.connect(self.ask_to_open)
        tools = self.addToolBar("Atlas")
        tools.setObjectName("atlas")
        tools.setMovable(False)
        tools.toggleViewAction().setVisible(False)
        for widget in (QLabel("Atlas"), self.atlases, open_button):
            tools.addWidget(widget)
        tools.addSeparator()
        tools.addWidget(self.address)

        self.log_dock.setObjectName("log")
        self.log_dock.setWidget(self.log)
        self.log_dock.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.log_dock)
        self.log_dock.hide()
        for work, title in (
            (self.context.opener, "Reading the atlas"),
            (self.report.command, "Drawing the report"),
            (self.job, "Probing"),
        ):
            progress = StatusProgress(work, title)
            self.statusBar().addPermanentWidget(progress)
            progress.hide()
        room = self.screen().availableSize()
        self.resize(min(DEFAULT_SIZE[0], room.width()), min(DEFAULT_SIZE[1], room.height()))

    def _connect(self) -> None:
        context = self.context
        context.status.connect(self.statusBar().showMessage)
        context.logged.connect(self.log.record)
        context.page_requested.connect(self._show_requested)
        context.probe_requested.connect(self._run_missing_probes)
        context.comparison_requested.connect(self._compare_with_original)
        context.report_requested.connect(self.report.save)
        context.views_changed.connect(self._update_controls)
        self.panes.changed.connect(self._update_controls)
        self.sidebar.chosen.connect(self.panes.show_section)
        self.sidebar.help.clicked.connect(self.show_help)
        self.library.changed.connect(self._show_atlas)
        self.library.added.connect(self.remember_file)
        context.opener.refused.connect(self._show_refusal)
        self.job.saved.connect(self._show_results)
        self.job.changed.connect(self._show_failure)
        QApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def show_page(self, name: str) -> QWidget:
        return self.panes.show_page(name)

    def show_help(self) -> None:
        (self.findChild(HelpDialog) or HelpDialog(self)).show()

    def choose_theme(self, name: str) -> None:
        self.settings.remember_theme(name)
        apply_theme(self, name)

    def clear_selection(self) -> None:
        self.library.select(NOTHING_SELECTED)

    def run_probes(self) -> None:
        """Presses Run on the Probe page. From another page, it first shows what would be run."""
        visible = "probe" in (pane.name for pane in self.panes.shown)
        run = cast("ProbePage", self.show_page("probe")).run
        run.setFocus()
        if visible:
            run.click()

    def ask_to_open(self) -> None:
        for name in QFileDialog.getOpenFileNames(self, "Open", "", OPENED_FILES)[0]:
            self.open_file(name)

    def open_file(self, source: str | Path) -> None:
        """Opens an atlas or a trace, or compares the current atlas with an MT4G result."""
        if Path(source).suffix.lower() == ".json":
            self._compare_with(Path(source))
        elif is_trace_file(source):
            cast("TracePage", self.show_page("trace")).open_trace(Path(source))
        else:
            self.context.opener.open(source)

    def remember_file(self, opened: Opened | None) -> None:
        if opened is not None and not opened.bundled:
            self.settings.remember_file(opened.path)

    def _apply_theme(self) -> None:
        apply_theme(self, self.settings.theme)

    def _show_requested(self, name: str, words: tuple[str, ...], values: Mapping[str, str]) -> None:
        # A hidden view is told its choices first, so that it is drawn only once.
        if (page := as_view(self.pages[name])) is not None:
            page.pick(*words)
            page.set_values(values)
        else:
            self.library.select(values)
        self.show_page(name)

    def _run_missing_probes(self, names: str) -> None:
        if not cast("ProbePage", self.pages["probe"]).complete_atlas(names.split()):
            self.show_page("probe")

    def _compare_with_original(self, path: Path) -> None:
        self._compare_with(path, other_first=True)

    def _compare_with(self, path: Path, *, other_first: bool = False) -> None:
        cast("ComparePage", self.pages["compare"]).compare_with(path, other_first=other_first)
        self.show_page("compare")

    def _show_atlas(self) -> None:
        current = self.library.current
        self.setWindowTitle(f"{current.label} – GemAtlas" if current else "GemAtlas")
        self.banner.setText(origin_warning(current.atlas) if current else "")
        self.banner.setVisible(bool(self.banner.text()))
        self._update_controls()

    def _update_controls(self) -> None:
        self.sidebar.mark(SECTION_OF[self.panes.left.name])
        for pane in self.panes.shown:
            pane.update_buttons()
        self.menus.update_actions()

    def _show_results(self, path: Path, first: bool) -> None:
        """Makes a run's atlas the current one after its first probe. The user may then look at another."""
        self.context.opener.open(path, show=first)

    def _show_refusal(self, reason: str) -> None:
        complain(self, "Cannot open the atlas", reason)

    def _show_failure(self) -> None:
        if self.job.failed:
            self.show_page("probe")

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.open_file(url.toLocalFile())

    def closeEvent(self, event: QCloseEvent) -> None:
        """Cancels all work. The probes that finished are already in their file."""
        owners = (self.devices, self)
        for owner in owners:
            for work in owner.findChildren(Work):
                work.cancel()
        for owner in owners:
            for child in owner.findChildren(Child):
                child.stop_and_wait()
        self.report.discard_files()
        self.settings.save_layout(self)
        event.accept()
