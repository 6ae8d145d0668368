"""Runs each value of the chosen parameter through the model, and compares them."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLabel

from gematlas.app.window.kernels.analysis import Explained, KernelAnalysis
from gematlas.app.window.kernels.figure_view import FigureView
from gematlas.app.window.kernels.figures.sweep import draw_sweep
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab, RetryRow
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import row
from gematlas.app.window.widgets.plain import Label
from gematlas.engine.traffic.advice.change import Change

NOTHING_TO_SWEEP = (
    "The model can change no order, padding or placement in this kernel. A pattern has more to sweep."
)


class SweepTab(ResultTab):
    pattern_wanted = Signal(str)

    def __init__(self, context: WindowContext, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self.parameter = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.parameter.setAccessibleName("Parameter to sweep")
        self.view, self.progress, self.note = (
            FigureView(context, "sweep"),
            RetryRow(analysis.sweeping),
            Label(),
        )
        controls = row(QLabel("Parameter"), self.parameter, self.note, None, stretched=self.note)
        controls.setContentsMargins(MARGIN, 8, MARGIN, 0)
        self.progress.setContentsMargins(MARGIN, 4, MARGIN, 0)
        self.column.setSpacing(0)
        self.column.addLayout(controls)
        self.column.addWidget(self.progress)
        self.column.addWidget(self.view, 1)
        self.parameter.activated.connect(self._show_sweep)
        self.progress.retried.connect(self._show_sweep)
        self.view.activated.connect(self._on_click)
        analysis.sweeping.succeeded.connect(self._show_sweep)

    def show_result(self, result: Explained) -> None:
        chosen = self.parameter.currentData()
        self.parameter.clear()
        for change in result.changes:
            self.parameter.addItem(change.title, change.name)
        self.parameter.setCurrentIndex(max(self.parameter.findData(chosen), 0))
        self.parameter.setEnabled(bool(result.changes))
        self.note.say(NOTHING_TO_SWEEP * (not result.changes))
        self._show_sweep()

    def show_change(self, change: Change) -> None:
        self.parameter.setCurrentIndex(self.parameter.findData(change.name))
        self._show_sweep()

    def _show_sweep(self) -> None:
        analysis, result = self.analysis, self.analysis.result
        analysis.sweeping.discard()
        self.view.clear()
        if result is None or not result.changes:
            return
        change = result.changes[self.parameter.currentIndex()]
        if change in analysis.sweeps:
            self.view.show_drawing(
                result.atlas.card, partial(draw_sweep, result, change, analysis.sweeps[change])
            )
        else:
            analysis.sweep(change)

    def _on_click(self, values: Mapping[str, str]) -> None:
        if "pattern" in values:
            self.pattern_wanted.emit(values["pattern"])
