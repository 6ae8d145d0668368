"""Shows the machine code of a probe's kernels, with the clock reads marked."""

from typing import Any

from PySide6.QtGui import QColor, QTextCursor, QTextFormat
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QVBoxLayout, QWidget

from gematlas.app.views.theme import font
from gematlas.app.window.widgets.plain import Label, narrow_list
from gematlas.atlas_data.model.record import Record

CLOCK_READ = "SR_CLOCK"
CLOCK_COLOUR = QColor(230, 159, 0, 90)
"""It is translucent, so that it suits both themes."""


class SassPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.kernel = narrow_list("Kernel")
        self.note = Label()
        self.listing = QPlainTextEdit(readOnly=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.listing.setFont(font(fixed=True))
        self._record: Record | None = None
        self.listing.setAccessibleName("SASS")
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 8, 0, 0)
        for widget in (self.kernel, self.note, self.listing):
            column.addWidget(widget)
        self.kernel.currentIndexChanged.connect(self._show_kernel)

    def show_record(self, record: Record | None, simulated: bool) -> None:
        if record is not self._record or record is None:
            self._record = record
            sass = record.sass if record else {}
            self.kernel.clear()
            self.kernel.addItems(sorted(sass, key=lambda name: -sass[name].count(CLOCK_READ)))
            self.kernel.setVisible(bool(sass))
            absent = "A twin runs no kernels." if simulated else "No machine code is stored for this finding."
            self.note.say(
                "The kernels of this finding's probe, as they ran. Clock reads are marked."
                if sass
                else absent
            )

    def _show_kernel(self) -> None:
        text = self._record.sass.get(self.kernel.currentText(), "") if self._record else ""
        self.listing.setPlainText(text)
        marks: list[Any] = []
        for number, line in enumerate(text.split("\n")):
            if CLOCK_READ in line:
                marks.append(QTextEdit.ExtraSelection())
                marks[-1].cursor = QTextCursor(self.listing.document().findBlockByNumber(number))
                marks[-1].format.setBackground(CLOCK_COLOUR)
                marks[-1].format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        self.listing.setExtraSelections(marks)
        if marks:
            self.listing.setTextCursor(marks[0].cursor)
            self.listing.centerCursor()
