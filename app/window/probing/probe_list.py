"""The probes to tick, each with its progress and a form for its parameters."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QFormLayout,
    QHeaderView,
    QProgressBar,
    QSpinBox,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from gematlas.app.views.theme import theme_of
from gematlas.app.window.state.job import Job, State, Step
from gematlas.app.window.widgets.number_box import NumberBox
from gematlas.app.window.widgets.plain import Label, tool_tip
from gematlas.engine.measure.probe import Probe
from gematlas.engine.probes.catalogue import PROBES

LARGEST_NUMBER = 2**31 - 1
"""What a spin box can hold."""

_NAME, _PROGRESS = range(2)


class ProbeList(QTreeWidget):
    ticks_changed = Signal()
    selected = Signal(str)

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self.rows: dict[str, QTreeWidgetItem] = {}
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAccessibleName("Probes")
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        self.header().resizeSection(
            _PROGRESS, max(map(self.fontMetrics().horizontalAdvance, ["✓ 100.0 s", *PROBES])) + 12
        )
        for name, probe in PROBES.items():
            row = self.rows[name] = QTreeWidgetItem(self, [probe.title])
            row.setSizeHint(_NAME, QSize(0, self.fontMetrics().height() + 6))
            row.setData(_NAME, Qt.ItemDataRole.UserRole, name)
            row.setToolTip(_NAME, tool_tip(probe.summary))
        self.tick(list(PROBES))
        self.itemChanged.connect(self._on_item)
        self.currentItemChanged.connect(self._on_current)
        job.changed.connect(self._show_progress)
        self._show_progress()

    @property
    def ticked(self) -> list[str]:
        return [name for name, row in self.rows.items() if row.checkState(_NAME) is Qt.CheckState.Checked]

    def tick(self, names: list[str]) -> None:
        for name, row in self.rows.items():
            row.setCheckState(_NAME, Qt.CheckState.Checked if name in names else Qt.CheckState.Unchecked)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() is QEvent.Type.PaletteChange:
            self._show_progress()

    def _on_item(self, row: QTreeWidgetItem, column: int) -> None:
        if column == _NAME:
            self.ticks_changed.emit()

    def _on_current(self, row: QTreeWidgetItem) -> None:
        self.selected.emit(row.data(_NAME, Qt.ItemDataRole.UserRole))

    def _show_progress(self) -> None:
        for name, row in self.rows.items():
            step = self._job.steps.get(name, Step(State.IDLE))
            troubled = step.state is State.FAILED or step.doubts
            theme = theme_of(self.palette())
            # An idle probe shows the name that the command line and the empty views call it by.
            row.setText(_PROGRESS, name if step.state is State.IDLE else _in_words(step))
            row.setToolTip(_PROGRESS, tool_tip(step.doubts))
            row.setForeground(_PROGRESS, QColor(theme.warning if troubled else theme.faint_ink))
            self._show_bar(row, step)

    def _show_bar(self, row: QTreeWidgetItem, step: Step) -> None:
        bar = self.itemWidget(row, _PROGRESS)
        if step.state is not State.RUNNING:
            if bar is not None:
                self.removeItemWidget(row, _PROGRESS)
            return
        if not isinstance(bar, QProgressBar):
            bar = QProgressBar()
            bar.setFixedHeight(self.visualItemRect(row).height())
            self.setItemWidget(row, _PROGRESS, bar)
            self.scrollToItem(row)
        bar.setValue(round(100 * step.fraction))


def _in_words(step: Step) -> str:
    if step.state is State.DONE:
        return f"{'?' if step.doubts else '✓'} {step.seconds:.1f} s"
    return "" if step.state is State.RUNNING else step.state.value


class ParameterForm(QWidget):
    """Derived from the probe's own declaration."""

    def __init__(self, probe: Probe[Any]) -> None:
        super().__init__()
        self._probe = probe
        self.boxes: dict[str, QSpinBox] = {}
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        title, summary = Label(probe.title), Label()
        form.addRow(title)
        form.addRow(summary)
        summary.say(probe.summary)
        for parameter in probe.parameters:
            box = self.boxes[parameter.name] = NumberBox(parameter.read)
            box.setRange(parameter.low, min(parameter.high, LARGEST_NUMBER))
            box.setValue(parameter.default)
            limits = f"From {parameter.low} to {parameter.high}; by default {parameter.default}."
            box.setToolTip(tool_tip(f"{parameter.help}\n{limits}"))
            form.addRow(parameter.name.replace("_", " ").capitalize(), box)

    def show_values(self, changed: Mapping[str, int]) -> None:
        for item in self._probe.parameters:
            self.boxes[item.name].setValue(changed.get(item.name, item.default))

    @property
    def changed_values(self) -> dict[str, int]:
        values = {item: self.boxes[item.name].value() for item in self._probe.parameters}
        return {item.name: value for item, value in values.items() if value != item.default}
