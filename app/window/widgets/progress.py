"""Shows the progress of work that runs off the UI thread."""

from PySide6.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from gematlas.app.window.state.work import Work
from gematlas.app.window.widgets.plain import Label, tool_button

BAR_WIDTH = 160


def show_fraction(bar: QProgressBar, fraction: float | None) -> None:
    """Sets a bar to a share from 0 to 1, or to its busy animation for None."""
    bar.setRange(0, 0 if fraction is None else 100)
    bar.setValue(round(100 * (fraction or 0)))


class ProgressRow(QWidget):
    """A bar, a message and Cancel while the work runs, and afterwards how it ended."""

    def __init__(self, work: Work, *, hide_when_quiet: bool = False) -> None:
        """With `hide_when_quiet`, the row takes no room while it has nothing to say."""
        super().__init__()
        self._work, self._hide_when_quiet = work, hide_when_quiet
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(BAR_WIDTH)
        self.cancel = QPushButton("Cancel")
        self.message = Label()
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(10)
        row.addWidget(self.cancel)
        row.addWidget(self.bar)
        row.addWidget(self.message, 1)
        row.addStretch()
        self.cancel.clicked.connect(work.cancel)
        work.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        work = self._work
        self.bar.setVisible(work.running)
        self.cancel.setVisible(work.running)
        show_fraction(self.bar, work.fraction)
        self.message.say(work.message, warning=work.failed)
        if self._hide_when_quiet:
            self.setVisible(bool(work.message))


class StatusProgress(QWidget):
    """A short form for the status bar, which is visible only while the work runs."""

    def __init__(self, work: Work, title: str) -> None:
        super().__init__()
        self._work = work
        self.bar = QProgressBar(textVisible=False)
        self.bar.setFixedWidth(BAR_WIDTH)
        self.cancel = tool_button("", "close", "Cancel")
        label = Label(title)
        label.setWordWrap(False)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addStretch()
        for widget in (label, self.bar, self.cancel):
            row.addWidget(widget)
        self.cancel.setFixedHeight(self.fontMetrics().height() + 2)
        self.cancel.clicked.connect(work.cancel)
        work.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        self.setVisible(self._work.running)
        show_fraction(self.bar, self._work.fraction)
