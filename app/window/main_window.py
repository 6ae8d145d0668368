"""The window: the run panel beside the views of one atlas."""

from collections.abc import Callable
from functools import cached_property, partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeySequence
from PySide6.QtWidgets import (
    QComboBox,
    QDockWidget,
    QFileDialog,
    QLabel,
    QMainWindow,
    QMenu,
    QTabWidget,
    QWidget,
)

from gematlas.app.views.names import VIEWS
from gematlas.app.window.compare.page import ComparePage
from gematlas.app.window.findings.page import FindingsPage
from gematlas.app.window.shell.log_pane import LogPane
from gematlas.app.window.shell.saving import Sharing
from gematlas.app.window.simulator.accuracy_page import AccuracyPage
from gematlas.app.window.simulator.check_page import CheckDialog
from gematlas.app.window.simulator.export_page import ExportDialog
from gematlas.app.window.state.child import Child
from gematlas.app.window.state.devices import Devices
from gematlas.app.window.state.job import Job
from gematlas.app.window.state.library import ATLAS_FILES, Library
from gematlas.app.window.state.settings import THEMES, Memory, apply_theme
from gematlas.app.window.views.evictions_page import EvictionsPage
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.address_bar import AddressBar
from gematlas.app.window.widgets.plain import complain
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.store.atlas_files import bundled_names

if TYPE_CHECKING:
    from gematlas.app.window.probing.page import RunPanel

_PANEL_LINES = 22
_NUMBERED_TABS = 9
_SIZE = (1480, 900)


class MainWindow(QMainWindow):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library
        self.job = Job()
        self.devices = Devices(library)
        self.memory = Memory()
        apply_theme(self.memory.theme)
        self.address = AddressBar(library)
        self.log = LogPane()
        self.evictions = EvictionsPage(library, self.devices)
        self.accuracy = AccuracyPage(library, self.devices)
        self.findings = FindingsPage(library)
        self.compare = ComparePage(library)
        self.compare.pointed.connect(self.statusBar().showMessage)
        own_pages: dict[str, ViewPage] = {"evictions": self.evictions, "accuracy": self.accuracy}
        self.pages = {
            name: own_pages.get(name) or ViewPage(entry, library)
            for name, entry in VIEWS.items()
            if entry.tab
        }
        self.tabs = QTabWidget(documentMode=True)
        self.atlases = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._dock = QDockWidget("Probe")
        self.log_dock = QDockWidget("Job log")
        self._lay_out()
        self._add_actions()
        self.memory.restore_layout(self, self.tabs)

        library.changed.connect(self._show_library)
        self.atlases.activated.connect(self._on_pick)
        self.tabs.currentChanged.connect(self._enable_actions)
        self.job.saved.connect(self._show_results)
        self.job.logged.connect(self.log.record)
        self.evictions.logged.connect(self.log.record)
        self.accuracy.logged.connect(self.log.record)
        self.findings.trust.currentChanged.connect(self._enable_actions)
        for page in (*self.pages.values(), self.findings.trust.plot):
            page.pointed.connect(self.statusBar().showMessage)
            page.drawn.connect(self._enable_actions)
        self._show_library()

    @cached_property
    def run_panel(self) -> "RunPanel":
        """Built on first use: importing the probes takes longer than drawing the first view."""
        from gematlas.app.window.probing.page import RunPanel

        panel = RunPanel(self.job, self.devices)
        panel.setMinimumWidth(_PANEL_LINES * self.fontMetrics().height())
        self._dock.setWidget(panel)
        panel.show()
        return panel

    def _lay_out(self) -> None:
        self.setWindowIcon(QIcon(str(resources.files("gematlas.resources") / "icon.svg")))
        for page in self.pages.values():
            self.tabs.setTabToolTip(self.tabs.addTab(page, page.entry.title), page.entry.summary)
        self.tabs.addTab(self.findings, "Findings")
        self.tabs.addTab(self.compare, "Compare")
        self.setCentralWidget(self.tabs)
        self._dock.setObjectName("probe")
        width = _PANEL_LINES * self.fontMetrics().height()
        self._dock.setWidget(QWidget(minimumWidth=width))
        self.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, self._dock)
        self.resizeDocks([self._dock], [width], Qt.Orientation.Horizontal)
        self.log_dock.setObjectName("log")
        self.log_dock.setWidget(self.log)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.log_dock)
        self.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
        self.log_dock.hide()
        self.setAcceptDrops(True)
        room = self.screen().availableSize()
        self.resize(min(_SIZE[0], room.width()), min(_SIZE[1], room.height()))

    def _add_actions(self) -> None:
        def add(menu: QMenu, text: str, keys: str, act: Callable[[], object]) -> QAction:
            action = menu.addAction(text)
            action.setShortcut(QKeySequence(keys))
            action.triggered.connect(act)
            return action

        file, probe, view = (self.menuBar().addMenu(title) for title in ("&File", "&Probe", "&View"))
        self.open_action = add(file, "&Open…", "Ctrl+O", self._ask_to_open)
        self.recent_menu = file.addMenu("Open &recent")
        self.recent_menu.aboutToShow.connect(self._list_recent)
        self.close_action = add(file, "&Close atlas", "Ctrl+W", self.library.close_current)
        file.addSeparator()
        self.export_action = add(file, "&Export…", "Ctrl+E", self._export)
        self.check_action = add(file, "Chec&k a simulator config…", "Ctrl+K", self._check_config)
        self.picture_action = add(file, "Save &picture…", "Ctrl+S", self._ask_to_save_picture)
        sharing = Sharing(self, self.library)
        self.table_action = add(file, "Save &table as CSV…", "Ctrl+T", sharing.save_table)
        self.report_action = add(file, "Save &report…", "Ctrl+Shift+S", sharing.save_report)
        sharing.offer_on_tables(self.table_action)
        file.addSeparator()
        add(file, "&Quit", "Ctrl+Q", self.close)
        add(probe, "&Run", "Ctrl+R", lambda: self.run_panel.run.click())
        add(probe, "&Cancel", "Ctrl+.", self.job.cancel)
        for index in range(self.tabs.count()):
            keys = f"Ctrl+{index + 1}" if index < _NUMBERED_TABS else ""
            keys = "Ctrl+F" if self.tabs.widget(index) is self.findings else keys
            add(view, self.tabs.tabText(index), keys, self._show_tab).setData(index)
        view.addSeparator()
        self.reset_action = add(view, "Reset &zoom", "Ctrl+0", self._reset_zoom)
        add(view, "Go to &address", "Ctrl+L", self.address.focus)
        add(view, "Clear &selection", "Esc", partial(self.library.select, {"address": "", "unit": ""}))
        view.addSeparator()
        for dock, text, keys in ((self._dock, "Probe &panel", "F9"), (self.log_dock, "&Job log", "Ctrl+J")):
            dock.toggleViewAction().setText(text)
            dock.toggleViewAction().setShortcut(QKeySequence(keys))
            view.addAction(dock.toggleViewAction())
        self.themes = QActionGroup(self)
        for name, text in THEMES.items():
            action = QAction(text, self.themes, checkable=True)
            action.setChecked(name == self.memory.theme)
            action.setData(name)
        self.themes.triggered.connect(lambda action: self.memory.choose_theme(action.data()))
        view.addMenu("&Theme").addActions(self.themes.actions())

        tools = self.addToolBar("Atlas")
        tools.setObjectName("atlas")
        tools.setMovable(False)
        label = QLabel("Atlas")
        label.setContentsMargins(6, 0, 6, 0)
        tools.addWidget(label)
        self.atlases.setMaximumWidth(460)
        tools.addWidget(self.atlases)
        tools.addActions([self.open_action, self.export_action, self.picture_action, self.reset_action])
        tools.addSeparator()
        tools.addWidget(self.address)

    @property
    def _page(self) -> ViewPage | None:
        page = self.tabs.currentWidget()
        page = self.findings.trust.currentWidget() if page is self.findings else page
        return page if isinstance(page, ViewPage) else None

    def _show_tab(self) -> None:
        if isinstance(action := self.sender(), QAction):
            self.tabs.setCurrentIndex(action.data())
            if self.tabs.currentWidget() is self.findings:
                self.findings.search.setFocus()

    def _show_library(self) -> None:
        opened, current = self.library.opened, self.library.current
        self.atlases.clear()
        self.atlases.addItems([item.label for item in opened])
        for name in bundled_names():
            if not any(item.bundled and item.path.stem == name for item in opened):
                self.atlases.addItem(f"Open the bundled {name}", name)
        self.atlases.setCurrentIndex(opened.index(current) if current else -1)
        self.setWindowTitle(f"{current.label} – GemAtlas" if current else "GemAtlas")
        self._enable_actions()

    def _on_pick(self, index: int) -> None:
        if bundled := self.atlases.itemData(index):
            self.open_atlas(bundled)
        else:
            self.library.show(index)

    def _enable_actions(self) -> None:
        for action in (self.close_action, self.export_action):
            action.setEnabled(self.library.current is not None)
        for action in (self.picture_action, self.reset_action):
            action.setEnabled(self._page is not None and self._page.figure is not None)

    def open_atlas(self, source: str | Path, *, show: bool = True) -> None:
        if Path(source).suffix.lower() == ".json":
            self.tabs.setCurrentWidget(self.compare)
            self.compare.open_file(source)
            return
        try:
            self.library.open(source, show=show)
        except GemAtlasError as error:
            complain(self, "Cannot open the atlas", str(error))
        else:
            self.remember_current()

    def remember_current(self) -> None:
        if self.library.current is not None and not self.library.current.bundled:
            self.memory.remember_file(self.library.current.path)

    def _list_recent(self) -> None:
        self.recent_menu.clear()
        for name in self.memory.recent:
            self.recent_menu.addAction(name.replace("&", "&&"), partial(self.open_atlas, name))
        self.recent_menu.addSeparator()
        self.recent_menu.addAction("Clear the list", self.memory.forget_files).setEnabled(
            bool(self.memory.recent)
        )

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.open_atlas(url.toLocalFile())

    def _ask_to_open(self) -> None:
        for name in QFileDialog.getOpenFileNames(self, "Open atlases", "", ATLAS_FILES)[0]:
            self.open_atlas(name)

    def _show_results(self, path: Path, first: bool) -> None:
        """The run's atlas comes to the front once. After that the reader may look at another."""
        self.open_atlas(path, show=first)

    def _export(self) -> None:
        if self.library.current is not None:
            dialog = ExportDialog(self.library.current, self)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.accepted.connect(self._on_exported)
            dialog.open()

    def _check_config(self) -> None:
        CheckDialog(self.library.current, self).show()

    def _on_exported(self) -> None:
        if isinstance(dialog := self.sender(), ExportDialog):
            self.statusBar().showMessage(f"Wrote {', '.join(map(str, dialog.written))}")

    def _reset_zoom(self) -> None:
        if self._page and self._page.figure:
            self._page.figure.reset_zoom()

    def _ask_to_save_picture(self) -> None:
        if self._page is not None:
            self._page.save_figure()

    def closeEvent(self, event: QCloseEvent) -> None:
        """A run is cancelled. The probes that finished are already in its file."""
        self.job.cancel()
        for owner in (self.job, self.devices, self):
            for child in owner.findChildren(Child):
                child.stop_and_wait()
        self.memory.save_layout(self, self.tabs)
        event.accept()
