"""A field that names someone's Accel-Sim config."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QHBoxLayout, QLineEdit, QPushButton, QWidget

from gematlas.atlas_data.accel_sim.check.reading import with_trace_config
from gematlas.atlas_data.util.text import typed_path


class ConfigField(QWidget):
    chosen = Signal()

    def __init__(self, hint: str) -> None:
        super().__init__()
        self.name = QLineEdit(placeholderText=hint, clearButtonEnabled=True)
        self.browse = QPushButton("Choose…", autoDefault=False)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.name, 1)
        row.addWidget(self.browse)
        self.browse.clicked.connect(self._browse)
        self.name.editingFinished.connect(self.chosen)
        self.name.textEdited.connect(self._on_edit)

    @property
    def paths(self) -> list[Path]:
        text = self.name.text().strip()
        return with_trace_config([typed_path(text)]) if text else []

    def choose(self, name: str) -> None:
        self.name.setText(name)
        self.chosen.emit()

    def _on_edit(self, text: str) -> None:
        if not text:
            self.chosen.emit()

    def _browse(self) -> None:
        kinds = "Configs (*.config);;All files (*)"
        if name := QFileDialog.getOpenFileName(self, "Accel-Sim config", self.name.text(), kinds)[0]:
            self.choose(name)
