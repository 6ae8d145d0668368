"""The part of a view's page that holds the figure, or the reason why there is none."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QScrollBar, QSizePolicy, QVBoxLayout, QWidget

from gematlas.app.views.explanation import Scroll
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError
from gematlas.app.views.theme import font
from gematlas.app.window.widgets.plain import Label
from gematlas.atlas_data import GemAtlasError


class FigureArea(QWidget):
    resized = Signal()
    scrolled = Signal(object)
    """The value that moves the figure to the scroll bar's position."""
    probe_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.figure: Figure | None = None
        self.empty, self.result = Label(), Label()
        self.run_probe = QPushButton()
        self.scroll_bar = QScrollBar(Qt.Orientation.Horizontal)
        self._probe = ""
        self.empty.setMargin(24)
        self.result.setContentsMargins(12, 4, 12, 4)
        self.run_probe.setProperty("role", "primary")
        self.scroll_bar.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.scroll_bar.setAccessibleName("Position in the sequence")
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 6)
        self._column.setSpacing(2)
        self._column.addStretch()
        for widget in (self.empty, self.scroll_bar, self.result):
            self._column.addWidget(widget)
        self._column.addWidget(self.run_probe, 0, Qt.AlignmentFlag.AlignHCenter)
        self._column.addStretch()
        self.run_probe.clicked.connect(self._ask_for_probe)
        self.scroll_bar.valueChanged.connect(self._on_scroll)

    def figure_height(self) -> int:
        """Returns the height to lay a figure out for. It allows for a line of results and the scroll bar.

        The figure's own height would not do, because each new figure can change it.
        """
        return max(self.height() - 2 * self.fontMetrics().height() - 12, 1)

    def show_figure(self, figure: Figure) -> None:
        figure.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._column.insertWidget(1, figure, 1)
        if self.figure is not None:
            figure.keep_zoom_of(self.figure)
        self._replace(figure)
        self.empty.say("")
        self.result.setText("\n".join(figure.explanation.results))
        self.result.setVisible(bool(figure.explanation.results))
        self._show_scroll_bar(figure.scrolling)
        self._offer_probe(figure.explanation.missing_probe, "Measure what is missing")

    def show_error(self, error: GemAtlasError) -> None:
        self._replace(None)
        self.result.hide()
        self._show_scroll_bar(None)
        # A message of several lines points at a place in what was typed, so it needs a fixed-width font.
        points = "\n" in str(error)
        self.empty.setFont(font(13, fixed=True) if points else self.font())
        self.empty.setAlignment(Qt.AlignmentFlag.AlignLeft if points else Qt.AlignmentFlag.AlignHCenter)
        if isinstance(error, NothingToDrawError):
            self.empty.say(error.reason)
            self._offer_probe(error.probe, "Run the probes for this view")
        else:
            self.empty.say(str(error), warning=True)
            self._offer_probe("", "")

    def _replace(self, figure: Figure | None) -> None:
        earlier, self.figure = self.figure, figure
        if earlier is not None:
            if figure is not None and earlier.hasFocus():
                figure.show()
                figure.setFocus()
            earlier.hide()
            self._column.removeWidget(earlier)
            earlier.deleteLater()

    def _show_scroll_bar(self, scroll: Scroll | None) -> None:
        self.scroll_bar.setVisible(scroll is not None and scroll.shown < scroll.total)
        if scroll is not None:
            self.scroll_bar.blockSignals(True)
            self.scroll_bar.setRange(0, scroll.total - scroll.shown)
            self.scroll_bar.setPageStep(scroll.shown)
            self.scroll_bar.setValue(scroll.first)
            self.scroll_bar.blockSignals(False)

    def _on_scroll(self, first: int) -> None:
        if self.figure is not None and self.figure.scrolling is not None:
            self.scrolled.emit({self.figure.scrolling.key: str(first + 1)})

    def _offer_probe(self, probe: str, text: str) -> None:
        self._probe = probe
        self.run_probe.setText(text)
        self.run_probe.setVisible(bool(probe))

    def _ask_for_probe(self) -> None:
        self.probe_wanted.emit(self._probe)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()
