"""One view in the window: its choices, and its figure or the reason why there is none."""

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLabel, QVBoxLayout, QWidget

from gematlas.app.views.choices import Choice, Choices
from gematlas.app.views.drawing import draw
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError, ViewEntry
from gematlas.app.views.theme import theme_of
from gematlas.app.window.library import Library
from gematlas.app.window.plain import Label
from gematlas.atlas_data import Atlas, GemAtlasError

_NARROWEST_LIST = 56


class ViewPage(QWidget):
    """It draws only while it is on show."""

    pointed = Signal(str)
    drawn = Signal()

    def __init__(self, entry: ViewEntry, library: Library) -> None:
        super().__init__()
        self.entry = entry
        self.figure: Figure | None = None
        self.lists: dict[str, QComboBox] = {}
        """The choices on offer, by their labels."""
        self.empty = Label()
        self.empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.empty.setMargin(40)
        self._library = library
        self._wanted: dict[str, str] = {}
        self._offered: list[Choice] = []
        self._drawn: Atlas | None = None
        self._tools = QWidget()
        self._row = QHBoxLayout(self._tools)
        self._row.setContentsMargins(8, 4, 8, 4)
        self._row.addStretch()
        self._labels: list[QLabel] = []
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(0)
        self._column.addWidget(self._tools)
        self._column.addWidget(self.empty, 1)
        library.changed.connect(self._catch_up)

    def showEvent(self, event: QShowEvent) -> None:
        self._catch_up()

    def changeEvent(self, event: QEvent) -> None:
        recoloured = event.type() is QEvent.Type.PaletteChange
        if recoloured and self.figure is not None and self.figure.theme != theme_of(self.palette()):
            self._draw()

    def _catch_up(self) -> None:
        if self.isVisible() and (self._library.atlas is not self._drawn or self._drawn is None):
            self._draw()

    def _draw(self) -> None:
        earlier, self.figure, self._drawn = self.figure, None, self._library.atlas
        choices = Choices(self._wanted.values())
        try:
            if self._drawn is None:
                raise NothingToDrawError("No atlas is open. Open one, or run some probes.")
            self.figure = draw(self.entry, self._drawn, choices, theme_of(self.palette()))
        except GemAtlasError as error:
            self.empty.say(str(error), warning=not isinstance(error, NothingToDrawError))
        else:
            self.empty.say("")
            self.figure.pointed.connect(self.pointed)
            self._column.addWidget(self.figure, 1)
            if earlier is not None:
                self.figure.keep_zoom_of(earlier)
        finally:
            if earlier is not None:
                earlier.hide()
                self._column.removeWidget(earlier)
                earlier.deleteLater()
        self._offer([choice for choice in choices.offered if len(choice.options) > 1])
        self.drawn.emit()

    def _offer(self, offered: list[Choice]) -> None:
        """Keeps the lists that have not changed, so that the arrow keys can step through one."""
        kept = 0
        for before, now in zip(self._offered, offered, strict=False):
            if (before.label, before.options) != (now.label, now.options):
                break
            kept += 1
        for widget in (*self._labels[kept:], *list(self.lists.values())[kept:]):
            widget.hide()
            widget.deleteLater()
        del self._labels[kept:]
        self.lists = {choice.label: self.lists[choice.label] for choice in offered[:kept]}
        for choice in offered[kept:]:
            self._add_list(choice)
        for choice in offered:
            self.lists[choice.label].setCurrentIndex(list(choice.options).index(choice.picked))
        self._offered = offered
        self._tools.setVisible(bool(offered))

    def _add_list(self, choice: Choice) -> None:
        box = self.lists[choice.label] = QComboBox()
        box.setAccessibleName(choice.label)
        for word, title in choice.options.items():
            box.addItem(title, word)
        box.activated.connect(self._on_pick)
        box.setMinimumWidth(_NARROWEST_LIST)
        self._labels.append(QLabel(choice.label, indent=6))
        for widget in (self._labels[-1], box):
            self._row.insertWidget(self._row.count() - 1, widget)

    def _on_pick(self) -> None:
        self._wanted |= {
            label: box.currentData() for label, box in self.lists.items() if box is self.sender()
        }
        self._draw()
