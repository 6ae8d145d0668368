"""Shows what an export will hold, then writes it."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QKeyEvent
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPlainTextEdit,
    QPushButton,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.report.exports import FORMATS
from gematlas.app.window.simulator.config_field import ConfigField
from gematlas.app.window.state.library import Opened
from gematlas.app.window.widgets.plain import Label, confirm
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.accel_sim.export.overlay import Overlay, lay_over
from gematlas.atlas_data.formats import existing_files, write_files
from gematlas.atlas_data.util.text import typed_path

_PREVIEW_CHARACTERS = 200_000
_PREVIEW_COLUMNS = 400


def _preview(text: str) -> QPlainTextEdit:
    """Qt takes seconds to lay out one line of a megabyte, so long files are cut, and say so."""
    lines = text[:_PREVIEW_CHARACTERS].split("\n")
    shown = "\n".join(line[:_PREVIEW_COLUMNS] for line in lines)
    if shown != text:
        shown += f"\n\n[The preview is cut short. The file has {len(text):,} characters.]"
    view = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    view.setPlainText(shown)
    return view


class ExportDialog(QDialog):
    def __init__(self, opened: Opened, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export")
        self.written: list[Path] = []
        self._atlas = opened.atlas
        self._files: dict[str, str] = {}
        self._overlay: Overlay | None = None
        self._previewed_base: list[Path] = []
        self.format = QComboBox()
        for item in FORMATS.values():
            self.format.addItem(f"{item.title} ({item.name})", item.name)
        self.summary = Label()
        self.summary.setWordWrap(False)
        self.base = ConfigField("Optional: a gpgpusim.config whose core model stays")
        self.folder = QLineEdit(str(Path.cwd() / f"{opened.path.stem}-export"))
        browse = QPushButton("Choose…", autoDefault=False)
        self.previews = QTabWidget()
        self.problem = Label()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.write = buttons.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole)

        place = QHBoxLayout()
        place.addWidget(self.folder, 1)
        place.addWidget(browse)
        form = self._form = QFormLayout()
        form.addRow("Atlas", Label(opened.label))
        form.addRow("Format", self.format)
        form.addRow("", self.summary)
        form.addRow("Base config", self.base)
        form.addRow("Folder", place)
        column = QVBoxLayout(self)
        column.addLayout(form)
        column.addWidget(self.previews, 1)
        column.addWidget(self.problem)
        column.addWidget(buttons)
        self.write.setDefault(True)
        self.resize(min(1000, parent.width()), min(700, parent.height()))

        self.format.currentIndexChanged.connect(self._prepare)
        self.base.chosen.connect(self._prepare)
        browse.clicked.connect(self._browse)
        buttons.accepted.connect(self._write)
        buttons.rejected.connect(self.reject)
        self._prepare()

    def _prepare(self) -> None:
        chosen = FORMATS[self.format.currentData()]
        self.summary.say(chosen.summary)
        self._form.setRowVisible(self.base, chosen.dialect is not None)
        self.problem.say("")
        self._overlay, self._previewed_base = None, self.base.paths
        try:
            self._files = chosen.files(self._atlas)
            if chosen.dialect and self.base.paths:
                self._overlay = lay_over(self._files, chosen.dialect, self.base.paths)
                self._files = self._overlay.files
        except GemAtlasError as error:
            self._files = {}
            self.problem.say(str(error), warning=True)
        while (earlier := self.previews.widget(0)) is not None:
            self.previews.removeTab(0)
            earlier.deleteLater()
        for name, text in self._files.items():
            self.previews.addTab(_preview(text), name)
        self.write.setEnabled(bool(self._files))

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Folder to export to", self.folder.text()):
            self.folder.setText(name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter in the base's field shows its preview, and writes nothing yet."""
        if not (event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.base.name.hasFocus()):
            super().keyPressEvent(event)

    def _write(self) -> None:
        if self.base.paths != self._previewed_base:
            self._prepare()
            if not self._files:
                return
        if not self.folder.text().strip():
            self.problem.say("Name the folder to write to.", warning=True)
            return
        folder = typed_path(self.folder.text()).absolute()
        there = existing_files(self._files, folder)
        question = f"{folder} already holds {', '.join(path.name for path in there)}. Replace?"
        try:
            if self._overlay:
                self._overlay.refuse_to_replace_base(folder)
            if there and not confirm(self, "Replace files", question, "Replace"):
                return
            self.written = write_files(self._files, folder, overwrite=bool(there))
        except GemAtlasError as error:
            self.problem.say(str(error), warning=True)
        else:
            self.accept()
