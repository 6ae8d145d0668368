"""The open atlases, the current one and the selection. Widgets observe these and keep no copy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.paths import real
from gematlas.atlas_data.util.text import one_line

ATLAS_FILES = "Atlases (*.h5 *.hdf5);;All files (*)"


@dataclass(frozen=True)
class Opened:
    """An atlas and the file that it was read from."""

    path: Path
    atlas: Atlas

    @property
    def bundled(self) -> bool:
        name = self.path.stem
        return name in atlas_files.bundled_names() and self.path.parent.name == "bundled"

    @property
    def label(self) -> str:
        where = f"bundled {self.path.stem}" if self.bundled else self.path.name
        return one_line(f"{self.atlas.card.title} – {where}")


class Library(QObject):
    changed = Signal()
    """An atlas was opened, read again, closed or made the current one."""
    selected = Signal()
    added = Signal(object)
    """Carries an atlas that was not open before."""

    def __init__(self) -> None:
        super().__init__()
        self.opened: list[Opened] = []
        self.current: Opened | None = None
        self.selection: dict[str, str] = {}
        """What is selected in all views, under the keys of `choices.SHARED_KEYS`."""

    def select(self, values: Mapping[str, str]) -> None:
        """Changes the selection. An empty text clears its key."""
        selection = {key: text for key, text in {**self.selection, **values}.items() if text}
        if selection != self.selection:
            self.selection = selection
            self.selected.emit()

    @property
    def atlas(self) -> Atlas | None:
        return self.current.atlas if self.current else None

    def open(self, source: str | Path, *, show: bool = True) -> None:
        """Reads a file, again if it is open already. An AtlasError leaves everything as it was."""
        self.add(self.read(source), show=show)

    def read(self, source: str | Path) -> Opened:
        """Reads a file, reusing the unchanged records of an open one. Any thread may call it."""
        path = real(atlas_files.resolve(source))
        earlier = next((item.atlas for item in tuple(self.opened) if item.path == path), None)
        return Opened(path, atlas_files.load(path) if earlier is None else atlas_files.reload(path, earlier))

    def add(self, fresh: Opened, *, show: bool = True) -> None:
        """Adds an atlas, or replaces the one that was read from the same file."""
        paths = [item.path for item in self.opened]
        if fresh.path in paths:
            self.opened[paths.index(fresh.path)] = fresh
        else:
            self.opened.append(fresh)
            self.added.emit(fresh)
        if show or self.current is None or self.current.path == fresh.path:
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
