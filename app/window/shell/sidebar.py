"""The list of sections at the left of the window."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QFrame, QListWidget, QListWidgetItem, QVBoxLayout

from gematlas.app.window.shell.sections import SECTIONS, Section
from gematlas.app.window.widgets.plain import tool_button
from gematlas.app.window.widgets.style import icon

WIDTH = 148
ROW_HEIGHT = 36
ICON_SIZE = QSize(18, 18)


class Sidebar(QFrame):
    chosen = Signal(object)
    """Carries the section that the user chose."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setFixedWidth(WIDTH)
        self.sections = QListWidget()
        self.sections.setAccessibleName("Sections")
        self.sections.setIconSize(ICON_SIZE)
        self.sections.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for number, section in enumerate(SECTIONS, start=1):
            picture = icon(section.icon)
            # Without this, Qt tints the icon of the selected row.
            picture.addPixmap(picture.pixmap(ICON_SIZE * 2), QIcon.Mode.Selected)
            item = QListWidgetItem(picture, f" {section.title}", self.sections)
            item.setSizeHint(QSize(0, ROW_HEIGHT))
            item.setToolTip(f"{section.summary} (Ctrl+{number})")
        self.help = tool_button("Help", "help", "The glossary and the keys (F1)")
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 8, 8, 8)
        column.addWidget(self.sections, 1)
        column.addWidget(self.help)
        self.sections.currentRowChanged.connect(self._on_row)

    def mark(self, section: Section) -> None:
        """Highlights a section without announcing it as chosen."""
        self.sections.blockSignals(True)
        self.sections.setCurrentRow(SECTIONS.index(section))
        self.sections.blockSignals(False)

    def _on_row(self, row: int) -> None:
        self.chosen.emit(SECTIONS[row])
