"""The eviction timeline, with the means to run its sequence on a device."""

import json
import shlex
from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from gematlas.app.views.evictions import TYPED
from gematlas.app.views.evictions.replays import sequence_text
from gematlas.app.views.names import VIEWS
from gematlas.app.window.state.child import Child
from gematlas.app.window.state.devices import Devices, twin_of
from gematlas.app.window.state.library import Library
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.plain import Label, narrow_list
from gematlas.atlas_data.cache.sequences import parse


class EvictionsPage(ViewPage):
    logged = Signal(str)

    def __init__(self, library: Library, devices: Devices) -> None:
        super().__init__(VIEWS["evictions"], library)
        self.device = narrow_list()
        self.run = QPushButton("Run on")
        self.message = Label()
        self.child = Child(self)
        self._devices = devices
        self._chosen_device = ""
        self._printed = ""
        self._running = False
        self._asked_of = library.current
        self.device.setMinimumWidth(14 * self.fontMetrics().height())
        self.device.setAccessibleName("Device to run the sequence on")
        self.message.setMargin(8)
        runner = QWidget()
        row = QHBoxLayout(runner)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.run)
        row.addWidget(self.device)
        self.bar.append(runner)
        self._column.insertWidget(self._column.indexOf(self.bar) + 1, self.message)
        self.run.clicked.connect(self._run_or_stop)
        self.device.activated.connect(self._remember_device)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self.drawn.connect(self._enable)
        devices.changed.connect(self._list_devices)
        self._list_devices()
        self.message.say("")

    def _list_devices(self) -> None:
        """Until the user chooses, the device is the current atlas's card or, without that, its twin."""
        self.device.clear()
        for target in self._devices.targets:
            if not target.remote:
                self.device.addItem(target.label, target.device)
        preferred = [self._chosen_device]
        if (current := self._library.current) is not None:
            card = None if current.atlas.card.hypothetical else self._devices.source_of(current)
            preferred += [
                card.device if card else "",
                twin_of(current).device,
            ]
        self.device.setCurrentIndex(next((at for at in map(self.device.findData, preferred) if at >= 0), 0))

    def _remember_device(self) -> None:
        self._chosen_device = self.device.currentData()

    def _enable(self) -> None:
        self.run.setText("Cancel" if self._running else "Run on")
        self.run.setEnabled(self._running or self.figure is not None)
        self.device.setEnabled(not self._running)

    def redraw(self) -> None:
        # The last run says nothing about the card of another atlas.
        if self._library.current is not self._asked_of:
            self.values.pop("observation", None)
        super().redraw()

    def set_values(self, values: Mapping[str, str]) -> None:
        """A new step leaves the timeline where it is, unless that step is out of view."""
        if "step" in values and self.figure is not None and (scroll := self.figure.scrolling):
            shown = map(str, range(scroll.first + 1, scroll.first + scroll.shown + 1))
            values = {scroll.key: str(scroll.first + 1) if values["step"] in shown else "", **values}
        super().set_values(values)

    def _forget_position(self) -> None:
        for key in ("step", "from"):
            self.values.pop(key, None)

    def _on_pick(self, label: str, word: str) -> None:
        if word == TYPED:
            return
        if label in ("Cache", "Sequence"):
            self.values.clear()
        super()._on_pick(label, word)

    def _on_typed(self, key: str, text: str) -> None:
        if key == "sequence" and text.strip() != self.chosen["Edit"]:
            self._forget_position()
            self.message.say("")
        super()._on_typed(key, text)

    def _run_or_stop(self) -> None:
        if self._running:
            self._running = False
            self.child.stop()
            self.run.setEnabled(False)
            return
        self._on_typed("sequence", self.bar.fields["Edit"].text())
        self._asked_of = self._library.current
        if self.figure is None or self._asked_of is None or not self.chosen["Edit"]:
            return
        self._printed, self._running = "", True
        self.message.say(f"Finding a set and running the sequence on {self.device.currentText()}…")
        self._enable()
        where = ["--cache", self.chosen["Cache"], "--device", self.device.currentData()]
        sequence = sequence_text(parse(self.chosen["Edit"]))
        arguments = ["replay", str(self._asked_of.path), sequence, *where]
        self.logged.emit(shlex.join(["gematlas", *arguments]))
        self.child.start([*arguments, "--json"])

    def _on_line(self, line: str) -> None:
        self._printed += line

    def _on_end(self, cause: str) -> None:
        """The command also fails when the device contradicts the model, so any answer counts."""
        cancelled, self._running = not self._running, False
        try:
            json.loads(self._printed)["accesses"]
        except (ValueError, KeyError, TypeError):
            self.message.say(
                "Cancelled." if cancelled else f"The sequence did not run. {cause}", warning=not cancelled
            )
        else:
            self.message.say("")
            if self._library.current is self._asked_of:
                self._forget_position()
                self.set_values({"observation": self._printed})
        self.logged.emit(self.message.text() or "The sequence ran.")
        self._enable()
