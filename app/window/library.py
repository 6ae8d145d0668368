"""The open atlases, and which of them is on show. Widgets observe this, and hold no atlas of their own."""

from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gematlas.atlas_data import Atlas, store
from gematlas.atlas_data.text import one_line


@dataclass(frozen=True)
class Opened:
    path: Path
    atlas: Atlas

    @property
    def bundled(self) -> bool:
        name = self.path.stem
        return name in store.bundled_names() and self.path.parent.name == "bundled"

    @property
    def label(self) -> str:
        where = f"bundled {self.path.stem}" if self.bundled else self.path.name
        return one_line(f"{self.atlas.card.title} – {where}")


class Library(QObject):
    changed = Signal()
    """An atlas was opened, read again, closed or brought to the front."""

    def __init__(self) -> None:
        super().__init__()
        self.opened: list[Opened] = []
        self.current: Opened | None = None

    @property
    def atlas(self) -> Atlas | None:
        return self.current.atlas if self.current else None

    def open(self, source: str | Path, *, show: bool = True) -> None:
        """Reads a file, again if it is open already. An AtlasError leaves everything as it was."""
        path = store.resolve(source).resolve()
        fresh = Opened(path, store.load(path))
        paths = [item.path for item in self.opened]
        if path in paths:
            self.opened[paths.index(path)] = fresh
        else:
            self.opened.append(fresh)
        if show or self.current is None or self.current.path == path:
            self.current = fresh
        self.changed.emit()

    def show(self, index: int) -> None:
        self.current = self.opened[index]
        self.changed.emit()

    def close_current(self) -> None:
        if self.current is not None:
            index = self.opened.index(self.current)
            del self.opened[index]
            self.current = self.opened[max(index - 1, 0)] if self.opened else None
            self.changed.emit()
