"""What the tabs of a kernel's results share."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from gematlas.app.window.kernels.analysis import Explained, KernelAnalysis
from gematlas.app.window.state.work import Work
from gematlas.app.window.widgets.progress import ProgressRow
from gematlas.atlas_data.formats.as_csv import Table

MARGIN = 12


class ResultTab(QWidget):
    """It shows a new result only once it is visible, so that a hidden tab starts no work."""

    def __init__(self, analysis: KernelAnalysis) -> None:
        super().__init__()
        self.analysis = analysis
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self._shown: Explained | None = None
        analysis.changed.connect(self._catch_up)

    def show_result(self, result: Explained) -> None:
        raise NotImplementedError

    def as_table(self) -> Table | None:
        """Returns the numbers of a tab that has no figure to give them."""
        return None

    def showEvent(self, event: QShowEvent) -> None:
        self._catch_up()

    def _catch_up(self) -> None:
        result = self.analysis.result
        if result is None:
            self._shown = None
        elif result is not self._shown and self.isVisible():
            self._shown = result
            self.show_result(result)


class RetryRow(QWidget):
    """The progress of some work, and a button to run it again if it was cancelled or failed."""

    retried = Signal()

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work
        self.progress, self.retry = ProgressRow(work), QPushButton("Run again")
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.retry)
        row.addWidget(self.progress, 1)
        self.retry.clicked.connect(self.retried)
        work.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        self.retry.setVisible(not self._work.running)
        self.setVisible(bool(self._work.message))
