"""One view of two atlases, which follow each other's choices."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QWidget

from gematlas.app.views.names import ViewEntry
from gematlas.app.window.state.library import Library, Opened
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.choice_bar import ChoiceBar


class SideBySide(QWidget):
    pointed = Signal(str)

    def __init__(self, entry: ViewEntry) -> None:
        super().__init__()
        self.name = entry.name
        self._libraries = Library(), Library()
        self.pages = [ViewPage(entry, library) for library in self._libraries]
        self._passing = False
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for page in self.pages:
            # Equal halves, however many choices a side offers.
            page.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
            page.pointed.connect(self.pointed)
            page.bar.picked.connect(self._pass_on_pick)
            page.bar.typed.connect(self._pass_on_text)
            row.addWidget(page, 1)

    def show_atlases(self, *atlases: Opened) -> None:
        for library, opened in zip(self._libraries, atlases, strict=True):
            if library.current != opened:
                library.opened = [opened]
                library.show(0)

    def _pass_on_pick(self, label: str, word: str) -> None:
        self._pass_on(lambda bar: bar.picked.emit(label, word))

    def _pass_on_text(self, key: str, text: str) -> None:
        self._pass_on(lambda bar: bar.typed.emit(key, text))

    def _pass_on(self, tell: Callable[[ChoiceBar], None]) -> None:
        if not self._passing:
            self._passing = True
            try:
                tell(next(page.bar for page in self.pages if page.bar is not self.sender()))
            finally:
                self._passing = False
