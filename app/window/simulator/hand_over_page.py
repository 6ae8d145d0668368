"""Writes a folder or a zip file with which a colleague can simulate the card without GemAtlas."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog, QGridLayout, QLabel, QRadioButton

from gematlas.app.views.theme import font
from gematlas.app.window.simulator.config_field import BASE_HINT, ConfigField
from gematlas.app.window.simulator.export_page import name_files
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Command
from gematlas.app.window.widgets.files import PathField, ask_for_new_file
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, form, row, scrolling_column, styled
from gematlas.app.window.widgets.plain import Label, confirm, link_button, primary_button
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data.accel_sim.hand_over import CONTENTS, existing_paths

ZIP = ".zip"


class HandOverPage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.command = Command(self)
        self._written = Path()
        self.lead = styled("", "lead")
        self.as_zip, self.as_folder = QRadioButton("A zip file"), QRadioButton("A folder")
        self.as_zip.setChecked(True)
        self.target = PathField("Where to write", self._ask_for_target)
        self.base = ConfigField("Base config", BASE_HINT)
        self.write = primary_button("Hand over")
        self.progress = ProgressRow(self.command)
        self.reveal = link_button("Open the folder")
        self.result = Label()

        fields = form()
        fields.addRow("Pack as", row(self.as_zip, self.as_folder, None))
        fields.addRow("Write to", self.target)
        fields.addRow("Base config", self.base)
        contents = QGridLayout()
        contents.setHorizontalSpacing(20)
        contents.setColumnStretch(1, 1)
        for line, (name, meaning) in enumerate(CONTENTS.items()):
            label = QLabel(name)
            label.setFont(font(fixed=True))
            contents.addWidget(label, line, 0)
            contents.addWidget(styled(meaning, "note"), line, 1)
        column = scrolling_column(self)
        column.addWidget(self.lead)
        column.addLayout(fields)
        column.addLayout(row(self.write, self.progress, self.reveal, stretched=self.progress))
        column.addWidget(self.result)
        column.addSpacing(6)
        column.addWidget(styled("What it holds", "heading"))
        column.addLayout(contents)
        column.addStretch()

        self.as_zip.toggled.connect(self._on_packing)
        self.target.field.textEdited.connect(self._on_typed_target)
        self.write.clicked.connect(self._start)
        self.reveal.clicked.connect(self._open_folder)
        self.command.logged.connect(context.logged)
        self.command.changed.connect(self._enable)
        self.command.succeeded.connect(self._on_written)

    def refresh(self) -> None:
        current = self.context.library.current
        if current is None:
            self.lead.setText(NO_ATLAS)
        else:
            self.lead.setText(
                f"Pack {current.atlas.card.title} for a colleague, who needs only their own Accel-Sim build."
            )
            self.target.suggest(f"{current.path.stem}-accel-sim{ZIP * self.as_zip.isChecked()}")
        self.command.clear_message()
        self.result.say("")
        self.reveal.hide()
        self._enable()

    def _enable(self) -> None:
        self.write.setEnabled(self.context.library.current is not None and not self.command.running)

    def _ask_for_target(self, field: PathField) -> str:
        if self.as_zip.isChecked():
            return ask_for_new_file(field, f"Zip files (*{ZIP})", ZIP)
        return QFileDialog.getExistingDirectory(self, "Folder to write into")

    def _on_packing(self, zipped: bool) -> None:
        """The name's ending decides between a zip file and a folder, so it follows the buttons."""
        name = self.target.field.text().strip()
        if name and name.lower().endswith(ZIP) != zipped:
            self.target.rename(name.rstrip("/\\") + ZIP if zipped else name[: -len(ZIP)])

    def _on_typed_target(self) -> None:
        zipped = (self.target.path or Path()).suffix.lower() == ZIP
        self.as_zip.blockSignals(True)
        (self.as_zip if zipped else self.as_folder).setChecked(True)
        self.as_zip.blockSignals(False)

    def _start(self) -> None:
        current = self.context.library.current
        if current is None or self.target.path is None:
            self.result.say("Name the zip file or the folder to write.", warning=True)
            return
        target = self.target.path.absolute()
        there = existing_paths(target)
        if there and not confirm(
            self, "Replace files", f"This replaces {name_files(there)}. Go on?", "Replace"
        ):
            return
        base = [word for path in self.base.paths for word in ("--base", str(path.absolute()))]
        self._written = target
        self.result.say("")
        self.reveal.hide()
        arguments = ["hand-over", str(current.path), "-o", str(target), *base, *["--force"] * bool(there)]
        self.command.start(arguments, "Writing the configs and drawing the report…")

    def _on_written(self, lines: list[str]) -> None:
        summary = [line for line in lines if not line.startswith("Wrote ")]
        self.result.say("\n".join([f"Wrote {self._written}", *summary]))
        self.reveal.show()

    def _open_folder(self) -> None:
        folder = self._written if self._written.is_dir() else self._written.parent
        QDesktopServices.openUrl(QUrl.fromLocalFile(folder))
