"""Asks for files and folders, and saves files with a clear message when that fails."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QHBoxLayout, QLineEdit, QPushButton, QWidget

from gematlas.app.window.widgets.plain import complain, confirm, tool_tip
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.files import replace_file
from gematlas.atlas_data.util.text import typed_path


class PathField(QWidget):
    """A field for a path, with a button that opens a file dialog."""

    chosen = Signal()
    """The user finished typing, cleared the field or chose in the dialog."""

    def __init__(self, label: str, ask: Callable[["PathField"], str], hint: str = "") -> None:
        """`ask` opens the dialog, and returns the path or an empty text."""
        super().__init__()
        self.field = QLineEdit(placeholderText=hint, clearButtonEnabled=bool(hint))
        self.field.setAccessibleName(label)
        self.browse = QPushButton("Choose…")
        self._ask = ask
        self._suggested = ""
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.field, 1)
        row.addWidget(self.browse)
        self.setFocusProxy(self.field)
        self.browse.clicked.connect(self._browse)
        self.field.editingFinished.connect(self.chosen)
        self.field.textChanged.connect(self._on_text)

    @property
    def path(self) -> Path | None:
        text = self.field.text().strip()
        return typed_path(text) if text else None

    def suggest(self, name: str) -> None:
        """Fills in a name, unless the user has changed the previous suggestion."""
        if self.field.text() == self._suggested:
            self._suggested = name
            self.field.setText(name)

    def fill(self, name: str) -> None:
        """Replaces whatever the field holds by a suggestion."""
        self._suggested = name
        self.field.setText(name)

    def rename(self, name: str) -> None:
        """Changes the text. It stays a suggestion if it was one, and the user's own otherwise."""
        if self.field.text() == self._suggested:
            self._suggested = name
        self.field.setText(name)

    def _browse(self) -> None:
        if name := self._ask(self):
            self.field.setText(name)
            self.chosen.emit()

    def _on_text(self, text: str) -> None:
        self.field.setToolTip(tool_tip(str(self.path.absolute())) if self.path else "")
        if not text:
            self.chosen.emit()


def ask_for_folder(field: PathField) -> str:
    return QFileDialog.getExistingDirectory(field, field.field.accessibleName(), field.field.text())


def ask_for_new_file(field: PathField, kinds: str, suffix: str) -> str:
    """Leaves it to the caller to ask about an existing file, which may be added to and not replaced."""
    title, options = field.field.accessibleName(), QFileDialog.Option.DontConfirmOverwrite
    name = QFileDialog.getSaveFileName(field, title, str(field.path or ""), kinds, options=options)[0]
    return name if not name or Path(name).suffix else name + suffix


def ask_where_to_save(parent: QWidget, title: str, suggested: str, kind: str) -> Path | None:
    """Returns a path with the suggested name's suffix, or None if the user declines."""
    suffix = Path(suggested).suffix
    name = QFileDialog.getSaveFileName(parent, title, suggested, f"{kind} (*{suffix})")[0]
    if not name or name.lower().endswith(suffix):
        return Path(name) if name else None
    # The dialog asked about replacing the name as typed, and not the name with its suffix.
    path = Path(name + suffix)
    allowed = not path.exists() or confirm(parent, "Replace file", f"{path} exists. Replace it?", "Replace")
    return path if allowed else None


def save_file(parent: QWidget, path: Path, content: bytes) -> bool:
    try:
        replace_file(path, content)
    except OSError as error:
        complain(parent, "Cannot save the file", f"Cannot write {path}: {error.strerror}.")
        return False
    return True


def save_table(parent: QWidget, table: Table, stem: str) -> Path | None:
    """Asks where to save a table as CSV, and returns the path if it was written."""
    path = ask_where_to_save(parent, "Save table", f"{stem}-{table.name}.csv", "CSV")
    return path if path and save_file(parent, path, table.csv().encode()) else None
