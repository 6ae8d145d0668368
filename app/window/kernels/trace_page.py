"""Opens or records a trace, and explains the kernel that is chosen in it."""

import shlex
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QListWidget, QListWidgetItem, QPushButton

from gematlas.app.window.kernels.page import KernelPage
from gematlas.app.window.kernels.recording import Recording
from gematlas.app.window.kernels.trace_dialog import TRACE_FILES, TraceDialog
from gematlas.app.window.kernels.trace_export import TraceExport
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Progress, Task
from gematlas.app.window.widgets.layouts import row, styled
from gematlas.app.window.widgets.plain import complain, narrow_list, primary_button, tool_tip
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data.traces import Trace, bundled_traces, open_trace
from gematlas.atlas_data.util.text import one_line, short_name

NO_TRACE = (
    "No trace is open. Trace a program on this machine's card, or open a file that “gematlas trace” wrote on "
    "another. For a kernel that is not written yet, go to Pattern."
)
FIRST_TRACE = "triton-gemm"
MIN_KERNELS_TO_SEARCH = 8
MAX_COMMAND_CHARACTERS = 120


@dataclass(frozen=True)
class OpenTrace:
    path: Path
    trace: Trace
    file: ExitStack
    """The file stays open, because requests are read from it whenever the model runs."""


def _open(path: Path, _: Progress) -> OpenTrace:
    file = ExitStack()
    opened = OpenTrace(path, file.enter_context(open_trace(path)), file)
    # HDF5 crashes if it has to close a Python stream itself, after the interpreter has ended.
    weakref.finalize(opened, file.close)
    return opened


class TracePage(KernelPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context, "Kernel list")
        self.opened: OpenTrace | None = None
        self.reading, self.recording = Task(self), Recording(self)
        self.dialog = TraceDialog(self, context, self.recording)
        self.record, self.browse = primary_button("Trace a program…"), QPushButton("Open…")
        self.browse.setToolTip("Open a trace file")
        self.traces, self.about = narrow_list("Trace"), styled("", "note")
        self.search = QLineEdit(placeholderText="Search the kernels", clearButtonEnabled=True)
        self.kernels, self.export = QListWidget(), TraceExport()
        self._lay_out_inputs()
        for name, path in bundled_traces().items():
            self.traces.addItem(f"{name} (bundled)", str(path))
        self.traces.setCurrentIndex(-1)

        self.record.clicked.connect(self._show_dialog)
        self.browse.clicked.connect(self._ask_for_file)
        self.traces.activated.connect(self._on_pick)
        self.search.textChanged.connect(self._filter)
        self.kernels.currentRowChanged.connect(self._on_kernel)
        self.reading.succeeded.connect(self._on_read)
        self.reading.changed.connect(self._on_reading)
        self.recording.succeeded.connect(self._on_recorded)
        self.recording.logged.connect(context.logged)
        if self.traces.count():
            self._on_pick(max(self.traces.findText(f"{FIRST_TRACE} (bundled)"), 0))

    def _lay_out_inputs(self) -> None:
        self.traces.setPlaceholderText("No trace is open")
        self.search.setAccessibleName("Search the kernels")
        self.kernels.setUniformItemSizes(True)
        self.kernels.setAccessibleName("Kernels of the trace")
        self.kernels.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.inputs.addLayout(row(self.record, self.browse, stretched=self.record))
        for widget in (self.traces, self.about, self.search):
            self.inputs.addWidget(widget)
        self.inputs.addWidget(self.kernels, 1)
        self.inputs.addWidget(self.export)
        self.search.hide()
        self.show_progress(ProgressRow(self.recording, hide_when_quiet=True))
        self.show_progress(ProgressRow(self.reading, hide_when_quiet=True))

    def open_trace(self, path: Path) -> None:
        """Reads a trace file. If that fails, the page stays as it is."""
        self.reading.start(partial(_open, path.absolute()), f"Reading {one_line(path.name)}…")

    def without_subject(self) -> str:
        if self.opened is not None:
            return " ".join(["The trace holds no kernel.", *self.opened.trace.notes])
        return "" if self.reading.running else NO_TRACE

    def qualifications(self) -> list[str]:
        trace, atlas = self.opened.trace if self.opened else None, self.context.library.atlas
        if trace is None or atlas is None:
            return []
        elsewhere = (
            f"The trace comes from {trace.card}. A library may pick other kernels on this atlas's card."
        )
        return [*trace.notes, *[elsewhere] * (trace.card != atlas.card.name)]

    def _show_dialog(self) -> None:
        self.dialog.show()
        self.dialog.raise_()

    def _ask_for_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open a trace", "", TRACE_FILES)[0]:
            self.open_trace(Path(name))

    def _on_pick(self, index: int) -> None:
        self.open_trace(Path(self.traces.itemData(index)))

    def _on_recorded(self, path: Path) -> None:
        # After a failure the dialog stays, because it shows the program's output.
        if self.recording.complete:
            self.dialog.hide()
        self.open_trace(path)

    def _on_reading(self) -> None:
        if self.reading.failed:
            complain(self, "Cannot open the trace", self.reading.message)
            self.reading.clear_message()
        elif not self.reading.running:
            self.traces.setCurrentIndex(self.traces.findData(str(self.opened.path)) if self.opened else -1)
            if self.opened is None:
                self.explain(None)

    def _on_read(self, opened: OpenTrace) -> None:
        earlier, self.opened, trace = self.opened, opened, opened.trace
        if self.traces.findData(str(opened.path)) < 0:
            self.traces.addItem(one_line(opened.path.name), str(opened.path))
        self.traces.setCurrentIndex(self.traces.findData(str(opened.path)))
        self.traces.setToolTip(tool_tip(str(opened.path)))
        command, count = shlex.join(trace.command), len(trace.kernels)
        cut = command[:MAX_COMMAND_CHARACTERS] + "…" * (len(command) > MAX_COMMAND_CHARACTERS)
        self.about.setText(f"{count:,} launch{'es' * (count != 1)} on {trace.card}, from: {cut}")
        self.explain(None)
        self.export.offer(opened.path, trace)
        self._list_kernels(trace)
        if earlier is not None:
            earlier.file.close()

    def _list_kernels(self, trace: Trace) -> None:
        """Selects the kernel with the most requests, which is the likeliest to matter."""
        self.kernels.blockSignals(True)
        self.kernels.clear()
        requests = [int(kernel.block_requests.sum()) for kernel in trace.kernels]
        for number, (kernel, count) in enumerate(zip(trace.kernels, requests, strict=True), 1):
            name, marked = short_name(kernel.name), ", incomplete" * bool(kernel.missing)
            item = QListWidgetItem(f"{number}. {name}\n{count:,} requests{marked}", self.kernels)
            grid = " × ".join(map(str, kernel.grid))
            item.setToolTip(tool_tip(f"{name}\nA grid of {grid} blocks, each of {kernel.threads} threads"))
        self.kernels.blockSignals(False)
        self.search.clear()
        self.search.setVisible(len(requests) >= MIN_KERNELS_TO_SEARCH)
        if requests:
            self.kernels.setCurrentRow(requests.index(max(requests)))

    def _filter(self, text: str) -> None:
        for index, kernel in enumerate(self.opened.trace.kernels if self.opened else ()):
            self.kernels.setRowHidden(index, text.strip().casefold() not in kernel.name.casefold())

    def _on_kernel(self, index: int) -> None:
        if self.opened is not None and index >= 0:
            self.explain(self.opened.trace.kernels[index])
            self.export.choose(index)
