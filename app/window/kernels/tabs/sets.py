"""The load on L2's slices and sets, and the eviction timeline of one set."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLabel

from gematlas.app.window.kernels.analysis import HISTORY_ACCESSES, Explained, KernelAnalysis
from gematlas.app.window.kernels.figure_view import FigureView
from gematlas.app.window.kernels.figures.load import draw_load, worst_set
from gematlas.app.window.kernels.figures.timeline import MAX_COLUMNS, Timeline, draw_timeline
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab, RetryRow
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import row
from gematlas.app.window.widgets.number_box import NumberBox
from gematlas.app.window.widgets.plain import link_button
from gematlas.engine.traffic.results import SetHistory

BOX_WIDTH = 76


class LoadTab(ResultTab):
    set_chosen = Signal(int, int)
    """Carries a slice and one of its sets."""

    def __init__(self, context: WindowContext, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self.view = FigureView(context, "load")
        self.column.addWidget(self.view)
        self.view.activated.connect(self._on_click)

    def show_result(self, result: Explained) -> None:
        self.view.show_drawing(result.atlas.card, partial(draw_load, result))

    def _on_click(self, values: Mapping[str, str]) -> None:
        if "set" in values:
            self.set_chosen.emit(int(values["slice"]), int(values["set"]))


class TimelineTab(ResultTab):
    def __init__(self, context: WindowContext, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self.slice, self.set = NumberBox(), NumberBox()
        self.worst = link_button("Go to the worst set")
        self.worst.setToolTip("The set with the most conflict misses or, without any, the most DRAM reads")
        self.view, self.progress = FigureView(context, "evictions"), RetryRow(analysis.following)
        for box, name in ((self.slice, "Slice"), (self.set, "Set")):
            box.setAccessibleName(name)
            box.setFixedWidth(BOX_WIDTH)
            box.valueChanged.connect(self._follow)
        controls = row(QLabel("Slice"), self.slice, QLabel("Set"), self.set, self.worst, None)
        controls.setContentsMargins(MARGIN, 8, MARGIN, 0)
        self.progress.setContentsMargins(MARGIN, 4, MARGIN, 0)
        self.column.setSpacing(0)
        self.column.addLayout(controls)
        self.column.addWidget(self.progress)
        self.column.addWidget(self.view, 1)
        self.worst.clicked.connect(self._show_worst)
        self.progress.retried.connect(self._follow)
        self.view.activated.connect(self._on_scroll)
        analysis.following.succeeded.connect(self._show_history)

    def show_result(self, result: Explained) -> None:
        for box, count in zip((self.slice, self.set), result.traffic.set_bytes.shape, strict=True):
            box.blockSignals(True)
            box.setRange(0, count - 1)
            box.blockSignals(False)
        self._show_worst()

    def show_set(self, slice_: int, set_: int) -> None:
        for box, number in ((self.slice, slice_), (self.set, set_)):
            box.blockSignals(True)
            box.setValue(number)
            box.blockSignals(False)
        self._follow()

    def _show_worst(self) -> None:
        if self.analysis.result is not None:
            self.show_set(*worst_set(self.analysis.result.traffic))

    def _follow(self) -> None:
        self.view.clear()
        self.analysis.follow(self.slice.value(), self.set.value(), 0)

    def _show_history(self, history: SetHistory) -> None:
        if (result := self.analysis.result) is not None:
            self.view.show_drawing(result.atlas.card, partial(draw_timeline, Timeline(result, history)))

    def _on_scroll(self, values: Mapping[str, str]) -> None:
        """Replays the kernel again if the scroll bar has left the accesses that are kept."""
        if "from" not in values:
            return
        first, history = int(values["from"]) - 1, self.analysis.history
        if history is None or not (
            history.start <= first
            and min(first + MAX_COLUMNS, history.total) <= history.start + len(history.hits)
        ):
            self.analysis.follow(self.slice.value(), self.set.value(), max(first - HISTORY_ACCESSES // 2, 0))
