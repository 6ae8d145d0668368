"""The Probe page: a card, a preset, a file, and Run."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QWidget

from gematlas.app.window.probing.selection import PresetRow, ProbeDetails
from gematlas.app.window.probing.server_dialog import ServerDialog
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.devices import Target
from gematlas.app.window.state.job import Request, State
from gematlas.app.window.state.library import ATLAS_FILES, Opened
from gematlas.app.window.widgets.files import PathField, ask_for_new_file
from gematlas.app.window.widgets.layouts import row, scrolling_column, styled
from gematlas.app.window.widgets.plain import (
    Label,
    link_button,
    narrow_list,
    primary_button,
    tool_button,
    tool_tip,
)
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.app.window.widgets.style import icon
from gematlas.app.window.widgets.wording import definitions_in
from gematlas.engine.probes.catalogue import PROBES

WIDE_PAGE = 760
"""From this width in pixels a probe's parameters fit beside the list of probes."""
TWIN_NOTE = "A twin is a software model of a card. It needs no GPU, and its results are marked simulated."


class ProbePage(QWidget):
    def __init__(self, context: WindowContext) -> None:
        super().__init__()
        self._context, self._job, self._devices = context, context.job, context.devices
        self._job.titles = {name: probe.title for name, probe in PROBES.items()}
        self._targets: list[Target] = []
        self._picked = ""
        """The device that the user chose. Until then the first is used, which is a card if there is one."""
        self.notice = Label()
        self.device = narrow_list("Card")
        self.search = QPushButton("Look again")
        self.search.setToolTip("Look for this machine's cards again")
        self.add_server = QPushButton("Add a server…")
        self.add_server.setToolTip("Add the cards of another machine, which is reached by ssh")
        self.server_dialog = ServerDialog(self, self._devices)
        self.device_note = Label()
        self.details = ProbeDetails(self._job)
        self.presets = PresetRow(self.details)
        self.output = PathField("Atlas to write", partial(ask_for_new_file, kinds=ATLAS_FILES, suffix=".h5"))
        self.output_note = Label()
        self.run = primary_button("Run")
        self.progress = ProgressRow(self._job)
        self.show_results = link_button("Show the overview")
        self.expand = tool_button(
            "Probes and parameters", "right", "Choose single probes and their parameters"
        )
        self.expand.setCheckable(True)
        self._lay_out()
        self._connect()
        self._list_devices()

    def _lay_out(self) -> None:
        self.run.setMinimumWidth(120)
        column = scrolling_column(self)
        column.setSpacing(7)
        column.addWidget(self.notice)
        column.addWidget(styled("Card", "heading"))
        column.addLayout(row(self.device, self.search, self.add_server, stretched=self.device))
        column.addWidget(self.device_note)
        column.addSpacing(6)
        column.addWidget(styled("Preset", "heading"))
        column.addWidget(self.presets)
        column.addSpacing(6)
        column.addWidget(styled("Atlas to write", "heading"))
        column.addWidget(self.output)
        column.addWidget(self.output_note)
        column.addSpacing(6)
        column.addLayout(row(self.run, self.progress, self.show_results, stretched=self.progress))
        column.addSpacing(6)
        column.addLayout(row(self.expand, None))
        # Spare height goes to the details or, while they are hidden, to the bottom of the page.
        column.addWidget(self.details, 100)
        column.addStretch(1)
        self.details.hide()
        self.notice.hide()

    def _connect(self) -> None:
        self._devices.changed.connect(self._list_devices)
        self._job.changed.connect(self._update_controls)
        self.device.activated.connect(self._on_pick)
        self.search.clicked.connect(self._devices.search)
        self.add_server.clicked.connect(self.server_dialog.open)
        self.server_dialog.accepted.connect(self._on_server)
        self.details.changed.connect(self._update_controls)
        self.output.field.textChanged.connect(self._update_controls)
        self.expand.toggled.connect(self._show_details)
        self.run.clicked.connect(self._start)
        self.show_results.clicked.connect(self._show_overview)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.details.set_stacked(self.width() < WIDE_PAGE)

    def complete_atlas(self, names: Sequence[str]) -> bool:
        """Runs these probes into the current atlas, on the device that it came from.

        If that is not possible, it prepares the page, says why, and returns False.
        """
        current = self._context.library.current
        if self._job.running or current is None:
            return False
        self.details.probes.tick(names)
        source = self._devices.source_of(current)
        if reason := _why_not_extended(current, source):
            self.notice.say(
                f"{reason} The probes are ticked below: choose a card and press Run.", warning=True
            )
            self.expand.setChecked(True)
            return False
        assert source is not None
        self._pick(source.device)
        self.output.fill(str(current.path))
        self._start()
        return True

    @property
    def _target(self) -> Target | None:
        return self._targets[self.device.currentIndex()] if self._targets else None

    def _list_devices(self) -> None:
        if self._targets != self._devices.targets:
            self._targets = self._devices.targets
            names = [target.device for target in self._targets]
            self.device.clear()
            self.device.addItems([target.label for target in self._targets])
            self.device.setCurrentIndex(names.index(self._picked) if self._picked in names else 0)
        self._show_device()

    def _pick(self, device: str) -> None:
        index = [target.device for target in self._targets].index(device)
        self.device.setCurrentIndex(index)
        self._on_pick(index)

    def _on_pick(self, index: int) -> None:
        self._picked = self._targets[index].device
        self._show_device(chosen=True)

    def _on_server(self) -> None:
        self._pick(self.server_dialog.added)

    def _show_device(self, *, chosen: bool = False) -> None:
        target, devices = self._target, self._devices
        simulated = target is not None and target.simulated
        if target is not None and (target.remote or target.note):
            self.device_note.say(target.note, warning=not simulated)
        else:
            problem = "Looking for cards…" if devices.searching else devices.problem
            self.device_note.say("\n".join(filter(None, [problem, TWIN_NOTE * simulated])))
        self.device.setToolTip(tool_tip(definitions_in(self.device.currentText())))
        for card in self.presets.cards.values():
            card.show_time(simulated)
        # Once a run has used the file's name, only choosing another card changes it.
        if target is not None and (chosen or not self._picked):
            self.output.suggest(f"{target.file_stem}.h5")
        self._update_controls()

    def _show_details(self, shown: bool) -> None:
        self.details.setVisible(shown)
        self.expand.setIcon(icon("down" if shown else "right"))

    def _show_overview(self) -> None:
        if (request := self._job.request) is not None:
            self._context.show_file(request.output, "overview")

    def _obstacle(self) -> str:
        path = self.output.path
        if self._target is None:
            return "There is no card. Open an atlas to probe its twin."
        if not self.details.probes.ticked:
            return "Choose a preset, or tick at least one probe."
        if path is None:
            return "Name the atlas to write."
        # Unlike those of Path, these functions do not raise an error for a name that is too long.
        if os.path.isdir(path):  # noqa: PTH112
            return "That is a folder. Name a file in it."
        return "" if os.path.isdir(path.parent) else "That folder does not exist."  # noqa: PTH112

    def _start(self) -> None:
        target, path, details = self._target, self.output.path, self.details
        if target is None or path is None:
            return
        self._picked = target.device
        details.read_typed_text()
        seed, fresh = details.seed.value(), details.fresh.isChecked()
        request = Request(
            target.device, details.probes.ticked, Path.cwd() / path, details.settings, seed, fresh
        )
        # Otherwise the next Run after a cancellation would discard this run's results too.
        details.fresh.setChecked(False)
        self.notice.say("")
        self._job.start(request)

    def _update_controls(self) -> None:
        idle, obstacle = not self._job.running, self._obstacle()
        for widget in (self.device, self.add_server, self.presets, self.output):
            widget.setEnabled(idle)
        self.details.set_editable(idle)
        self.search.setEnabled(idle and not self._devices.searching)
        self.run.setEnabled(idle and not obstacle)
        self.show_results.setVisible(self._job.state is State.DONE)
        exists = not obstacle and os.path.lexists(self.output.path or "")
        note = obstacle or "This file exists. Each probe replaces its own earlier results in it." * exists
        self.output_note.say(note * idle, warning=bool(obstacle))


def _why_not_extended(current: Opened, source: Target | None) -> str:
    if current.bundled:
        return "A bundled atlas cannot be changed, so the results go to a file of your own."
    if current.atlas.card.hypothetical:
        return "A hypothetical card cannot be measured, but its twin can."
    return "" if source else "GemAtlas cannot tell which card in the list this atlas came from."
