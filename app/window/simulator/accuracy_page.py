"""The accuracy view, with the means to make its study: `bench` and `simulate` as child processes."""

import shlex
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QHBoxLayout, QProgressBar, QPushButton

from gematlas.app.views.names import VIEWS
from gematlas.app.window.state.child import Child
from gematlas.app.window.state.devices import Devices
from gematlas.app.window.state.library import Library
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.plain import Label, narrow_list
from gematlas.atlas_data import GemAtlasError
from gematlas.engine.run.events import Event, Kind

_RELOAD_MS = 10_000
_ENDINGS = {Kind.DONE: "Done.", Kind.CANCELLED: "Cancelled. What had finished is kept."}


class AccuracyPage(ViewPage):
    logged = Signal(str)

    def __init__(self, library: Library, devices: Devices) -> None:
        super().__init__(VIEWS["accuracy"], library)
        self.bench = QPushButton("Time workloads on")
        self.device = narrow_list()
        self.simulate = QPushButton("Simulate…")
        self.cancel = QPushButton("Cancel")
        self.progress = QProgressBar()
        self.message = Label()
        self.child = Child(self)
        self._devices = devices
        self._writing: Path | None = None
        """The atlas of the command that runs."""
        self._verdict: Event | None = None
        self._last_change = 0
        self._simulator = ""
        self._reloading = QTimer(self, interval=_RELOAD_MS)
        self.device.setAccessibleName("Card to time the workloads on")
        self.device.setPlaceholderText("No card here")
        self.device.setMinimumWidth(14 * self.fontMetrics().height())
        self.progress.setMaximumWidth(12 * self.fontMetrics().height())

        row = QHBoxLayout()
        row.setContentsMargins(8, 4, 8, 4)
        row.setSpacing(6)
        for widget in (self.bench, self.device, self.simulate, self.cancel, self.progress):
            row.addWidget(widget)
        row.addWidget(self.message, 1)
        row.addStretch()
        self._column.insertLayout(0, row)

        self.bench.clicked.connect(lambda: self._start("bench", "--device", self.device.currentData()))
        self.simulate.clicked.connect(self._ask_for_simulator)
        self.cancel.clicked.connect(self._stop)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._reloading.timeout.connect(self._reload)
        devices.changed.connect(self._list_cards)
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
        current, running = self._library.current, self._writing is not None
        ready = current is not None and not current.bundled and not running
        self.simulate.setEnabled(ready)
        for widget in (self.bench, self.device):
            widget.setEnabled(ready and self.device.count() > 0)
        for button in (self.bench, self.simulate):
            button.setToolTip(
                "" if ready or running else "A study is written into an atlas file of your own."
            )
        self.cancel.setVisible(running)
        self.progress.setVisible(running)

    def _ask_for_simulator(self) -> None:
        title = "The folder in which Accel-Sim 1.x was built"
        if folder := QFileDialog.getExistingDirectory(self, title, self._simulator):
            self._simulator = folder
            self._start("simulate", "--accel-sim", folder, "--held-out")

    def _start(self, command: str, *options: str) -> None:
        if self._library.current is None:
            return
        self._writing, self._verdict = self._library.current.path, None
        arguments = [command, str(self._writing), *options]
        self.logged.emit(shlex.join(["gematlas", *arguments]))
        self.message.say("Starting…")
        self.progress.setValue(0)
        self._enable()
        self._reloading.start()
        self.child.start([*arguments, "--events"])

    def _stop(self) -> None:
        self._verdict = self._verdict or Event(Kind.CANCELLED)
        self.message.say("Stopping…")
        self.child.stop()

    def _on_line(self, line: str) -> None:
        try:
            event = Event.from_json(line)
        except ValueError:
            return
        if event.kind in (*_ENDINGS, Kind.FAILED):
            self._verdict = event
        elif event.kind is Kind.PROGRESS:
            self.progress.setValue(round(100 * event.fraction))
            self.message.say(event.message)
        elif event.message:
            self.logged.emit(f"{event.probe}: {event.message}" if event.probe else event.message)

    def _reload(self) -> None:
        """If the atlas has changed and is still open. If its file is gone, the command says so."""
        if self._writing and self._writing in [item.path for item in self._library.opened]:
            with suppress(GemAtlasError, OSError):
                if (changed := self._writing.stat().st_mtime_ns) != self._last_change:
                    self._last_change = changed
                    self._library.open(self._writing, show=False)

    def _on_end(self, cause: str) -> None:
        self._reloading.stop()
        self._reload()
        verdict = self._verdict or Event(Kind.FAILED, message=f"The run broke off. {cause}")
        if verdict.kind is Kind.DONE and cause:
            # A command fails after its last event if some of its results are inconclusive.
            verdict = Event(Kind.FAILED, message=cause.splitlines()[-1])
        self.message.say(_ENDINGS.get(verdict.kind, verdict.message), warning=verdict.kind is Kind.FAILED)
        self.logged.emit(self.message.text())
        self._writing = None
        self._enable()
