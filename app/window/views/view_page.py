"""One view in the window: its choices, and its figure or the reason why there is none."""

from collections.abc import Mapping

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QVBoxLayout, QWidget

from gematlas.app.views.choices import SHARED_KEYS, Choices
from gematlas.app.views.drawing import draw
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError, ViewEntry
from gematlas.app.views.theme import font, theme_of
from gematlas.app.window.state.library import Library
from gematlas.app.window.widgets.choice_bar import ChoiceBar
from gematlas.app.window.widgets.plain import Label
from gematlas.atlas_data import GemAtlasError


class ViewPage(QWidget):
    """It draws only while it is on show."""

    pointed = Signal(str)
    drawn = Signal()

    def __init__(self, entry: ViewEntry, library: Library) -> None:
        super().__init__()
        self.entry = entry
        self.figure: Figure | None = None
        self.bar = ChoiceBar()
        self.empty = Label()
        self.empty.setMargin(40)
        self.values: dict[str, str] = {}
        """What was typed or clicked in this view alone."""
        self.chosen: dict[str, str] = {}
        """What each choice of the last drawing came to, by its label."""
        self._library = library
        self._wanted: dict[str, str] = {}
        self._stale = True
        self._shared: dict[str, str | None] = {}
        """The part of the selection that the last drawing read."""
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(0)
        self._column.addWidget(self.bar)
        self._column.addWidget(self.empty, 1)
        self.bar.picked.connect(self._on_pick)
        self.bar.typed.connect(self._on_typed)
        library.changed.connect(self.redraw)
        library.selected.connect(self._on_selection)

    @property
    def lists(self) -> dict[str, QComboBox]:
        """The lists on offer, by their labels."""
        return self.bar.lists

    def set_values(self, values: Mapping[str, str]) -> None:
        own = self.values | {key: text for key, text in values.items() if key not in SHARED_KEYS}
        self._stale, self.values = self._stale or own != self.values, own
        self._library.select({key: text for key, text in values.items() if key in SHARED_KEYS})
        self._catch_up()

    def forget_picks(self) -> None:
        if self._wanted:
            self._wanted.clear()
            self.redraw()

    def redraw(self) -> None:
        self._stale = True
        self._catch_up()

    def showEvent(self, event: QShowEvent) -> None:
        self._catch_up()

    def changeEvent(self, event: QEvent) -> None:
        recoloured = event.type() is QEvent.Type.PaletteChange
        if recoloured and self.figure is not None and self.figure.theme != theme_of(self.palette()):
            self.redraw()

    def _catch_up(self) -> None:
        if self._stale and self.isVisible():
            self._stale = False
            self._draw()

    def _draw(self) -> None:
        library = self._library
        earlier, self.figure, atlas = self.figure, None, library.atlas
        others = {item.label: item.atlas for item in library.opened if item is not library.current}
        choices = Choices(self._wanted.values(), self.values | library.selection, others)
        try:
            if atlas is None:
                raise NothingToDrawError("No atlas is open. Open one, or run some probes.")
            self.figure = draw(self.entry, atlas, choices, theme_of(self.palette()))
        except GemAtlasError as error:
            self._explain(error)
        else:
            self.empty.say("")
            self.figure.pointed.connect(self.pointed)
            # Queued, because a redraw deletes the figure whose click is still being handled.
            self.figure.clicked.connect(self.set_values, Qt.ConnectionType.QueuedConnection)
            self._column.addWidget(self.figure, 1)
            if earlier is not None:
                self.figure.keep_zoom_of(earlier)
        finally:
            if earlier is not None:
                earlier.hide()
                self._column.removeWidget(earlier)
                earlier.deleteLater()
        self._shared = {key: library.selection.get(key) for key in SHARED_KEYS if key in choices.keys}
        self.chosen = {choice.label: choice.picked for choice in choices.offered}
        self.bar.offer(choices.offered)
        self.drawn.emit()

    def _explain(self, error: GemAtlasError) -> None:
        """A message of several lines points at a place in what was typed, and needs even letters."""
        points = "\n" in str(error)
        self.empty.setFont(font(13, fixed=True) if points else self.font())
        side = Qt.AlignmentFlag.AlignLeft if points else Qt.AlignmentFlag.AlignHCenter
        self.empty.setAlignment(side | Qt.AlignmentFlag.AlignVCenter)
        self.empty.say(str(error), warning=not isinstance(error, NothingToDrawError))

    def _on_selection(self) -> None:
        if any(self._library.selection.get(key) != text for key, text in self._shared.items()):
            self.redraw()

    def _on_pick(self, label: str, word: str) -> None:
        self._wanted.pop(label, None)
        self._wanted[label] = word
        self.redraw()

    def _on_typed(self, key: str, text: str) -> None:
        self.set_values({key: text})
