"""Shows the files of one export format, and writes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtWidgets import QPlainTextEdit, QPushButton

from gematlas.app.views.theme import font
from gematlas.app.window.simulator.config_field import BASE_HINT, ConfigField
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Task
from gematlas.app.window.widgets.files import PathField, ask_for_folder
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, form, page_column, row, styled
from gematlas.app.window.widgets.plain import Label, confirm, narrow_list, primary_button
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data import Atlas, GemAtlasError
from gematlas.atlas_data.accel_sim.export.overlay import Overlay, lay_over
from gematlas.atlas_data.accel_sim.export.summary import export_summary
from gematlas.atlas_data.formats import FORMATS, Format, existing_files, stale_warning, write_files

MAX_PREVIEW_CHARACTERS = 200_000
MAX_PREVIEW_COLUMNS = 400
"""Qt takes seconds to lay out a line of a megabyte, so the preview of a long file is cut short."""
FILE_NAME_CHARACTERS = 28
MAX_NAMED_FILES = 4
"""A message names this many files, and counts the rest."""


@dataclass(frozen=True)
class Export:
    files: dict[str, str]
    base: Sequence[Path]
    overlay: Overlay | None = None


def _prepare(chosen: Format, atlas: Atlas, base: Sequence[Path]) -> Export:
    files = chosen.files(atlas)
    if chosen.dialect and base:
        overlay = lay_over(files, chosen.dialect, base)
        return Export(overlay.files, base, overlay)
    return Export(files, base)


def _write_export(export: Export, folder: Path, overwrite: bool) -> str:
    """Writes the files, and returns the message for the user."""
    written = write_files(export.files, folder, overwrite=overwrite)
    return f"Wrote {name_files(written)} in {folder}\n{stale_warning(export.files, folder)}".strip()


def _shortened(text: str) -> str:
    shown = "\n".join(line[:MAX_PREVIEW_COLUMNS] for line in text[:MAX_PREVIEW_CHARACTERS].split("\n"))
    note = f"\n\n[The preview is cut short. The file has {len(text):,} characters.]"
    return shown + note * (shown != text)


def name_files(paths: Sequence[Path]) -> str:
    rest = len(paths) - MAX_NAMED_FILES
    return ", ".join(path.name for path in paths[:MAX_NAMED_FILES]) + f" and {rest} more" * (rest > 0)


class ExportPage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.task = Task(self)
        self._export: Export | None = None
        self.format = narrow_list("Format")
        for item in FORMATS.values():
            # The report has its own button, because it cannot be drawn in a thread.
            if item.name != "html":
                self.format.addItem(item.title, item.name)
        self.summary = styled("", "note")
        self.base = ConfigField("Base config", BASE_HINT)
        self.folder = PathField("Folder to export to", ask_for_folder)
        self.write = primary_button("Export")
        self.report = QPushButton("Save the report…")
        self.report.setToolTip("One HTML page with the figures, equations and findings")
        self.progress = ProgressRow(self.task)
        self.result = Label()
        self.file = narrow_list("File to preview")
        self.file.setMinimumContentsLength(FILE_NAME_CHARACTERS)
        self.preview = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.preview.setFont(font(fixed=True))
        self.preview.setAccessibleName("Preview")

        self._form = form()
        self._form.addRow("Format", row(self.format, self.summary, stretched=self.summary))
        self._form.addRow("Base config", self.base)
        self._form.addRow("Folder", self.folder)
        column = page_column(self)
        column.addLayout(self._form)
        column.addLayout(row(self.write, self.progress, self.report, stretched=self.progress))
        column.addWidget(self.result)
        column.addLayout(row(styled("Preview", "heading"), self.file, None))
        column.addWidget(self.preview, 1)

        self.format.currentIndexChanged.connect(self.invalidate)
        self.base.chosen.connect(self._on_base)
        self.file.currentIndexChanged.connect(self._show_file)
        self.write.clicked.connect(self._write)
        self.report.clicked.connect(context.report_requested)
        self.task.succeeded.connect(self._on_done)
        self.task.changed.connect(self._enable)

    def refresh(self) -> None:
        current, chosen, base = (
            self.context.library.current,
            FORMATS[self.format.currentData()],
            self.base.paths,
        )
        self.summary.say(chosen.summary)
        self._form.setRowVisible(self.base, chosen.dialect is not None)
        self._export = None
        self.file.clear()
        self.result.say("" if current else NO_ATLAS)
        self.report.setEnabled(current is not None)
        if current is None:
            self.task.discard()
        else:
            self.folder.suggest(f"{current.path.stem}-{chosen.name}")
            self.task.start(lambda _: _prepare(chosen, current.atlas, base), "Preparing the files…")
        self._enable()

    def _enable(self) -> None:
        self.write.setEnabled(self._export is not None and not self.task.running)

    def _on_base(self) -> None:
        if self._export is None or self._export.base != self.base.paths:
            self.invalidate()

    def _show_file(self) -> None:
        files = self._export.files if self._export else {}
        self.preview.setPlainText(_shortened(files.get(self.file.currentText(), "")))

    def _on_done(self, result: Export | str) -> None:
        if isinstance(result, Export):
            self._export = result
            self.file.addItems(list(result.files))
            remarks = result.overlay.remarks if result.overlay else []
            self.result.say(" ".join([*remarks, *export_summary(result.files)]))
            self._enable()
        else:
            self.result.say(result)

    def _write(self) -> None:
        self._on_base()
        if (export := self._export) is None:
            return
        if self.folder.path is None:
            self.result.say("Name the folder to write to.", warning=True)
            return
        self.result.say("")
        folder = self.folder.path.absolute()
        try:
            if export.overlay:
                export.overlay.refuse_to_replace_base(folder)
        except GemAtlasError as error:
            self.result.say(str(error), warning=True)
            return
        there = existing_files(export.files, folder)
        question = f"{folder} already holds {name_files(there)}. Replace?"
        if not there or confirm(self, "Replace files", question, "Replace"):
            self.task.start(lambda _: _write_export(export, folder, bool(there)), "Writing…")
