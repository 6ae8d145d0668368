"""The field in which an address is typed, with its kind and its place in the caches."""

from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QSizePolicy, QWidget

from gematlas.app.views.selection import Place, Space, select_address, space_named
from gematlas.app.window.state.library import Library
from gematlas.app.window.widgets.plain import Label, tool_tip
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.util.typed_numbers import parse_address

_KINDS = {
    Space.OFFSET: "Offset in the probed buffer",
    Space.PHYSICAL: Space.PHYSICAL.label,
    Space.VIRTUAL: Space.VIRTUAL.label,
}
_KINDS_TIP = (
    "L2 is indexed by the physical address. An offset counts from the start of the buffer that was probed, "
    "and is translated to one. L1 is indexed by the virtual address."
)


class AddressBar(QWidget):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        self.kind = QComboBox()
        self.kind.setAccessibleName("Kind of address")
        self.kind.setToolTip(tool_tip(_KINDS_TIP))
        for space, title in _KINDS.items():
            self.kind.addItem(title, space.value)
        self.field = QLineEdit(placeholderText="0x1F80 or 2MiB+128", clearButtonEnabled=True)
        self.field.setAccessibleName("Address")
        self.field.setFixedWidth(self.fontMetrics().horizontalAdvance(self.field.placeholderText()) + 40)
        self.answer = Label()
        self.answer.setWordWrap(False)
        self.answer.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        row = QHBoxLayout(self)
        row.setContentsMargins(6, 0, 0, 0)
        row.addWidget(self.kind)
        row.addWidget(self.field)
        row.addWidget(self.answer, 1)
        row.addStretch()
        self.kind.activated.connect(self._select)
        self.field.returnPressed.connect(self._select)
        self.field.textChanged.connect(self._on_text)
        library.selected.connect(self._show_selection)
        library.changed.connect(self._show_answer)

    def focus(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def _on_text(self, text: str) -> None:
        if not text:
            self._select()

    def _select(self) -> None:
        text, space = self.field.text().strip(), Space(self.kind.currentData())
        try:
            values = select_address(parse_address(text or "0"), space)
        except GemAtlasError as error:
            self._say(str(error), warning=True)
        else:
            self._library.select(values if text else values | {"address": ""})
            self._show_answer()

    def _show_selection(self) -> None:
        selection = self._library.selection
        self.kind.setCurrentIndex(self.kind.findData(selection.get("space", Space.OFFSET.value)))
        self.field.setText(selection.get("address", ""))
        self._show_answer()

    def _show_answer(self) -> None:
        atlas, selection = self._library.atlas, self._library.selection
        if atlas is None or "address" not in selection:
            self._say("")
            return
        try:
            space = space_named(selection.get("space", ""))
            self._say(Place(atlas, parse_address(selection["address"]), space).answer)
        except (GemAtlasError, LookupError, ValueError) as error:
            self._say(f"This atlas cannot locate it: {error}", warning=True)

    def _say(self, text: str, *, warning: bool = False) -> None:
        self.answer.say(text, warning=warning)
        self.answer.setToolTip(tool_tip(text))
