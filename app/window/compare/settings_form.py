"""The form of What if: one field for each value of an atlas that can be edited."""

from collections.abc import Sequence
from itertools import groupby

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QGridLayout, QLabel, QLineEdit, QWidget

from gematlas.app.window.widgets.layouts import styled
from gematlas.app.window.widgets.plain import tool_tip
from gematlas.app.window.widgets.style import set_style_property
from gematlas.app.window.widgets.wording import definitions_in
from gematlas.atlas_data.analysis.what_if import Setting

FIELD_WIDTH = 170


class _ChoiceField(QComboBox):
    """A list of the usual values, which also takes typed ones."""

    def __init__(self, choices: Sequence[str]) -> None:
        super().__init__(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.addItems([str(choice) for choice in choices])
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the form must not change the value that passes under the pointer."""
        event.ignore()


class SettingsForm(QWidget):
    changed = Signal()

    def __init__(self, settings: Sequence[Setting]) -> None:
        super().__init__()
        self.settings = {setting.key: setting for setting in settings}
        self.fields: dict[str, QLineEdit] = {}
        self._frames: dict[str, QWidget] = {}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 12, 0)
        grid.setVerticalSpacing(5)
        grid.setColumnStretch(0, 1)
        for group, members in groupby(settings, lambda setting: setting.group):
            heading = styled(group, "heading")
            heading.setContentsMargins(0, 10 * bool(self.fields), 0, 0)
            grid.addWidget(heading, grid.rowCount(), 0, 1, 2)
            for setting in members:
                self._add_row(grid, setting)
        grid.setRowStretch(grid.rowCount(), 1)
        self.reset()

    @property
    def edits(self) -> dict[str, str]:
        """The text of every field that differs from the atlas. An empty field counts as unchanged."""
        typed = {key: field.text().strip() for key, field in self.fields.items()}
        return {key: text for key, text in typed.items() if text not in ("", self.settings[key].current)}

    def reset(self) -> None:
        for key, field in self.fields.items():
            field.setText(self.settings[key].current)
            field.setCursorPosition(0)

    def _add_row(self, grid: QGridLayout, setting: Setting) -> None:
        frame = _ChoiceField(setting.choices) if setting.choices else QLineEdit()
        field = frame.lineEdit() if isinstance(frame, QComboBox) else frame
        assert field is not None
        self.fields[setting.key], self._frames[setting.key] = field, frame
        label = QLabel(setting.label + " (cycles)" * (setting.unit == "cycles"))
        tip = f"{setting.help}\nIn this atlas: {setting.current}\n{definitions_in(setting.label)}"
        for widget in (label, frame):
            widget.setToolTip(tool_tip(tip.strip()))
        frame.setFixedWidth(FIELD_WIDTH)
        frame.setAccessibleName(setting.label)
        field.setPlaceholderText(setting.current)
        field.textChanged.connect(self._on_text)
        line = grid.rowCount()
        grid.addWidget(label, line, 0)
        grid.addWidget(frame, line, 1)

    def _on_text(self) -> None:
        edits = self.edits
        for key, frame in self._frames.items():
            set_style_property(frame, "edited", key in edits)
        self.changed.emit()
