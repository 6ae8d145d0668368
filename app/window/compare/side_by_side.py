"""One view of two atlases. Both halves share the window's selection and follow each other's choices."""

from collections.abc import Callable

from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QVBoxLayout, QWidget

from gematlas.app.views.choices import SHARED_KEYS
from gematlas.app.views.names import ViewEntry
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.library import Library, Opened
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.choice_bar import ChoiceBar
from gematlas.app.window.widgets.layouts import styled


class SideBySide(QWidget):
    def __init__(self, entry: ViewEntry, context: WindowContext) -> None:
        super().__init__()
        self.name = entry.name
        self._shared = context.library
        self._libraries = Library(), Library()
        self.pages = [ViewPage(entry, library) for library in self._libraries]
        self.titles = [styled("", "heading") for _ in self.pages]
        self._forwarding = False
        halves = QHBoxLayout(self)
        halves.setContentsMargins(0, 0, 0, 0)
        for page, title in zip(self.pages, self.titles, strict=True):
            # The halves stay equal, however many choices one of them offers.
            for widget in (page, title):
                widget.setSizePolicy(QSizePolicy.Policy.Ignored, widget.sizePolicy().verticalPolicy())
            title.setWordWrap(False)
            title.setIndent(12)
            page.pointed.connect(context.status)
            page.saved.connect(context.status)
            page.drawn.connect(context.views_changed)
            page.probe_wanted.connect(self._probe)
            page.bar.picked.connect(self._forward_pick)
            page.bar.typed.connect(self._forward_text)
            half = QVBoxLayout()
            half.setSpacing(0)
            half.addWidget(title)
            half.addWidget(page, 1)
            halves.addLayout(half, 1)
        self._context = context
        self._copy_selection(self._shared)
        for library in (self._shared, *self._libraries):
            library.selected.connect(self._on_selection)

    def show_atlases(self, *atlases: Opened) -> None:
        for library, title, opened in zip(self._libraries, self.titles, atlases, strict=True):
            title.setText(opened.atlas.card.title)
            if library.current != opened:
                library.opened = [opened]
                library.show(0)

    def _probe(self, name: str) -> None:
        """Probes add to the current atlas, so the atlas of the asking half becomes the current one."""
        if (opened := self._libraries[self.sender() is self.pages[1]].current) is not None:
            self._shared.add(opened)
            self._context.probe_requested.emit(name)

    def _on_selection(self) -> None:
        if isinstance(source := self.sender(), Library):
            self._copy_selection(source)

    def _copy_selection(self, source: Library) -> None:
        selection = {key: source.selection.get(key, "") for key in SHARED_KEYS}
        for library in (self._shared, *self._libraries):
            library.select(selection)

    def _forward_pick(self, label: str, word: str) -> None:
        self._forward(lambda bar: bar.picked.emit(label, word))

    def _forward_text(self, key: str, text: str) -> None:
        self._forward(lambda bar: bar.typed.emit(key, text))

    def _forward(self, emit: Callable[[ChoiceBar], None]) -> None:
        """Repeats a choice in the other half, which must not send it back."""
        if not self._forwarding:
            self._forwarding = True
            try:
                emit(next(page.bar for page in self.pages if page.bar is not self.sender()))
            finally:
                self._forwarding = False
