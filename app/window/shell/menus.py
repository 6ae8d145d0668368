"""The menu bar. Every action of the window is here, with its keys."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu

from gematlas.app.window.shell.help import show_about
from gematlas.app.window.shell.saving import save_visible_table
from gematlas.app.window.shell.sections import SECTIONS
from gematlas.app.window.state.settings import THEMES

if TYPE_CHECKING:
    from gematlas.app.window.main_window import MainWindow


def _add(menu: QMenu, text: str, keys: str, act: Callable[[], object]) -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(keys))
    action.triggered.connect(lambda: act())
    return action


class Menus(QObject):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        bar = window.menuBar()
        self._add_file(bar.addMenu("&File"))
        self._add_probe(bar.addMenu("&Probe"))
        self._add_view(bar.addMenu("&View"))
        self._add_go(bar.addMenu("&Go"))
        help_menu = bar.addMenu("&Help")
        self.help = _add(help_menu, "&Glossary and keys", "F1", window.show_help)
        self.about = _add(help_menu, "&About GemAtlas", "", partial(show_about, window))
        for changed in (window.library.changed, window.job.changed, window.report.command.changed):
            changed.connect(self.update_actions)

    def _add_file(self, menu: QMenu) -> None:
        window = self._window
        self.open = _add(menu, "&Open…", "Ctrl+O", window.ask_to_open)
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._list_recent)
        self.close = _add(menu, "&Close atlas", "Ctrl+W", window.library.close_current)
        menu.addSeparator()
        self.figure = _add(menu, "Save &figure…", "Ctrl+S", lambda: window.panes.active.save_figure())
        self.table = _add(
            menu,
            "Save &table as CSV…",
            "Ctrl+T",
            lambda: save_visible_table(window.panes.active, window.context),
        )
        self.report = _add(menu, "Save r&eport…", "Ctrl+Shift+S", window.report.save)
        menu.addSeparator()
        self.hand_over = _add(menu, "&Hand over", "Ctrl+Shift+E", partial(window.show_page, "hand-over"))
        self.export = _add(menu, "E&xport", "Ctrl+E", partial(window.show_page, "export"))
        self.check = _add(menu, "Chec&k a config", "Ctrl+K", partial(window.show_page, "check"))
        menu.addSeparator()
        _add(menu, "&Quit", "Ctrl+Q", window.close)

    def _add_probe(self, menu: QMenu) -> None:
        self.run = _add(menu, "&Run probes", "Ctrl+R", self._window.run_probes)
        self.cancel = _add(menu, "&Cancel the run", "Ctrl+.", self._window.job.cancel)

    def _add_view(self, menu: QMenu) -> None:
        window = self._window
        self.pair = _add(menu, "Side &by side", "Ctrl+\\", window.panes.toggle_pair)
        self.pair.setCheckable(True)
        self.reset = _add(menu, "Reset &zoom", "Ctrl+0", lambda: window.panes.active.reset_zoom())
        self.clear = _add(menu, "Clear &selection", "Esc", window.clear_selection)
        menu.addSeparator()
        self.log = window.log_dock.toggleViewAction()
        self.log.setText("&Job log")
        self.log.setShortcut(QKeySequence("Ctrl+J"))
        menu.addAction(self.log)
        self.themes = QActionGroup(self)
        for name, text in THEMES.items():
            action = QAction(text, self.themes, checkable=True)
            action.setChecked(name == window.settings.theme)
            action.setData(name)
        self.themes.triggered.connect(lambda action: window.choose_theme(action.data()))
        menu.addMenu("&Theme").addActions(self.themes.actions())

    def _add_go(self, menu: QMenu) -> None:
        window = self._window
        for number, section in enumerate(SECTIONS, start=1):
            _add(menu, section.title, f"Ctrl+{number}", partial(window.panes.show_section, section))
        menu.addSeparator()
        _add(menu, "&Next page", "Ctrl+PgDown", partial(window.panes.step, 1))
        _add(menu, "&Previous page", "Ctrl+PgUp", partial(window.panes.step, -1))
        menu.addSeparator()
        _add(menu, "Search the &findings", "Ctrl+F", lambda: window.show_page("findings").setFocus())
        _add(menu, "Type an &address", "Ctrl+L", window.address.focus)

    def update_actions(self) -> None:
        window = self._window
        has_atlas = window.library.current is not None
        for action in (self.close, self.table, self.hand_over, self.export):
            action.setEnabled(has_atlas)
        self.report.setEnabled(has_atlas and not window.report.command.running)
        for action in (self.figure, self.reset):
            action.setEnabled(any(pane.drawn_view for pane in window.panes.shown))
        self.run.setEnabled(not window.job.running)
        self.cancel.setEnabled(window.job.running)
        self.pair.setChecked(window.panes.paired)

    def _list_recent(self) -> None:
        settings = self._window.settings
        self.recent.clear()
        for name in settings.recent:
            _add(self.recent, name.replace("&", "&&"), "", partial(self._window.open_file, name))
        self.recent.addSeparator()
        _add(self.recent, "Clear the list", "", settings.forget_files).setEnabled(bool(settings.recent))
