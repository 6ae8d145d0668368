"""What if: edits the current atlas, previews what follows, and writes a hypothetical atlas."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QFrame, QLabel, QPushButton, QScrollArea, QVBoxLayout, QWidget

from gematlas.app.support.formatting import NO_VALUE, format_value
from gematlas.app.window.compare.settings_form import SettingsForm
from gematlas.app.window.findings.tree import meaning_of
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.library import ATLAS_FILES, Library, Opened
from gematlas.app.window.state.work import Task
from gematlas.app.window.widgets.files import PathField, ask_for_new_file
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, page_column, row, styled
from gematlas.app.window.widgets.plain import Label, confirm, primary_button
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, fit_columns, row_table
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.analysis import what_if
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.text import one_line

TYPING_PAUSE_MS = 250
"""The preview waits this long after a key, so that the 1 on the way to 128 is not refused."""
WIDE_PAGE = 860
"""From this width in pixels the preview stands beside the form. On a narrower page it goes below it."""
FORM_WIDTH = 440
MAX_COLUMN_WIDTH = 240


def _differences(before: Atlas, after: Atlas, edits: Mapping[str, str]) -> list[list[Cell]]:
    """Returns a row for each finding that changes, with the edited ones first."""
    rows = []
    for key, finding in sorted(after.findings.items(), key=lambda item: item[0] not in edits):
        old = before.findings.get(key)
        if old is None or old.value != finding.value:
            title = Cell(one_line(schema.label_of(key)), meaning_of(key), bold=key in edits)
            new = Cell(format_value(finding), background="caution")
            rows.append([title, Cell(format_value(old) if old else NO_VALUE), new])
    return rows


def _write(library: Library, edited: Atlas, path: Path) -> Opened:
    atlas_files.save(edited, path)
    return library.read(path)


class WhatIfPage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.previewing, self.writing = Task(self), Task(self)
        self.form = SettingsForm([])
        self._original: Opened | None = None
        self._edited: Atlas | None = None
        self._model = CellModel(("Finding", "Before", "After"))
        self._pause = QTimer(self, singleShot=True, interval=TYPING_PAUSE_MS)
        self.lead, self.message = styled("", "lead"), Label()
        self.table = row_table(self._model, "What follows from the edits")
        self.copy = CopyAction(self.table)
        self.output = PathField("New atlas", partial(ask_for_new_file, kinds=ATLAS_FILES, suffix=".h5"))
        self.create_atlas, self.reset = primary_button("Create the atlas"), QPushButton("Reset")
        self._scroller = QScrollArea(widgetResizable=True)
        self._body = QWidget()
        self._halves = QBoxLayout(QBoxLayout.Direction.LeftToRight, self._body)
        self._lay_out()

        self._pause.timeout.connect(self._preview)
        self.previewing.changed.connect(self._on_failure)
        self.previewing.succeeded.connect(self._show_preview)
        self.writing.changed.connect(self._on_writing)
        self.writing.succeeded.connect(self._on_written)
        self.create_atlas.clicked.connect(self._create)
        self.reset.clicked.connect(self._reset)

    def _lay_out(self) -> None:
        self._scroller.setFrameShape(QFrame.Shape.NoFrame)
        self._scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        preview = QVBoxLayout()
        preview.addWidget(styled("What follows", "heading"))
        preview.addWidget(self.message)
        preview.addWidget(self.table, 1)
        preview.addLayout(row(QLabel("New atlas"), self.output, stretched=self.output))
        preview.addLayout(row(self.create_atlas, self.reset, None))
        self._halves.setContentsMargins(0, 0, 0, 0)
        self._halves.setSpacing(16)
        self._halves.addWidget(self._scroller, 1)
        self._halves.addLayout(preview, 1)
        column = page_column(self)
        column.addWidget(self.lead)
        column.addWidget(self._body, 1)
        column.addStretch()

    def refresh(self) -> None:
        current = self.context.library.current
        if current is self._original and current is not None:
            return
        self._original = current
        settings = what_if.editable(current.atlas) if current else []
        self._body.setVisible(bool(settings))
        if current is None or not settings:
            self.lead.setText(
                "This atlas has nothing to edit yet. Probe the card first." if current else NO_ATLAS
            )
        else:
            self.lead.setText(f"Change any values of {current.atlas.card.title} to get a hypothetical card.")
            self.output.suggest(f"{current.path.stem}-what-if.h5")
        self.form = SettingsForm(settings)
        self.form.changed.connect(self._on_edit)
        self._scroller.setWidget(self.form)
        self._preview()

    def resizeEvent(self, event: QResizeEvent) -> None:
        wide, directions = self.width() >= WIDE_PAGE, QBoxLayout.Direction
        self._halves.setDirection(directions.LeftToRight if wide else directions.TopToBottom)
        self._scroller.setMaximumWidth(FORM_WIDTH if wide else self.width())

    def _reset(self) -> None:
        self.form.reset()

    def _on_edit(self) -> None:
        self.previewing.discard()
        self._edited = None
        self._enable()
        self._pause.start()

    def _preview(self) -> None:
        self._pause.stop()
        self.previewing.discard()
        self._edited = None
        self._model.show([])
        self._enable()
        if self._original is not None and (edits := self.form.edits):
            atlas = self._original.atlas
            self.previewing.start(lambda _: what_if.edit(atlas, edits))
        else:
            self.message.say("Nothing is changed yet. Try fewer ways, another policy or another slice hash.")

    def _on_failure(self) -> None:
        if self.previewing.failed:
            text = self.previewing.message
            # Some settings are not findings, so only the form knows their titles.
            for key in self.form.settings.keys() - schema.KEYS.keys():
                text = text.replace(key, self.form.settings[key].label)
            self.message.say(text, warning=True)

    def _show_preview(self, edited: Atlas) -> None:
        assert self._original is not None
        before, self._edited = self._original.atlas, edited
        self._model.show(_differences(before, edited, self.form.edits))
        self.copy.caption = edited.card.title
        fit_columns(self.table, MAX_COLUMN_WIDTH)
        dropped = len(before.findings.keys() - edited.findings.keys())
        note = f" Scores, curves and timings that no longer hold are left out: {dropped} findings."
        self.message.say("The new atlas is marked hypothetical wherever it is used." + note * bool(dropped))
        self._enable()

    def _enable(self) -> None:
        self.create_atlas.setEnabled(self._edited is not None and not self.writing.running)
        self.reset.setEnabled(bool(self.form.edits))

    def _create(self) -> None:
        original, edited, path = self._original, self._edited, self.output.path
        if original is None or edited is None:
            return
        if path is None:
            self.message.say("Name the new atlas.", warning=True)
        elif os.path.exists(path) and path.samefile(original.path):  # noqa: PTH110 - Path's can raise
            self.message.say("That is the atlas that is being edited. Name another file.", warning=True)
        elif not os.path.lexists(path) or confirm(
            self, "Replace file", f"{path} exists. Replace it?", "Replace"
        ):
            library = self.context.library
            self.writing.start(lambda _: (original, _write(library, edited, path)), "Writing the atlas…")

    def _on_writing(self) -> None:
        self.message.say(self.writing.message, warning=self.writing.failed)
        self._enable()

    def _on_written(self, result: tuple[Opened, Opened]) -> None:
        """Makes the new atlas the current one, and compares it with its original."""
        original, written = result
        self.context.library.add(written)
        self.context.status.emit(f"Wrote {written.path}")
        self.context.comparison_requested.emit(original.path)
