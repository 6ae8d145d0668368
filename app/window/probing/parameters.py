"""The form for one probe's parameters, which is derived from the probe's declaration."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gematlas.app.support.plain_words import in_words, plain_message
from gematlas.app.window.widgets.layouts import form, row, styled
from gematlas.app.window.widgets.number_box import NumberBox
from gematlas.app.window.widgets.plain import tool_tip
from gematlas.engine.measure.probe import Probe

MAX_NUMBER = 2**31 - 1
"""The largest value of a spin box."""
BOX_WIDTH = 100


class ParameterForm(QWidget):
    changed = Signal()

    def __init__(self, probe: Probe[Any]) -> None:
        super().__init__()
        self._probe = probe
        self.boxes: dict[str, NumberBox] = {}
        fields = form()
        for parameter in probe.parameters:
            box = self.boxes[parameter.name] = NumberBox(parameter.read)
            box.setRange(parameter.low, min(parameter.high, MAX_NUMBER))
            box.setValue(parameter.default)
            box.setFixedWidth(BOX_WIDTH)
            box.setAccessibleName(in_words(parameter.name))
            box.setToolTip(
                tool_tip(f"From {parameter.low} to {parameter.high}. The default is {parameter.default}.")
            )
            box.valueChanged.connect(self.changed)
            meaning = styled(plain_message(parameter.help), "note")
            fields.addRow(in_words(parameter.name), row(box, meaning, stretched=meaning))
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(styled(probe.title, "heading"))
        column.addWidget(styled(plain_message(probe.summary), "note"))
        column.addLayout(fields)

    def show_values(self, changed: Mapping[str, int]) -> None:
        for item in self._probe.parameters:
            self.boxes[item.name].setValue(changed.get(item.name, item.default))

    @property
    def changed_values(self) -> dict[str, int]:
        values = {item: self.boxes[item.name].value() for item in self._probe.parameters}
        return {item.name: value for item, value in values.items() if value != item.default}
