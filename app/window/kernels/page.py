"""What the pages of the Kernels section share: a panel of inputs, with the results beside it."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QScrollArea,
    QSizePolicy,
    QTableView,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.window.kernels.analysis import KernelAnalysis, Subject, title_of
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab, RetryRow
from gematlas.app.window.kernels.tabs.causes import CausesTab
from gematlas.app.window.kernels.tabs.counters import CountersTab
from gematlas.app.window.kernels.tabs.sets import LoadTab, TimelineTab
from gematlas.app.window.kernels.tabs.summary import SummaryTab
from gematlas.app.window.kernels.tabs.sweep import SweepTab
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, row, styled
from gematlas.app.window.widgets.plain import Label, primary_button, tool_button, tool_tip
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.text import short_name
from gematlas.engine.traffic.advice.change import Change

INPUTS_WIDTH = 272
WIDE_PAGE = 900
"""On a page that is narrower than this many pixels, the inputs start hidden."""


class KernelPage(AtlasPage):
    """A subclass fills `inputs`, and calls `explain` with a kernel or a pattern."""

    def __init__(self, context: WindowContext, inputs_title: str) -> None:
        super().__init__(context)
        self.analysis = analysis = KernelAnalysis(self)
        self.subject: Subject | None = None
        self._explained_on: Atlas | None = None
        self._wide: bool | None = None
        self.toggle = tool_button(inputs_title, "panel", "Show or hide the panel at the left")
        self.toggle.setCheckable(True)
        self.title, self.marks, self.empty = styled("", "heading"), Label(), Label()
        self.progress, self.measure = (
            RetryRow(analysis.explaining),
            primary_button("Run the probes for this view"),
        )
        self.summary, self.causes = SummaryTab(context, analysis), CausesTab(analysis)
        self.load, self.timeline = LoadTab(context, analysis), TimelineTab(context, analysis)
        self.sweep, self.counters = SweepTab(context, analysis), CountersTab(analysis)
        self.tabs = QTabWidget()
        self.tabs.tabBar().setAccessibleName("Results")
        self.inputs = QVBoxLayout()
        self._panel = QScrollArea(widgetResizable=True)
        self._waiting = QWidget()
        self._lay_out()

        self.toggle.toggled.connect(self._panel.setVisible)
        self.tabs.currentChanged.connect(context.views_changed)
        self.progress.retried.connect(self._run)
        self.measure.clicked.connect(self._measure)
        self.summary.sweep_wanted.connect(self._show_sweep)
        self.load.set_chosen.connect(self._show_set)
        analysis.changed.connect(self._show_state)
        analysis.explaining.changed.connect(self._offer_probes)

    def _lay_out(self) -> None:
        for tab, title in (
            (self.summary, "Summary"),
            (self.causes, "Causes"),
            (self.load, "Slices and sets"),
            (self.timeline, "Evictions"),
            (self.sweep, "Sweep"),
            (self.counters, "Counters"),
        ):
            self.tabs.addTab(tab, title)
        content = QWidget()
        content.setObjectName("inputs")
        content.setLayout(self.inputs)
        self.inputs.setContentsMargins(MARGIN, MARGIN, MARGIN, MARGIN)
        self._panel.setWidget(content)
        self._panel.setFrameShape(QFrame.Shape.NoFrame)
        self._panel.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._panel.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._panel.setFixedWidth(INPUTS_WIDTH)
        self.title.setWordWrap(False)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.marks.setContentsMargins(MARGIN, 0, MARGIN, 0)
        heading = row(self.title, self.toggle, stretched=self.title)
        heading.setContentsMargins(MARGIN, 6, 8, 0)
        waiting = QVBoxLayout(self._waiting)
        waiting.setContentsMargins(MARGIN, MARGIN, MARGIN, MARGIN)
        waiting.addWidget(self.empty)
        waiting.addWidget(self.progress)
        waiting.addLayout(row(self.measure, None))
        waiting.addStretch()
        self._results = results = QVBoxLayout()
        results.setSpacing(0)
        results.addLayout(heading)
        results.addWidget(self.marks)
        results.addWidget(self._waiting, 1)
        results.addWidget(self.tabs, 1)
        whole = QHBoxLayout(self)
        whole.setContentsMargins(0, 0, 0, 0)
        whole.setSpacing(0)
        whole.addWidget(self._panel)
        whole.addLayout(results, 1)

    def show_progress(self, progress: QWidget) -> None:
        """Adds a subclass's row of progress above the results."""
        progress.setContentsMargins(MARGIN, 4, MARGIN, 4)
        self._results.insertWidget(1, progress)

    def explain(self, subject: Subject | None) -> None:
        self.subject = subject
        self._run()

    def without_subject(self) -> str:
        """Returns what the page says while there is no kernel to explain."""
        return ""

    def qualifications(self) -> list[str]:
        """Returns the warnings on the whole source, which are shown above those on the kernel."""
        return []

    def refresh(self) -> None:
        if self.context.library.atlas is not self._explained_on or self._explained_on is None:
            self._run()

    def as_table(self, focused: QTableView | None) -> Table | None:
        tab, result = self.tabs.currentWidget(), self.analysis.result
        table = tab.as_table() if result and isinstance(tab, ResultTab) else None
        return table.of_card(result.traffic.card) if result and table else None

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (wide := self.width() >= WIDE_PAGE) != self._wide:
            self._wide = wide
            self.toggle.setChecked(wide or self.subject is None)
            self._panel.setVisible(self.toggle.isChecked())

    def _run(self) -> None:
        self._explained_on = atlas = self.context.library.atlas
        if atlas is None or self.subject is None:
            self.analysis.clear()
        else:
            self.analysis.explain(atlas, self.subject)

    def _show_state(self) -> None:
        result, subject = self.analysis.result, self.subject
        self.title.setText(short_name(title_of(subject)) if subject else "")
        self.title.setToolTip(tool_tip(title_of(subject)[:2000]) if subject else "")
        self.empty.say(NO_ATLAS if self._explained_on is None else "" if subject else self.without_subject())
        self._waiting.setVisible(result is None)
        self.tabs.setVisible(result is not None)
        missing = [f"Incomplete: {sentence}" for sentence in result.traffic.missing] if result else []
        notes = [*self.qualifications(), *result.traffic.notes] if result else []
        self.marks.say(" ".join(missing + notes), warning=bool(missing))
        self._offer_probes()
        self.context.views_changed.emit()

    def _missing_probes(self) -> list[str]:
        atlas = self._explained_on
        if atlas is None or atlas.card.hypothetical:
            return []
        return [key.probe for key in (schema.GPCS, schema.L2_SLICES) if key not in atlas.findings]

    def _offer_probes(self) -> None:
        self.measure.setVisible(self.analysis.explaining.failed and bool(self._missing_probes()))

    def _measure(self) -> None:
        self.context.probe_requested.emit(" ".join(self._missing_probes()))

    def _show_sweep(self, change: Change) -> None:
        self.tabs.setCurrentWidget(self.sweep)
        self.sweep.show_change(change)

    def _show_set(self, slice_: int, set_: int) -> None:
        self.tabs.setCurrentWidget(self.timeline)
        self.timeline.show_set(slice_, set_)
