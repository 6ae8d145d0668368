"""Exports the open trace's kernels as SASS traces for Accel-Sim."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import (
    QDialog,
    QPlainTextEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.views.theme import font
from gematlas.app.window.kernels.job_dialog import lay_out_job
from gematlas.app.window.simulator.export_page import name_files
from gematlas.app.window.state.work import Progress, Task
from gematlas.app.window.widgets.files import PathField, ask_for_folder
from gematlas.app.window.widgets.layouts import form
from gematlas.app.window.widgets.plain import Label, confirm, narrow_list, primary_button
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data.accel_sim.traces.export import file_names, write_traces
from gematlas.atlas_data.accel_sim.traces.notes import notes_text
from gematlas.atlas_data.accel_sim.traces.report import NOTES, Report
from gematlas.atlas_data.traces import Trace, open_trace
from gematlas.atlas_data.util.text import one_line, short_name

SIZE = (900, 600)
ABOUT = (
    "Writes each warp's instructions as SASS traces that an unmodified Accel-Sim 1.x runs. Opcodes that it "
    "lacks are replaced by others, and the notes list every such lowering."
)
NO_INSTRUCTIONS = "This trace has no instructions to export. Trace the program again, and record them too."


def _write(source: Path, numbers: list[int], folder: Path, progress: Progress) -> tuple[Path, Report]:
    """Opens the file anew, because the page closes its own when another trace is picked."""
    with open_trace(source) as trace:
        return folder, write_traces([trace.kernels[number] for number in numbers], folder, progress=progress)


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export for Accel-Sim")
        self.task, self._source = Task(self), Path()
        self.kernels, self.folder = narrow_list("Kernels"), PathField("Folder to export to", ask_for_folder)
        self.write, self.dismiss = primary_button("Export"), QPushButton("Close")
        self.outcome = Label()
        self.notes = QPlainTextEdit(readOnly=True, placeholderText="The export's notes appear here.")
        self._lay_out()

        self.write.clicked.connect(self._start)
        self.dismiss.clicked.connect(self.close)
        self.task.changed.connect(self._enable)
        self.task.succeeded.connect(self._on_written)

    def _lay_out(self) -> None:
        self.notes.setAccessibleName("The export's notes")
        self.notes.setFont(font(fixed=True))
        self.notes.setTabChangesFocus(True)
        fields, progress = form(), ProgressRow(self.task)
        fields.addRow("Kernels", self.kernels)
        fields.addRow("Folder", self.folder)
        lay_out_job(self, ABOUT, fields, self.outcome, self.notes, (self.write, progress, self.dismiss))
        self.outcome.hide()
        self.resize(*SIZE)

    def show_for(self, source: Path, trace: Trace, chosen: int) -> None:
        """While an export runs, the dialog keeps showing that one."""
        if not self.task.running:
            if source != self._source:
                self.outcome.say("")
                self.notes.clear()
            self._source, count = source, len(trace.kernels)
            self.kernels.clear()
            if count > 1:
                self.kernels.addItem(f"All {count:,} launches", list(range(count)))
            self.kernels.addItem(
                f"{chosen + 1}. {short_name(one_line(trace.kernels[chosen].name))}", [chosen]
            )
            self.folder.suggest(f"{source.stem}-accel-sim")
        self.show()
        self.raise_()

    def _enable(self) -> None:
        for widget in (self.kernels, self.folder, self.write):
            widget.setEnabled(not self.task.running)

    def _start(self) -> None:
        if self.folder.path is None:
            self.outcome.say("Name the folder to write to.", warning=True)
            return
        folder, numbers = self.folder.path.absolute(), self.kernels.currentData()
        there = [folder / name for name in file_names(len(numbers)) if os.path.lexists(folder / name)]
        question = f"{folder} already holds {name_files(there)}. Replace?"
        if not there or confirm(self, "Replace files", question, "Replace"):
            self.outcome.say("")
            self.notes.clear()
            self.task.start(partial(_write, self._source, numbers, folder), "Writing the traces…")

    def _on_written(self, result: tuple[Path, Report]) -> None:
        folder, report = result
        count = len(report.kernels)
        wrote = f"Wrote {count:,} kernel{'s' * (count != 1)} and {NOTES} in {folder}."
        left_out = f" {len(report.refused):,} could not be exported, and the notes say why."
        if approximate := sum(bool(kernel.approximations) for kernel in report.kernels):
            wrote += (
                f" {approximate:,} {'is' if approximate == 1 else 'are'} approximate, as the notes explain."
            )
        self.outcome.say(wrote + left_out * bool(report.refused), warning=bool(report.refused or approximate))
        self.notes.setPlainText(notes_text(report))


class TraceExport(QWidget):
    """The button that opens the dialog, with the reason if it cannot."""

    def __init__(self) -> None:
        super().__init__()
        self.button, self.reason = QPushButton("Export for Accel-Sim…"), Label()
        self.dialog = ExportDialog(self)
        self._offered: tuple[Path, Trace] | None = None
        self._chosen = 0
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.button)
        column.addWidget(self.reason)
        self.button.setEnabled(False)
        self.reason.hide()
        self.button.clicked.connect(self._show_dialog)

    def offer(self, source: Path, trace: Trace) -> None:
        possible = any(kernel.recording for kernel in trace.kernels)
        self._offered, self._chosen = (source, trace), 0
        self.button.setEnabled(possible)
        self.reason.say("" if possible else NO_INSTRUCTIONS)
        if not self.dialog.task.running:
            self.dialog.hide()

    def choose(self, kernel: int) -> None:
        self._chosen = kernel

    def _show_dialog(self) -> None:
        if self._offered:
            self.dialog.show_for(*self._offered, self._chosen)
