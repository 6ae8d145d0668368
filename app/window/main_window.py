"""The window: the run panel beside the views of one atlas."""

from collections.abc import Callable
from importlib import resources
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QCloseEvent, QIcon, QKeySequence
from PySide6.QtWidgets import QComboBox, QDockWidget, QFileDialog, QLabel, QMainWindow, QMenu, QTabWidget

from gematlas.app.views.names import PICTURE_SUFFIXES, VIEWS
from gematlas.app.views.render import save_picture
from gematlas.app.window.devices import Devices
from gematlas.app.window.export_dialog import ExportDialog
from gematlas.app.window.findings import FindingsPage
from gematlas.app.window.job import Job
from gematlas.app.window.library import Library
from gematlas.app.window.plain import complain, confirm
from gematlas.app.window.run_panel import ATLAS_FILES, RunPanel
from gematlas.app.window.view_page import ViewPage
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.store import bundled_names

_SIZE = (1480, 900)
_PICTURE_FILES = {"PNG (*.png)": ".png", "SVG (*.svg)": ".svg"}
_PNG_SCALE = 2
"""A saved PNG has twice the pixels of the view, which is enough for print."""


class MainWindow(QMainWindow):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library
        self.job = Job()
        self.devices = Devices(library)
        self.run_panel = RunPanel(self.job, self.devices)
        self.findings = FindingsPage(library)
        self.pages = {name: ViewPage(entry, library) for name, entry in VIEWS.items()}
        self.tabs = QTabWidget(documentMode=True)
        self.atlases = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._dock = QDockWidget("Probe")
        self._lay_out()
        self._add_actions()

        library.changed.connect(self._show_library)
        self.atlases.activated.connect(self._on_pick)
        self.tabs.currentChanged.connect(self._enable_actions)
        self.job.saved.connect(self._show_results)
        for page in self.pages.values():
            page.pointed.connect(self.statusBar().showMessage)
            page.drawn.connect(self._enable_actions)
        self._show_library()

    def _lay_out(self) -> None:
        self.setWindowIcon(QIcon(str(resources.files("gematlas.resources") / "icon.svg")))
        for page in self.pages.values():
            self.tabs.setTabToolTip(self.tabs.addTab(page, page.entry.title), page.entry.summary)
        self.tabs.addTab(self.findings, "Findings")
        self.setCentralWidget(self.tabs)
        self._dock.setObjectName("probe")
        self._dock.setWidget(self.run_panel)
        self.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, self._dock)
        self.resizeDocks([self._dock], [self.run_panel.minimumWidth()], Qt.Orientation.Horizontal)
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
        self.close_action = add(file, "&Close atlas", "Ctrl+W", self.library.close_current)
        file.addSeparator()
        self.export_action = add(file, "&Export…", "Ctrl+E", self._export)
        self.picture_action = add(file, "Save &picture…", "Ctrl+S", self._ask_to_save_picture)
        file.addSeparator()
        add(file, "&Quit", "Ctrl+Q", self.close)
        add(probe, "&Run", "Ctrl+R", self.run_panel.run.click)
        add(probe, "&Cancel", "Ctrl+.", self.run_panel.cancel.click)
        for index in range(self.tabs.count()):
            add(view, self.tabs.tabText(index), f"Ctrl+{index + 1}", self._show_tab).setData(index)
        view.addSeparator()
        self.reset_action = add(view, "Reset &zoom", "Ctrl+0", self._reset_zoom)
        self._dock.toggleViewAction().setText("Probe &panel")
        self._dock.toggleViewAction().setShortcut(QKeySequence("F9"))
        view.addAction(self._dock.toggleViewAction())

        tools = self.addToolBar("Atlas")
        tools.setObjectName("atlas")
        tools.setMovable(False)
        label = QLabel("Atlas")
        label.setContentsMargins(6, 0, 6, 0)
        tools.addWidget(label)
        self.atlases.setMaximumWidth(460)
        tools.addWidget(self.atlases)
        tools.addActions([self.open_action, self.export_action, self.picture_action, self.reset_action])

    @property
    def _page(self) -> ViewPage | None:
        page = self.tabs.currentWidget()
        return page if isinstance(page, ViewPage) else None

    def _show_tab(self) -> None:
        if isinstance(action := self.sender(), QAction):
            self.tabs.setCurrentIndex(action.data())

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
        try:
            self.library.open(source, show=show)
        except GemAtlasError as error:
            complain(self, "Cannot open the atlas", str(error))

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

    def _on_exported(self) -> None:
        if isinstance(dialog := self.sender(), ExportDialog):
            self.statusBar().showMessage(f"Wrote {', '.join(map(str, dialog.written))}")

    def _reset_zoom(self) -> None:
        if self._page and self._page.figure:
            self._page.figure.reset_zoom()

    def _ask_to_save_picture(self) -> None:
        page, current = self._page, self.library.current
        if page is None or current is None:
            return
        suggested = f"{current.path.stem}-{page.entry.name}"
        name, kind = QFileDialog.getSaveFileName(self, "Save picture", suggested, ";;".join(_PICTURE_FILES))
        if not name:
            return
        path = Path(name)
        if path.suffix.lower() not in PICTURE_SUFFIXES:
            path = Path(name + _PICTURE_FILES.get(kind, ".png"))
            if path.exists() and not confirm(self, "Replace file", f"{path} exists. Replace?", "Replace"):
                return
        if page.figure is not None:
            scale = _PNG_SCALE if path.suffix.lower() == ".png" else 1
            try:
                save_picture(page.figure, path, (scale * page.figure.width(), scale * page.figure.height()))
                self.statusBar().showMessage(f"Wrote {path}")
            except GemAtlasError as error:
                complain(self, "Cannot save the picture", str(error))

    def closeEvent(self, event: QCloseEvent) -> None:
        """A run is cancelled. The probes that finished are already in its file."""
        self.job.cancel()
        self.job.child.stop_and_wait()
        self.devices.child.stop_and_wait()
        self._dock.setFloating(False)
        event.accept()
