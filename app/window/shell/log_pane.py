"""What every job of this session was asked, and what came of it."""

from datetime import datetime

from PySide6.QtWidgets import QPlainTextEdit

from gematlas.app.views.theme import font

_MOST_LINES = 5000


class LogPane(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, placeholderText="Runs are recorded here, each with its command.")
        self.setMaximumBlockCount(_MOST_LINES)
        self.setFont(font(fixed=True))

    def record(self, text: str) -> None:
        self.appendPlainText(f"{datetime.now():%H:%M:%S}  " + text.replace("\n", "\n" + " " * 10))
