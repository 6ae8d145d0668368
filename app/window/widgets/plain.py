"""Widgets that never read their text as markup. Qt's own guess would let an atlas file style the window."""

import html

from PySide6.QtCore import QAbstractItemModel, QEvent, Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QComboBox, QLabel, QMessageBox, QTableView, QWidget

from gematlas.app.views.theme import theme_of

_LIST_CHARACTERS = 12


class Label(QLabel):
    _warning: bool | None = None
    """None for ordinary text, which is no remark."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setText(text)

    def say(self, text: str, *, warning: bool = False) -> None:
        """Shows a remark, or hides for want of one."""
        self._warning = warning
        self._colour()
        self.setText(text)
        self.setVisible(bool(text))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() is QEvent.Type.PaletteChange:
            self._colour()

    def _colour(self) -> None:
        theme = theme_of(self.palette())
        colour = QColor(theme.warning if self._warning else theme.faint_ink)
        if self._warning is not None and colour != self.palette().windowText().color():
            palette = QPalette()
            palette.setColor(QPalette.ColorRole.WindowText, colour)
            self.setPalette(palette)


def narrow_list() -> QComboBox:
    """A drop-down list that long entries do not widen."""
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(_LIST_CHARACTERS)
    return box


def tool_tip(text: str) -> str:
    """Tool tips have no plain mode. Markup also makes a long one wrap."""
    return f"<p>{html.escape(text)}</p>".replace("\n", "<br>") if text else ""


def _box(parent: QWidget, icon: QMessageBox.Icon, title: str, text: str) -> QMessageBox:
    box = QMessageBox(icon, title, "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def complain(parent: QWidget, title: str, text: str) -> None:
    _box(parent, QMessageBox.Icon.Warning, title, text).open()


def confirm(parent: QWidget, title: str, question: str, action: str) -> bool:
    """Enter and Escape both decline."""
    box = _box(parent, QMessageBox.Icon.Question, title, question)
    box.setStandardButtons(QMessageBox.StandardButton.Yes | QMessageBox.StandardButton.Cancel)
    box.button(QMessageBox.StandardButton.Yes).setText(action)
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    return box.exec() == QMessageBox.StandardButton.Yes


def row_table(model: QAbstractItemModel, headings: Qt.AlignmentFlag) -> QTableView:
    """A table that is read and selected by rows. `headings` aligns them vertically."""
    table = QTableView(wordWrap=False, showGrid=False)
    table.setAlternatingRowColors(True)
    table.setModel(model)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 8)
    header = table.horizontalHeader()
    header.setStretchLastSection(True)
    header.setHighlightSections(False)
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | headings)
    return table
