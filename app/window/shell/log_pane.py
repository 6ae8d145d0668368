"""The job log: the command of every job since the window opened, and how it ended."""

from datetime import datetime

from PySide6.QtWidgets import QPlainTextEdit

from gematlas.app.views.theme import font

MAX_LINES = 5000
"""Enough for about two hundred runs. Older lines are dropped, so that memory stays bounded."""


class LogPane(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, placeholderText="Runs are recorded here, each with its command.")
        self.setMaximumBlockCount(MAX_LINES)
        self.setFont(font(fixed=True))
        self.setAccessibleName("Job log")

    def record(self, text: str) -> None:
        stamp = f"{datetime.now():%H:%M:%S}  "
        self.appendPlainText(stamp + text.replace("\n", "\n" + " " * len(stamp)))
