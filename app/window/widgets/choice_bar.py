"""The lists and fields that a view offers, above its figure."""

from dataclasses import dataclass

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLabel, QLineEdit, QSpinBox, QWidget

from gematlas.app.views.choices import Choice
from gematlas.app.window.widgets.number_box import NumberBox

_MARGIN, _COLUMN_GAP, _ROW_GAP = 12, 14, 6
_MAX_LIST_WIDTH = 300
_TEXT_FIELD_WIDTH = 150
"""The least width of a text field. It takes what its row has to spare."""


def _identity(choice: Choice) -> tuple[object, ...]:
    """Returns all that a choice's widget is built from. The order of the options is part of it."""
    return choice.label, choice.key, choice.hint, choice.numbers, list(choice.options.items())


@dataclass(eq=False)
class _Control:
    choice: Choice
    field: QWidget
    box: QWidget
    """The field with its label."""


class ChoiceBar(QWidget):
    """Its controls wrap into as many rows as they need."""

    picked = Signal(str, str)
    """A list's label, and its word."""
    typed = Signal(str, str)
    """A value's key, and its text."""

    def __init__(self) -> None:
        super().__init__()
        self.lists: dict[str, QComboBox] = {}
        self.fields: dict[str, QLineEdit] = {}
        self.numbers: dict[str, QSpinBox] = {}
        self._controls: list[_Control] = []
        self._extras: list[QWidget] = []

    def append(self, widget: QWidget) -> None:
        """Adds a widget of the page's own after the view's choices."""
        widget.setParent(self)
        self._extras.append(widget)

    def offer(self, choices: list[Choice]) -> None:
        """Shows these choices. A control whose choice has not changed stays, and keeps the keyboard."""
        earlier, self._controls = self._controls, []
        self.lists, self.fields, self.numbers = {}, {}, {}
        # Text fields come last, where they have room to grow.
        for choice in sorted(choices, key=lambda choice: not (choice.options or choice.numbers)):
            if len(choice.options) != 1:
                kept = (control for control in earlier if _identity(control.choice) == _identity(choice))
                self._controls.append(next(kept, None) or self._control_for(choice))
                self._fill(self._controls[-1].field, choice)
        for control in earlier:
            if control not in self._controls:
                control.field.blockSignals(True)
                control.box.hide()
                control.box.deleteLater()
        self.setVisible(bool(self._controls))
        self._arrange()

    @property
    def tab_order(self) -> list[QWidget]:
        extras = [child for extra in self._extras for child in extra.children() if isinstance(child, QWidget)]
        return [control.field for control in self._controls] + extras

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def event(self, event: QEvent) -> bool:
        if event.type() is QEvent.Type.LayoutRequest:
            self._arrange()
        return super().event(event)

    def _arrange(self) -> None:
        room = self.width() - 2 * _MARGIN
        growing = [control.box for control in self._controls if isinstance(control.field, QLineEdit)]
        rows: list[dict[QWidget, int]] = [{}]
        for box in [*(control.box for control in self._controls), *self._extras]:
            width = min((box.minimumSizeHint() if box in growing else box.sizeHint()).width(), room)
            starts_text = bool(growing) and box is growing[0]
            if rows[-1] and (
                starts_text or sum(rows[-1].values()) + _COLUMN_GAP * len(rows[-1]) + width > room
            ):
                rows.append({})
            rows[-1][box] = width
        top = 0
        for row in rows:
            height = max((box.sizeHint().height() for box in row), default=0)
            spare = room - sum(row.values()) - _COLUMN_GAP * (len(row) - 1)
            left = _MARGIN
            for box, width in row.items():
                grown = width + (spare // sum(other in growing for other in row) if box in growing else 0)
                box.setGeometry(left, top, grown, height)
                left += grown + _COLUMN_GAP
            top += height + _ROW_GAP
        self.setFixedHeight(top)

    def _control_for(self, choice: Choice) -> _Control:
        field: QWidget
        if choice.numbers is not None:
            field = NumberBox()
            field.setRange(choice.numbers[0], choice.numbers[-1])
            field.valueChanged.connect(self._on_change)
        elif choice.options:
            field = QComboBox()
            field.setMaximumWidth(_MAX_LIST_WIDTH)
            for word, title in choice.options.items():
                field.addItem(title, word)
            field.activated.connect(self._on_change)
        else:
            field = QLineEdit(placeholderText=choice.hint, clearButtonEnabled=True)
            field.setMinimumWidth(_TEXT_FIELD_WIDTH)
            field.editingFinished.connect(self._on_change)
            field.textChanged.connect(self._on_cleared)
        field.setAccessibleName(choice.label)
        box = QWidget(self)
        row = QHBoxLayout(box)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(QLabel(choice.label))
        row.addWidget(field, 1)
        box.show()
        return _Control(choice, field, box)

    def _fill(self, field: QWidget, choice: Choice) -> None:
        field.blockSignals(True)
        if isinstance(field, QComboBox):
            self.lists[choice.label] = field
            field.setCurrentIndex(field.findData(choice.picked))
        elif isinstance(field, QSpinBox):
            self.numbers[choice.label] = field
            field.setValue(int(choice.picked))
        elif isinstance(field, QLineEdit):
            self.fields[choice.label] = field
            # New results must not wipe out what is still being typed.
            if field.text().strip() != choice.picked and not field.isModified():
                field.setText(choice.picked)
                field.setCursorPosition(0)
        field.blockSignals(False)

    def _on_cleared(self, text: str) -> None:
        if not text:
            self._on_change()

    def _on_change(self) -> None:
        control = next(control for control in self._controls if control.field is self.sender())
        choice, field = control.choice, control.field
        if isinstance(field, QComboBox) and choice.key:
            self.typed.emit(choice.key, field.currentData())
        elif isinstance(field, QComboBox):
            self.picked.emit(choice.label, field.currentData())
        elif isinstance(field, QSpinBox):
            self.typed.emit(choice.key, str(field.value()))
        elif isinstance(field, QLineEdit):
            field.setModified(False)
            self.typed.emit(choice.key, field.text())
