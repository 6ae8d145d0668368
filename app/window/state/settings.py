"""What the window remembers between launches: its layout, its theme, the recent files and the server."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings
from PySide6.QtWidgets import QMainWindow

THEMES = {"system": "Follow the &desktop", "light": "&Light", "dark": "Dar&k"}
MAX_RECENT_FILES = 8
"""Few enough to take in at a glance in the menu."""


class Settings:
    """If the settings file cannot be read or written, the window works with its defaults."""

    def __init__(self) -> None:
        self._stored = QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "gematlas", "window")

    @property
    def theme(self) -> str:
        name = str(self._stored.value("theme"))
        return name if name in THEMES else "system"

    def remember_theme(self, name: str) -> None:
        self._stored.setValue("theme", name)

    @property
    def recent(self) -> list[str]:
        stored = self._stored.value("recent")
        # An INI file returns a list of one item as a plain string.
        names = stored if isinstance(stored, list) else [stored]
        return [name for name in names if isinstance(name, str) and name]

    def remember_file(self, path: Path) -> None:
        others = [name for name in self.recent if name != str(path)]
        self._stored.setValue("recent", [str(path), *others][:MAX_RECENT_FILES])

    def forget_files(self) -> None:
        self._stored.remove("recent")

    @property
    def server(self) -> tuple[str, str]:
        """The last server that answered, and the path of GemAtlas there."""
        return str(self._stored.value("server", "")), str(self._stored.value("server_gematlas", ""))

    def remember_server(self, login: str, program: str) -> None:
        self._stored.setValue("server", login)
        self._stored.setValue("server_gematlas", program)

    def save_layout(self, window: QMainWindow) -> None:
        self._stored.setValue("geometry", window.saveGeometry())
        self._stored.setValue("panels", window.saveState())
        self._stored.sync()

    def restore_layout(self, window: QMainWindow) -> None:
        for key, restore in (("geometry", window.restoreGeometry), ("panels", window.restoreState)):
            if isinstance(stored := self._stored.value(key), QByteArray):
                restore(stored)
