"""The probes to tick, each with its progress."""

from collections.abc import Collection

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtWidgets import (
    QHeaderView,
    QProgressBar,
    QTreeWidget,
    QTreeWidgetItem,
)

from gematlas.app.support.plain_words import plain_message
from gematlas.app.window.state.job import Job, State, Step
from gematlas.app.window.widgets.plain import tool_tip
from gematlas.app.window.widgets.style import current_colour, with_role
from gematlas.app.window.widgets.wording import definitions_in
from gematlas.engine.probes.catalogue import PROBES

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
            _PROGRESS, self.fontMetrics().horizontalAdvance("100.0 s, inconclusive") + 16
        )
        names = max(self.fontMetrics().horizontalAdvance(probe.title) for probe in PROBES.values())
        self.setMinimumWidth(names + self.header().sectionSize(_PROGRESS))
        for name, probe in PROBES.items():
            row = self.rows[name] = QTreeWidgetItem(self, [probe.title])
            row.setSizeHint(_NAME, QSize(0, self.fontMetrics().height() + 8))
            row.setData(_NAME, Qt.ItemDataRole.UserRole, name)
            row.setToolTip(_NAME, tool_tip(f"{probe.summary}\n{definitions_in(probe.summary)}".strip()))
        self.tick(list(PROBES))
        self.itemChanged.connect(self._on_item)
        self.currentItemChanged.connect(self._on_current)
        job.changed.connect(self._show_progress)
        self._show_progress()

    @property
    def ticked(self) -> list[str]:
        return [name for name, row in self.rows.items() if row.checkState(_NAME) is Qt.CheckState.Checked]

    def tick(self, names: Collection[str]) -> None:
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
            troubled = step.state is State.FAILED or step.inconclusive
            row.setText(_PROGRESS, _in_words(step))
            row.setToolTip(_PROGRESS, tool_tip(plain_message(step.inconclusive)))
            row.setForeground(_PROGRESS, current_colour("warning" if troubled else "faint_ink"))
            self._show_bar(row, step)

    def _show_bar(self, row: QTreeWidgetItem, step: Step) -> None:
        bar = self.itemWidget(row, _PROGRESS)
        if step.state is not State.RUNNING:
            if bar is not None:
                self.removeItemWidget(row, _PROGRESS)
            return
        if not isinstance(bar, QProgressBar):
            bar = with_role(QProgressBar(textVisible=False), "row")
            self.setItemWidget(row, _PROGRESS, bar)
            self.scrollToItem(row)
        bar.setValue(round(100 * step.fraction))


def _in_words(step: Step) -> str:
    if step.state is State.DONE:
        return f"{step.seconds:.1f} s, {'inconclusive' if step.inconclusive else 'done'}"
    return "" if step.state in (State.IDLE, State.RUNNING) else step.state.value
