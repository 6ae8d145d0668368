"""The field in which an address is typed, and in which a clicked one appears."""

from PySide6.QtWidgets import QHBoxLayout, QLabel, QLineEdit, QSizePolicy, QWidget

from gematlas.app.views.selection import Place, select_address
from gematlas.app.window.state.library import Library
from gematlas.app.window.widgets.plain import Label, tool_tip
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.util.typed_numbers import parse_address


class AddressBar(QWidget):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        self.field = QLineEdit(placeholderText="0x1F80 or 2MiB+128", clearButtonEnabled=True)
        self.field.setAccessibleName("Address")
        self.field.setFixedWidth(self.fontMetrics().horizontalAdvance(self.field.placeholderText()) + 40)
        self.answer = Label()
        self.answer.setWordWrap(False)
        self.answer.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        row = QHBoxLayout(self)
        row.setContentsMargins(6, 0, 0, 0)
        row.addWidget(QLabel("Address"))
        row.addWidget(self.field)
        row.addWidget(self.answer, 1)
        row.addStretch()
        self.field.returnPressed.connect(self._select)
        self.field.textChanged.connect(self._on_text)
        library.selected.connect(self._show_selection)
        library.changed.connect(self._answer)

    def focus(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def _on_text(self, text: str) -> None:
        if not text:
            self._select()

    def _select(self) -> None:
        text = self.field.text().strip()
        try:
            self._library.select(select_address(parse_address(text)) if text else {"address": ""})
        except GemAtlasError as error:
            self._say(str(error), warning=True)
        else:
            self._answer()

    def _show_selection(self) -> None:
        self.field.setText(self._library.selection.get("address", ""))
        self._answer()

    def _answer(self) -> None:
        atlas, text = self._library.atlas, self._library.selection.get("address")
        try:
            self._say(str(Place(atlas, parse_address(text))).partition(": ")[2] if atlas and text else "")
        except (GemAtlasError, LookupError, ValueError) as error:
            self._say(f"This atlas cannot locate it: {error}", warning=True)

    def _say(self, text: str, *, warning: bool = False) -> None:
        self.answer.say(text, warning=warning)
        self.answer.setToolTip(tool_tip(text))
