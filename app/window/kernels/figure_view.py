"""Shows a figure of computed results as a view, so that it zooms, follows the theme and can be saved."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Signal

from gematlas.app.views.canvas import Canvas
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError, ViewEntry
from gematlas.app.views.theme import Theme
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.views.view_page import ViewPage
from gematlas.atlas_data.model.card import Card

Draw = Callable[[Figure, Choices], None]


class FigureView(ViewPage):
    activated = Signal(object)
    """Carries the values that a click or a field set."""

    def __init__(self, context: WindowContext, name: str) -> None:
        """`name` ends the suggested name of a saved figure."""
        super().__init__(ViewEntry(name, name, ""), context.library)
        self._drawing: tuple[Card, Draw] | None = None
        context.connect_view(self)

    def show_drawing(self, card: Card, draw: Draw) -> None:
        self._drawing = card, draw
        self.redraw()

    def clear(self) -> None:
        self._drawing = None
        self.values.clear()
        self.redraw()

    def set_values(self, values: Mapping[str, str]) -> None:
        super().set_values(values)
        self.activated.emit(values)

    def _new_figure(self, choices: Choices, theme: Theme, canvas: Canvas) -> Figure:
        if self._drawing is None:
            raise NothingToDrawError("")
        card, draw = self._drawing
        figure = Figure(card, theme, canvas)
        draw(figure, choices)
        return figure
