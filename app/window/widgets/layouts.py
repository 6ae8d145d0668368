"""The layouts that give all pages the same margins, headings and cards."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.plain import Label
from gematlas.app.window.widgets.style import with_role

MARGIN = 20
SPACING = 10
MAX_FORM_WIDTH = 940
"""A form that is wider than this has lines too long to read."""
NO_ATLAS = "No atlas is open. Open one from the File menu, or probe a card."


class AtlasPage(QWidget):
    """A page that follows the current atlas. While it is hidden, it does no work."""

    def __init__(self, context: WindowContext) -> None:
        super().__init__()
        self.context = context
        self._stale = True
        context.library.changed.connect(self.invalidate)

    def refresh(self) -> None:
        """Shows the current atlas. It is called only while the page is visible."""
        raise NotImplementedError

    def invalidate(self) -> None:
        self._stale = not self.isVisible()
        if self.isVisible():
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        if self._stale:
            self.invalidate()


def page_column(page: QWidget) -> QVBoxLayout:
    """Gives a page a column that fills it."""
    column = QVBoxLayout(page)
    column.setContentsMargins(MARGIN, 14, MARGIN, 14)
    column.setSpacing(SPACING)
    return column


def scrolling_column(page: QWidget, max_width: int = MAX_FORM_WIDTH) -> QVBoxLayout:
    """Gives a page a centred column of limited width, which scrolls if the window is too small."""
    content, centred = QWidget(maximumWidth=max_width), QWidget()
    row = QHBoxLayout(centred)
    row.setContentsMargins(0, 0, 0, 0)
    row.addWidget(content)
    scroller = QScrollArea(widgetResizable=True)
    scroller.setFrameShape(QFrame.Shape.NoFrame)
    scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    scroller.setWidget(centred)
    whole = QVBoxLayout(page)
    whole.setContentsMargins(0, 0, 0, 0)
    whole.addWidget(scroller)
    return page_column(content)


def row(*parts: QWidget | QLayout | None, stretched: QWidget | None = None) -> QHBoxLayout:
    """Lays widgets side by side. None is a gap that takes the spare width."""
    layout = QHBoxLayout()
    layout.setSpacing(8)
    for part in parts:
        if part is None:
            layout.addStretch()
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part, int(part is stretched))
    return layout


def form() -> QFormLayout:
    layout = QFormLayout()
    layout.setHorizontalSpacing(14)
    layout.setVerticalSpacing(8)
    layout.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def styled(text: str, role: str) -> Label:
    """Returns a label in one of the style sheet's roles: title, heading, lead, figure or note."""
    return with_role(Label(text), role)


def fill_card(frame: QFrame, *widgets: QWidget) -> QFrame:
    """Makes a frame a shaded card with these widgets from the top down."""
    column = QVBoxLayout(with_role(frame, "card"))
    column.setContentsMargins(14, 10, 14, 10)
    column.setSpacing(3)
    for widget in widgets:
        column.addWidget(widget)
    column.addStretch()
    return frame
