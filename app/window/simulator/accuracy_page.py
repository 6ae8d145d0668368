"""The accuracy view, with buttons that make its studies by running `bench` and `simulate`."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog, QPushButton, QVBoxLayout, QWidget

from gematlas.app.views.names import VIEWS
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Command
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.layouts import row
from gematlas.app.window.widgets.plain import narrow_list
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data.model.atlas import TRACED_STUDY

_BUNDLED_WITH_TRACED_STUDY = "h200"
RELOAD_MS = 10_000
"""A study runs for many minutes, and its results so far are shown this often."""


class AccuracyPage(QWidget):
    def __init__(self, context: WindowContext) -> None:
        super().__init__()
        self._library, self._devices, self._opener = context.library, context.devices, context.opener
        self.view = ViewPage(VIEWS["accuracy"], context.library)
        self.command = Command(self)
        self.bench = QPushButton("Time workloads on")
        self.device = narrow_list("Card to time the workloads on")
        self.device.setPlaceholderText("No card here")
        self.simulate = QPushButton("Simulate workloads…")
        self.simulate_operators = QPushButton("Simulate operators…")
        self.open_traced = QPushButton(f"Open the traced study of {_BUNDLED_WITH_TRACED_STUDY}")
        self.open_traced.setToolTip("This atlas has no study on SASS traces of library operators.")
        self.open_traced.setMinimumWidth(1)  # It shrinks, so that it never widens a small window.
        self.progress = ProgressRow(self.command)
        self._writing: Path | None = None
        """The atlas that the running command adds to."""
        self._last_change = 0
        self._simulator = ""
        self._reload_timer = QTimer(self, interval=RELOAD_MS)

        buttons = self.bench, self.device, self.simulate, self.simulate_operators, self.open_traced
        controls = row(*buttons, self.progress, stretched=self.progress)
        controls.setContentsMargins(12, 10, 12, 0)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(controls)
        column.addWidget(self.view, 1)

        context.connect_view(self.view)
        self.bench.clicked.connect(self._time_workloads)
        self.simulate.clicked.connect(lambda: self._ask_for_simulator())
        self.simulate_operators.clicked.connect(self._ask_for_operators)
        self.open_traced.clicked.connect(lambda: self._opener.open(_BUNDLED_WITH_TRACED_STUDY))
        self.command.logged.connect(context.logged)
        self.command.changed.connect(self._on_change)
        self._reload_timer.timeout.connect(self._reload)
        self._devices.changed.connect(self._list_cards)
        self._list_cards()

    def _list_cards(self) -> None:
        chosen = self.device.currentData()
        self.device.clear()
        for target in self._devices.targets:
            if not (target.remote or target.simulated):
                self.device.addItem(target.label, target.device)
        self.device.setCurrentIndex(max(self.device.findData(chosen), 0))
        self._enable()

    def _enable(self) -> None:
        current = self._library.current
        writable = current is not None and not current.bundled
        ready = writable and not self.command.running
        has_traced = current is not None and TRACED_STUDY in current.atlas.records
        self.open_traced.setVisible(not (has_traced or self.command.running))
        self.simulate.setEnabled(ready)
        self.simulate_operators.setEnabled(ready)
        for widget in (self.bench, self.device):
            widget.setEnabled(ready and self.device.count() > 0)
        for button in (self.bench, self.simulate, self.simulate_operators):
            button.setToolTip("" if writable else "A study is written into an atlas file of your own.")

    def _time_workloads(self) -> None:
        self._start("bench", "--device", self.device.currentData())

    def _ask_for_operators(self) -> None:
        title = "The trace that “gematlas trace-operators” wrote"
        if trace := QFileDialog.getOpenFileName(self, title, "", "Traces (*.h5);;All files (*)")[0]:
            self._ask_for_simulator(trace)

    def _ask_for_simulator(self, *trace: str) -> None:
        title = "The folder in which Accel-Sim 1.x was built"
        if folder := QFileDialog.getExistingDirectory(self, title, self._simulator):
            self._simulator = folder
            self._start("simulate", *trace, "--accel-sim", folder, "--held-out")

    def _start(self, command: str, *options: str) -> None:
        if self._library.current is not None:
            self._writing = self._library.current.path
            self._reload_timer.start()
            self.command.start([command, str(self._writing), *options, "--events"])

    def _on_change(self) -> None:
        if not self.command.running:
            self._reload_timer.stop()
            self._reload()
        self._enable()

    def _reload(self) -> None:
        """Reads the atlas again if it has changed and is still open. The command reports a lost file."""
        if self._writing and self._writing in [item.path for item in self._library.opened]:
            with suppress(OSError):
                if (changed := self._writing.stat().st_mtime_ns) != self._last_change:
                    self._last_change = changed
                    self._opener.open(self._writing, show=False)
