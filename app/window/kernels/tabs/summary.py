"""The first tab: the hierarchy with its bytes, the causes of DRAM reads, and the ranked advice."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton, QScrollArea, QVBoxLayout, QWidget

from gematlas.app.support.traffic_text import advice_summary, saving
from gematlas.app.window.kernels.analysis import Explained, KernelAnalysis
from gematlas.app.window.kernels.figure_view import FigureView
from gematlas.app.window.kernels.figures.hierarchy import draw_hierarchy, height_at
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab, RetryRow
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import styled
from gematlas.app.window.widgets.plain import Label
from gematlas.app.window.widgets.style import with_role
from gematlas.engine.traffic.advice.search import Suggestion


class AdviceCard(QFrame):
    def __init__(self, rank: int, suggestion: Suggestion) -> None:
        super().__init__()
        self.action, self.saving = (
            Label(f"{rank}. {suggestion.variant.action}"),
            styled(saving(suggestion), "note"),
        )
        self.sweep, self.apply = QPushButton("Sweep"), QPushButton("Apply")
        self.sweep.setToolTip("Compare all values of this parameter")
        self.apply.setToolTip("Explain the pattern with this change")
        font = self.action.font()
        font.setBold(True)
        self.action.setFont(font)
        texts = QVBoxLayout()
        texts.setSpacing(2)
        texts.addWidget(self.action)
        texts.addWidget(self.saving)
        row = QHBoxLayout(with_role(self, "card"))
        row.setContentsMargins(12, 7, 12, 7)
        row.addLayout(texts, 1)
        row.addWidget(self.sweep)
        row.addWidget(self.apply)
        self.apply.setVisible(bool(suggestion.variant.pattern))


class SummaryTab(ResultTab):
    sweep_wanted = Signal(object)
    """Carries a change."""
    pattern_wanted = Signal(str)

    def __init__(self, context: WindowContext, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self.view, self.progress, self.note = (
            FigureView(context, "traffic"),
            RetryRow(analysis.advising),
            Label(),
        )
        self.cards: list[AdviceCard] = []
        self._cards = QVBoxLayout()
        advice = QVBoxLayout()
        advice.setSpacing(5)
        advice.setContentsMargins(MARGIN, 0, MARGIN, MARGIN)
        advice.addWidget(styled("What to change", "heading"))
        advice.addWidget(self.progress)
        advice.addLayout(self._cards)
        advice.addWidget(self.note)
        content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.view)
        column.addLayout(advice)
        column.addStretch()
        self._scroller = QScrollArea(widgetResizable=True)
        self._scroller.setFrameShape(QFrame.Shape.NoFrame)
        self._scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroller.setWidget(content)
        self.column.addWidget(self._scroller)
        self.progress.retried.connect(analysis.advise)
        analysis.advising.succeeded.connect(self._show_advice)
        self.view.drawn.connect(self._let_wheel_scroll)

    def show_result(self, result: Explained) -> None:
        self.view.show_drawing(result.atlas.card, partial(draw_hierarchy, result))
        self._show_advice()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.view.area.setFixedHeight(
            height_at(self.width() - self._scroller.verticalScrollBar().sizeHint().width())
        )

    def _let_wheel_scroll(self) -> None:
        """This figure has nothing to zoom into, and the page below it must scroll."""
        if self.view.figure is not None:
            self.view.figure.wheelEvent = lambda event: event.ignore()

    def _show_advice(self) -> None:
        advice = self.analysis.advice
        for card in self.cards:
            card.hide()
            card.deleteLater()
        self.cards = []
        for rank, suggestion in enumerate(advice.suggestions if advice else (), 1):
            self.cards.append(card := AdviceCard(rank, suggestion))
            self._cards.addWidget(card)
            card.sweep.clicked.connect(partial(self._ask_for_sweep, suggestion))
            card.apply.clicked.connect(partial(self._ask_for_pattern, suggestion))
        self.note.say(advice_summary(advice) if advice else "")

    def _ask_for_sweep(self, suggestion: Suggestion, *_: object) -> None:
        self.sweep_wanted.emit(suggestion.change)

    def _ask_for_pattern(self, suggestion: Suggestion, *_: object) -> None:
        self.pattern_wanted.emit(suggestion.variant.pattern)
