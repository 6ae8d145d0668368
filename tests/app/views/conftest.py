import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication

from gematlas.app.views.choices import Choices
from gematlas.app.views.diagram import Diagram
from gematlas.app.views.drawing import draw
from gematlas.app.views.names import VIEWS
from gematlas.app.views.theme import LIGHT


class Shown:
    """A figure on the screen, read as its user would: by pointing and by looking."""

    def __init__(self, qtbot, figure):
        self.figure, self._qtbot = figure, qtbot
        qtbot.addWidget(figure)
        figure.resize(1200, 800)
        figure.show()
        for _ in range(2):
            figure.grab()
            QApplication.processEvents()

    def _pixel(self, x, y, plot=0) -> QPoint:
        return self.figure.mapFromScene(self.figure.plots[plot].vb.mapViewToScene(QPointF(x, y)))

    def colour(self, x, y, plot=0):
        return self.figure.grab().toImage().pixelColor(self._pixel(x, y, plot)).name()

    def read_out(self, x, y, plot=0):
        place, none = QPointF(self._pixel(x, y, plot)), Qt.MouseButton.NoButton
        move = QMouseEvent(
            QMouseEvent.Type.MouseMove, place, place, none, none, Qt.KeyboardModifier.NoModifier
        )
        # pyqtgraph drops moves that follow each other within 10 ms.
        self._qtbot.wait(15)
        with self._qtbot.waitSignal(self.figure.pointed) as pointed:
            QApplication.sendEvent(self.figure.viewport(), move)
        return pointed.args[0]

    @property
    def _diagram(self):
        (diagram,) = (item for item in self.figure.plots[0].items if isinstance(item, Diagram))
        return diagram

    @property
    def words(self):
        return self._diagram.words

    def spot(self, start):
        return next(spot for spot in self._diagram.spots if spot.tip.startswith(start))

    def tip(self, start):
        """Points at the part of a diagram whose read-out starts so."""
        return self.read_out(*self.spot(start).area.center().toTuple())

    def panel(self, title):
        return next(panel for panel in self.figure.explanation.panels if panel.title == title)

    @property
    def text(self):
        return self.figure.text


@pytest.fixture
def show(qtbot):
    kept = []

    def shown(atlas, view, *words):
        choices = Choices.parse(words)
        figure = draw(VIEWS[view], atlas, choices, LIGHT)
        assert not choices.unknown_words
        kept.append(Shown(qtbot, figure))
        return kept[-1]

    return shown
