"""What the window remembers from one session to the next: its layout, its theme and the recent files."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QMainWindow, QTabWidget

from gematlas.app.views.theme import DARK, LIGHT

THEMES = {"system": "Follow the &desktop", "light": "&Light", "dark": "Dar&k"}
_RECENT_FILES = 8


def apply_theme(name: str) -> None:
    """By a palette of our own, because not every platform lets a program pick its colour scheme."""
    palette = QPalette()
    if name in ("light", "dark"):
        theme, window = (DARK, "#2b3037") if name == "dark" else (LIGHT, "#efefef")
        made = QPalette(QColor(window))
        role, disabled = QPalette.ColorRole, QPalette.ColorGroup.Disabled
        colours = {each: made.color(each) for each in role if each is not role.NColorRoles}
        colours |= {role.Base: QColor(theme.paper), role.AlternateBase: QColor(theme.panel)}
        colours |= {role.Highlight: QColor(LIGHT.accent), role.HighlightedText: QColor(Qt.GlobalColor.white)}
        colours |= {role.PlaceholderText: QColor(theme.faint_ink)}
        for each, colour in colours.items():
            palette.setColor(each, colour)
        for each in (role.WindowText, role.Text, role.ButtonText):
            palette.setColor(each, QColor(theme.ink))
            palette.setColor(disabled, each, QColor("#858c94"))
    else:
        palette.setResolveMask(0)
    QApplication.setPalette(palette)


class Memory:
    """A file that cannot be read or written costs only the remembering."""

    def __init__(self) -> None:
        self._settings = QSettings(
            QSettings.Format.IniFormat, QSettings.Scope.UserScope, "gematlas", "window"
        )

    @property
    def theme(self) -> str:
        name = str(self._settings.value("theme"))
        return name if name in THEMES else "system"

    def choose_theme(self, name: str) -> None:
        self._settings.setValue("theme", name)
        apply_theme(name)

    @property
    def recent(self) -> list[str]:
        stored = self._settings.value("recent")
        # An INI file gives a list of one back as a plain string.
        return [
            name
            for name in (stored if isinstance(stored, list) else [stored])
            if isinstance(name, str) and name
        ]

    def remember_file(self, path: Path) -> None:
        others = [name for name in self.recent if name != str(path)]
        self._settings.setValue("recent", [str(path), *others][:_RECENT_FILES])

    def forget_files(self) -> None:
        self._settings.remove("recent")

    @property
    def server(self) -> tuple[str, str]:
        """The last one that answered, and the path of GemAtlas there."""
        return str(self._settings.value("server", "")), str(self._settings.value("server_gematlas", ""))

    def remember_server(self, login: str, program: str) -> None:
        self._settings.setValue("server", login)
        self._settings.setValue("server_gematlas", program)

    def save_layout(self, window: QMainWindow, tabs: QTabWidget) -> None:
        self._settings.setValue("geometry", window.saveGeometry())
        self._settings.setValue("docks", window.saveState())
        self._settings.setValue("tab", tabs.tabText(tabs.currentIndex()))
        self._settings.sync()

    def restore_layout(self, window: QMainWindow, tabs: QTabWidget) -> None:
        for key, restore in (("geometry", window.restoreGeometry), ("docks", window.restoreState)):
            if isinstance(stored := self._settings.value(key), QByteArray):
                restore(stored)
        for index in range(tabs.count()):
            if tabs.tabText(index) == self._settings.value("tab"):
                tabs.setCurrentIndex(index)
