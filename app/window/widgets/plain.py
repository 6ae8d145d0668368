"""Widgets that never read their text as markup. Qt's own guess would let an atlas file style the window."""

import html

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLabel, QMessageBox, QPushButton, QToolButton, QWidget

from gematlas.app.support.plain_words import plain_message
from gematlas.app.window.widgets.style import icon, with_role
from gematlas.app.window.widgets.wording import definitions_in

NARROW_LIST_CHARACTERS = 12


class Label(QLabel):
    """Selectable text that wraps. Its tool tip defines the glossary's terms that occur in it."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tool_tip(definitions_in(text)))

    def say(self, text: str, *, warning: bool = False) -> None:
        """Shows a note or a warning in the user's words, or hides if the text is empty."""
        with_role(self, "warning" if warning else "note")
        self.setText(plain_message(text))
        if not text or self.parentWidget() is not None:
            self.setVisible(bool(text))


def narrow_list(label: str = "") -> QComboBox:
    """Returns a drop-down list that long entries do not widen. Screen readers call it `label`."""
    box = QComboBox()
    box.setAccessibleName(label)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(NARROW_LIST_CHARACTERS)
    return box


def tool_button(text: str, icon_name: str, tip: str) -> QToolButton:
    """Returns a flat button with an icon."""
    button = QToolButton()
    button.setText(text)
    button.setIcon(icon(icon_name))
    button.setToolTip(tip)
    button.setAccessibleName(text or tip)
    if text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def primary_button(text: str) -> QPushButton:
    """Returns the highlighted button for a page's main action."""
    return with_role(QPushButton(text), "primary")


def link_button(text: str) -> QPushButton:
    button = with_role(QPushButton(text), "link")
    button.setCursor(Qt.CursorShape.PointingHandCursor)
    return button


def tool_tip(text: str) -> str:
    """Escapes a text, because tool tips have no plain mode. The markup also makes a long one wrap."""
    return f"<p>{html.escape(text)}</p>".replace("\n", "<br>") if text else ""


def _message_box(parent: QWidget, symbol: QMessageBox.Icon, title: str, text: str) -> QMessageBox:
    box = QMessageBox(symbol, title, "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def complain(parent: QWidget, title: str, text: str) -> None:
    """Shows an error in a message box, and returns at once."""
    _message_box(parent, QMessageBox.Icon.Warning, title, plain_message(text)).open()


def confirm(parent: QWidget, title: str, question: str, action: str) -> bool:
    """Asks whether to do something. Enter and Escape both decline."""
    box = _message_box(parent, QMessageBox.Icon.Question, title, question)
    box.setStandardButtons(QMessageBox.StandardButton.Yes | QMessageBox.StandardButton.Cancel)
    box.button(QMessageBox.StandardButton.Yes).setText(action)
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    return box.exec() == QMessageBox.StandardButton.Yes
