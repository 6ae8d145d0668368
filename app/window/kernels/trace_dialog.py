"""The dialog that traces a program on a card of this machine."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QCheckBox, QDialog, QLabel, QLineEdit, QPlainTextEdit, QPushButton, QWidget

from gematlas.app.views.theme import font
from gematlas.app.window.kernels.job_dialog import lay_out_job
from gematlas.app.window.kernels.recording import Recording, TraceRequest, split_command
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.files import PathField, ask_for_folder, ask_for_new_file
from gematlas.app.window.widgets.layouts import form, row
from gematlas.app.window.widgets.number_box import NumberBox
from gematlas.app.window.widgets.plain import Label, confirm, primary_button
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.traces import is_trace

TRACE_FILES = "Traces (*.h5 *.hdf5);;All files (*)"
SIZE = (760, 560)
BOX_WIDTH = 90
DEFAULT_COUNT = 20
"""A training loop launches kernels without end, and each traced launch is many times slower."""
MAX_LAUNCHES = 2**31 - 1
MAX_OUTPUT_LINES = 2000
MAX_OUTPUT_CHARACTERS = 20_000
"""Of one piece of output. Only its end is shown."""
ABOUT = (
    "Your program runs unchanged on this machine's card, in its own Python environment. It may use PyTorch, "
    "Triton or CuPy. Traced kernels run slower, so pick the few that matter."
)


class TraceDialog(QDialog):
    def __init__(self, parent: QWidget, context: WindowContext, recording: Recording) -> None:
        super().__init__(parent)
        self.setWindowTitle("Trace a program")
        self._context, self._recording = context, recording
        self.command = QLineEdit(placeholderText="python train.py --batch 8, or ~/venv/bin/python train.py")
        self.folder = PathField("Working folder", ask_for_folder)
        self.kernel = QLineEdit(placeholderText="A regular expression, such as gemm|attn. Empty means all")
        self.skip, self.count = NumberBox(), NumberBox()
        self.output = PathField("Trace to write", partial(ask_for_new_file, kinds=TRACE_FILES, suffix=".h5"))
        self.pages = QCheckBox("Record where the pages lie. The current atlas must come from this very card")
        self.instructions = QCheckBox(
            "Record the instructions too, for Accel-Sim. The program then runs twice"
        )
        self.run, self.dismiss = primary_button("Trace"), QPushButton("Close")
        self.progress, self.problem = ProgressRow(recording), Label()
        self.log = QPlainTextEdit(readOnly=True, placeholderText="The program's output appears here.")
        self._lay_out()
        self.folder.fill(str(Path.cwd()))
        self.output.fill("trace.h5")

        self.run.clicked.connect(self._start)
        self.dismiss.clicked.connect(self.close)
        recording.printed.connect(self._append)
        for changed in (recording.changed, context.library.changed, context.devices.changed):
            changed.connect(self._update_controls)
        self._update_controls()

    def _lay_out(self) -> None:
        for widget, name in (
            (self.command, "Command"),
            (self.kernel, "Kernels"),
            (self.skip, "Launches to skip"),
            (self.count, "Launches to trace"),
            (self.log, "The program's output"),
        ):
            widget.setAccessibleName(name)
        for box in (self.skip, self.count):
            box.setRange(int(box is self.count), MAX_LAUNCHES)
            box.setFixedWidth(BOX_WIDTH)
        self.count.setValue(DEFAULT_COUNT)
        self.log.setMaximumBlockCount(MAX_OUTPUT_LINES)
        self.log.setFont(font(fixed=True))
        self.log.setTabChangesFocus(True)
        fields = form()
        fields.addRow("Command", self.command)
        fields.addRow("Working folder", self.folder)
        fields.addRow("Kernels", self.kernel)
        fields.addRow(
            "Launches", row(QLabel("Skip"), self.skip, QLabel("and trace at most"), self.count, None)
        )
        fields.addRow("Trace to write", self.output)
        fields.addRow("", self.instructions)
        fields.addRow("", self.pages)
        lay_out_job(self, ABOUT, fields, self.problem, self.log, (self.run, self.progress, self.dismiss))
        self.resize(*SIZE)

    def _update_controls(self) -> None:
        current, devices, idle = (
            self._context.library.current,
            self._context.devices,
            not self._recording.running,
        )
        for widget in (self.command, self.folder, self.kernel, self.skip, self.count, self.output, self.run):
            widget.setEnabled(idle)
        self.instructions.setEnabled(idle)
        card = current.atlas.card if current and not current.bundled else None
        measured = card is not None and not (card.simulated or card.hypothetical)
        self.pages.setEnabled(idle and measured)
        self.pages.setChecked(self.pages.isChecked() and measured)
        # Only the tracer can tell for sure, so the lack of a card does not disable the button.
        self.problem.say(devices.problem.partition("\n")[0] * idle, warning=True)

    def _request(self) -> TraceRequest:
        variables, command = split_command(self.command.text())
        folder, current = (self.folder.path or Path()).absolute(), self._context.library.current
        # Unlike those of Path, these functions do not raise an error for a name that is too long.
        if not os.path.isdir(folder):  # noqa: PTH112
            raise GemAtlasError(f"The working folder {folder} does not exist.")
        if self.output.path is None:
            raise GemAtlasError("Name the trace to write.")
        output = folder / self.output.path
        if os.path.lexists(output) and not is_trace(output):
            raise GemAtlasError(f"{output} exists and is not a trace. Name another file.")
        selection = self.kernel.text().strip(), self.skip.value(), self.count.value()
        atlas = current.path if current and self.pages.isChecked() else None
        return TraceRequest(
            command, variables, folder, output, *selection, atlas, self.instructions.isChecked()
        )

    def _start(self) -> None:
        for box in (self.skip, self.count):
            box.interpretText()
        try:
            request = self._request()
        except GemAtlasError as error:
            self.problem.say(str(error), warning=True)
            return
        question = f"{request.output} exists. Replace it?"
        if not os.path.lexists(request.output) or confirm(self, "Replace file", question, "Replace"):
            self.log.clear()
            self._recording.start(request)

    def _append(self, text: str) -> None:
        self.log.moveCursor(QTextCursor.MoveOperation.End)
        self.log.insertPlainText(text[-MAX_OUTPUT_CHARACTERS:])
        self.log.ensureCursorVisible()
