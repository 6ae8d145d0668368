"""Pick a device, probes and a file; run, watch and cancel."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSpinBox,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.window.probing.probe_list import LARGEST_NUMBER, ParameterForm, ProbeList
from gematlas.app.window.probing.server_dialog import ServerDialog
from gematlas.app.window.state.devices import Devices, Target
from gematlas.app.window.state.job import Job, Request, State
from gematlas.app.window.state.library import ATLAS_FILES
from gematlas.app.window.widgets.number_box import NumberBox
from gematlas.app.window.widgets.plain import Label, narrow_list, tool_tip
from gematlas.atlas_data.util.text import typed_path
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.presets import PRESETS, Preset


def _row(*widgets: QWidget) -> QHBoxLayout:
    """The first widget takes the spare width."""
    row = QHBoxLayout()
    for widget in widgets:
        row.addWidget(widget, int(widget is widgets[0]))
    return row


def _small_button(text: str, tip: str) -> QToolButton:
    button = QToolButton()
    button.setText(text)
    button.setToolTip(tip)
    return button


class RunPanel(QWidget):
    def __init__(self, job: Job, devices: Devices) -> None:
        super().__init__()
        self._job, self._devices = job, devices
        self._targets: list[Target] = []
        self._picked = ""
        """The device that the user chose. Until then the first stands: a card, if there is one."""
        self._suggested = ""
        self.device = narrow_list()
        self.search = _small_button("⟳", "Look for cards again")
        self.add_server = _small_button("Server…", "Add the cards of another machine, reached by ssh")
        self.server_dialog = ServerDialog(self, devices)
        self.device_note = Label()
        self.probes = ProbeList(job)
        self.presets = {name: _small_button(name.title(), item.summary) for name, item in PRESETS.items()}
        self.tick_none = _small_button("None", "Tick no probe")
        self.forms = {name: ParameterForm(probe) for name, probe in PROBES.items()}
        self.output = QLineEdit()
        self.browse = _small_button("…", "Choose the atlas to write")
        self.output_note = Label()
        self.seed = NumberBox()
        self.seed.setRange(0, LARGEST_NUMBER)
        self.fresh = QCheckBox("Start over")
        self.fresh.setToolTip("Measure everything again, though the same run was cut off before its end")
        self.run = QPushButton("&Run")
        self.cancel = QPushButton("Cancel")
        self.progress = QProgressBar()
        self.message = Label()
        self._lay_out()
        self._connect()
        self._list_devices()
        self._show_job()
        if PROBES:
            self.probes.setCurrentItem(next(iter(self.probes.rows.values())))

    def _lay_out(self) -> None:
        choices = QWidget()
        column = QVBoxLayout(choices)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(_row(QLabel("Device"), self.add_server))
        column.addLayout(_row(self.device, self.search))
        column.addWidget(self.device_note)
        column.addLayout(_row(QLabel("Probes"), *self.presets.values(), self.tick_none))
        self.probes.setMinimumHeight(7 * self.fontMetrics().height())
        self.probes.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        column.addWidget(self.probes, 1)
        for form in self.forms.values():
            column.addWidget(form)
            form.hide()
        scroller = QScrollArea(widgetResizable=True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(choices)

        destination = QFormLayout()
        destination.addRow("Write to", _row(self.output, self.browse))
        destination.addRow(self.output_note)
        destination.addRow("Seed", _row(self.seed, self.fresh))
        whole = QVBoxLayout(self)
        whole.addWidget(scroller, 1)
        whole.addWidget(QFrame(frameShape=QFrame.Shape.HLine, frameShadow=QFrame.Shadow.Sunken))
        whole.addLayout(destination)
        whole.addWidget(self.progress)
        whole.addWidget(self.message)
        whole.addLayout(_row(self.run, self.cancel))

    def _connect(self) -> None:
        self._devices.changed.connect(self._list_devices)
        self._job.changed.connect(self._show_job)
        self.device.activated.connect(self._on_pick)
        self.search.clicked.connect(self._devices.search)
        self.add_server.clicked.connect(self.server_dialog.open)
        self.server_dialog.accepted.connect(self._pick_server)
        for name, button in self.presets.items():
            button.clicked.connect(partial(self._apply, PRESETS[name]))
        self.tick_none.clicked.connect(lambda: self.probes.tick([]))
        self.probes.ticks_changed.connect(self._show_job)
        self.probes.selected.connect(self._show_form)
        self.output.textChanged.connect(self._show_job)
        self.browse.clicked.connect(self._browse)
        self.run.clicked.connect(self._start)
        self.cancel.clicked.connect(self._job.cancel)

    @property
    def _target(self) -> Target | None:
        return self._targets[self.device.currentIndex()] if self._targets else None

    @property
    def _output_path(self) -> Path:
        return typed_path(self.output.text()).absolute()

    def _list_devices(self) -> None:
        if self._targets != self._devices.targets:
            self._targets = self._devices.targets
            names = [target.device for target in self._targets]
            self.device.clear()
            self.device.addItems([target.label for target in self._targets])
            self.device.setCurrentIndex(names.index(self._picked) if self._picked in names else 0)
        self._show_device()

    def _on_pick(self, index: int) -> None:
        self._picked = self._targets[index].device
        self._show_device()

    def _pick_server(self) -> None:
        index = [target.device for target in self._targets].index(self.server_dialog.added)
        self.device.setCurrentIndex(index)
        self._on_pick(index)

    def _show_device(self) -> None:
        target = self._target
        if target is not None and (target.remote or target.note):
            self.device_note.say(target.note, warning=not target.simulated)
        elif self._devices.searching or self._devices.problem:
            self.device_note.say("Looking for cards…" if self._devices.searching else self._devices.problem)
        else:
            twin = target is not None and target.simulated
            self.device_note.say("A twin is software: what it gives is marked simulated." if twin else "")
        if target is not None and self.output.text() == self._suggested:
            self._suggested = f"{target.file_stem}.h5"
            self.output.setText(self._suggested)
        self._show_job()

    def _apply(self, preset: Preset) -> None:
        self.probes.tick(list(preset.probes or PROBES))
        for name, form in self.forms.items():
            form.show_values(preset.settings.get(name, {}))

    def _show_form(self, shown: str) -> None:
        for name, form in self.forms.items():
            form.setVisible(name == shown)

    def _browse(self) -> None:
        # An existing atlas is added to, so the dialog's own question about replacing it would mislead.
        name, _ = QFileDialog.getSaveFileName(
            self,
            "Atlas to write",
            str(self._output_path),
            ATLAS_FILES,
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if name:
            self.output.setText(name if Path(name).suffix else f"{name}.h5")

    def _obstacle(self) -> str:
        path = self._output_path
        if self._target is None:
            return "There is no device. Open an atlas to probe its twin."
        if not self.probes.ticked:
            return "Tick at least one probe."
        if not self.output.text().strip():
            return "Name the atlas to write."
        if os.path.isdir(path):  # noqa: PTH112
            return "That is a folder. Name a file in it."
        return "" if os.path.isdir(path.parent) else "That folder does not exist."  # noqa: PTH112

    def _start(self) -> None:
        if self._target is not None:
            self._picked = self._target.device
            # Ctrl+R leaves the keyboard in a box, which has then not yet read what was typed.
            for box in self.findChildren(QSpinBox):
                box.interpretText()
            settings = {name: form.changed_values for name, form in self.forms.items()}
            request = Request(
                self._picked,
                self.probes.ticked,
                self._output_path,
                settings,
                self.seed.value(),
                self.fresh.isChecked(),
            )
            # Or the next Run after a cancel would throw this one away too.
            self.fresh.setChecked(False)
            self._job.start(request)

    def _show_job(self) -> None:
        job, obstacle = self._job, self._obstacle()
        settings = (self.device, *self.presets.values(), self.tick_none, self.output, self.browse, self.seed)
        for widget in (*settings, self.fresh, *self.forms.values()):
            widget.setEnabled(not job.busy)
        self.search.setEnabled(not job.busy and not self._devices.searching)
        self.add_server.setEnabled(not job.busy)
        self.run.setEnabled(not job.busy and not obstacle)
        self.cancel.setEnabled(job.state is State.RUNNING)
        self.progress.setVisible(job.busy)
        self.progress.setValue(round(100 * job.fraction))
        self.message.say(job.message, warning=job.state is State.FAILED)
        self.output.setToolTip(tool_tip(str(self._output_path)))
        extends = "This file exists. Each probe replaces its own earlier run in it."
        note = obstacle or (extends if os.path.lexists(self._output_path) else "")
        self.output_note.say("" if job.busy else note, warning=bool(obstacle))
