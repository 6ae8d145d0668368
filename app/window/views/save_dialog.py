"""The dialog that lays a view out for print, previews it, and saves it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.views.canvas import (
    FIGURE_SUFFIXES,
    MIN_FONT_PIXELS,
    POINTS_PER_PIXEL,
    Canvas,
    PrintSize,
    canvas_for,
    figure_suffix,
    parse_length,
)
from gematlas.app.views.figure import Figure
from gematlas.app.views.figure_files import encode, image_of, inches, laid_out, write_figure
from gematlas.app.window.widgets.plain import Label, confirm
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.util.text import typed_path

_WIDTHS = {"One column": "3.33in", "Two columns": "7in", "Slide": "10in"}
_OTHER_WIDTH = "Other"
_FORM_WIDTH = 330
_PREVIEW = QSize(640, 540)
_MAX_PREVIEW_SCALE = 1.3


class SaveFigureDialog(QDialog):
    saved = Signal(str)
    """A message that names the file."""

    def __init__(self, draw: Callable[[Canvas], Figure], name: str, parent: QWidget) -> None:
        """`draw` draws the view for a canvas, and `name` is the suggested file name without its extension."""
        super().__init__(parent)
        self.setWindowTitle("Save figure")
        self._draw = draw
        self._confirmed: Path | None = None
        self.preset, self.format = QComboBox(), QComboBox()
        self.preset.addItems([*_WIDTHS, _OTHER_WIDTH])
        for suffix in FIGURE_SUFFIXES:
            self.format.addItem(suffix[1:].upper(), suffix)
        self.width_field = QLineEdit(_WIDTHS["One column"], placeholderText="3.33in, 8.5cm or 240pt")
        self.height_field = QLineEdit(placeholderText="to fit the content")
        self.with_title, self.with_notes = QCheckBox("Title"), QCheckBox("Notes and equations")
        self.file = QLineEdit(str(Path.cwd() / f"{name}{FIGURE_SUFFIXES[0]}"))
        self.browse = QPushButton("Browse…", autoDefault=False)
        self.preview, self.message = QLabel(), Label()
        self.preview.setAccessibleName("Preview")
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel, self
        )
        self.save = buttons.button(QDialogButtonBox.StandardButton.Save)
        self.save.setProperty("role", "primary")
        self._lay_out(buttons)
        self.preset.activated.connect(self._on_preset)
        self.format.activated.connect(self._on_format)
        self.file.textChanged.connect(self._on_file_name)
        self.browse.clicked.connect(self._browse)
        for field in (self.width_field, self.height_field):
            field.editingFinished.connect(self._refresh)
        for box in (self.with_title, self.with_notes):
            box.toggled.connect(self._refresh)
        buttons.accepted.connect(self._save)
        buttons.rejected.connect(self.reject)
        self._refresh()

    def _lay_out(self, buttons: QDialogButtonBox) -> None:
        form = QFormLayout()
        form.addRow("Size", self.preset)
        form.addRow("Width", self.width_field)
        form.addRow("Height", self.height_field)
        form.addRow("Include", self.with_title)
        form.addRow("", self.with_notes)
        form.addRow("Format", self.format)
        form.addRow("File", self.file)
        form.addRow("", self.browse)
        side = QWidget()
        side.setFixedWidth(_FORM_WIDTH)
        column = QVBoxLayout(side)
        column.addLayout(form)
        column.addWidget(self.message)
        column.addStretch()
        column.addWidget(buttons)
        scroller = QScrollArea(alignment=Qt.AlignmentFlag.AlignCenter)
        scroller.setWidget(self.preview)
        scroller.setMinimumSize(_PREVIEW + QSize(30, 0))
        row = QHBoxLayout(self)
        row.addWidget(scroller, 1)
        row.addWidget(side)

    def _size(self) -> PrintSize:
        height = self.height_field.text().strip()
        return PrintSize(parse_length(self.width_field.text()), parse_length(height) if height else None)

    def _figure(self) -> AbstractContextManager[Figure]:
        canvas = canvas_for(
            self._size(), title=self.with_title.isChecked(), notes=self.with_notes.isChecked()
        )
        return laid_out(self._draw(canvas))

    def _refresh(self) -> None:
        names = {width: name for name, width in _WIDTHS.items()}
        self.preset.setCurrentText(names.get(self.width_field.text().strip(), _OTHER_WIDTH))
        try:
            with self._figure() as figure:
                scale = min(_PREVIEW.width() / figure.width(), _MAX_PREVIEW_SCALE) * self.devicePixelRatioF()
                picture = QPixmap.fromImage(image_of(figure, figure.size() * scale))
                page = inches(figure, self._size())
        except GemAtlasError as error:
            self.preview.clear()
            self.message.say(str(error), warning=True)
        else:
            picture.setDevicePixelRatio(self.devicePixelRatioF())
            self.preview.setPixmap(picture)
            smallest = int(MIN_FONT_PIXELS * POINTS_PER_PIXEL)
            self.message.say(
                f"{page.width():.2f} × {page.height():.2f} in, with text of at least {smallest} pt."
            )
        self.preview.adjustSize()

    def _on_preset(self) -> None:
        if self.preset.currentText() in _WIDTHS:
            self.width_field.setText(_WIDTHS[self.preset.currentText()])
            self._refresh()
        else:
            self.width_field.setFocus()
            self.width_field.selectAll()

    def _on_format(self) -> None:
        name = self.file.text().strip()
        suffix = Path(name).suffix
        self.file.setText(
            name.removesuffix(suffix * (suffix.lower() in FIGURE_SUFFIXES)) + self.format.currentData()
        )

    def _on_file_name(self, name: str) -> None:
        if (index := self.format.findData(Path(name.strip()).suffix.lower())) >= 0:
            self.format.setCurrentIndex(index)

    def _browse(self) -> None:
        kinds = f"Figures ({' '.join(f'*{suffix}' for suffix in FIGURE_SUFFIXES)})"
        if name := QFileDialog.getSaveFileName(self, "Save figure", self.file.text(), kinds)[0]:
            self.file.setText(name)
            # The file dialog has already asked about replacing this file.
            self._confirmed = Path(name)

    def _save(self) -> None:
        name = self.file.text().strip()
        path = typed_path(name if Path(name).suffix or not name else name + self.format.currentData())
        try:
            suffix = figure_suffix(path)
            with self._figure() as figure:
                content = encode(figure, suffix, self._size())
            must_ask = path.exists() and path != self._confirmed
            if must_ask and not confirm(self, "Replace file", f"{path} exists. Replace it?", "Replace"):
                return
            write_figure(path, content)
        except (GemAtlasError, OSError) as error:
            self.message.say(str(error), warning=True)
        else:
            self.saved.emit(f"Wrote {path}")
            self.accept()
