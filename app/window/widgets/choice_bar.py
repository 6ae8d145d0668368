"""The lists and fields that a view offers, above its figure."""

from dataclasses import replace

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLabel, QLineEdit, QSpinBox, QVBoxLayout, QWidget

from gematlas.app.views.choices import Choice
from gematlas.app.window.widgets.number_box import NumberBox

_NARROWEST = 56


class ChoiceBar(QWidget):
    picked = Signal(str, str)
    """A list's label, and its word."""
    typed = Signal(str, str)
    """A field's key, and its text."""

    def __init__(self) -> None:
        super().__init__()
        self.lists: dict[str, QComboBox] = {}
        self.fields: dict[str, QLineEdit] = {}
        self.numbers: dict[str, QSpinBox] = {}
        self.row, self.text_row = QHBoxLayout(), QHBoxLayout()
        """A page may add buttons at their ends."""
        self._shown: list[tuple[Choice, QLabel, QWidget]] = []
        self.row.addStretch()
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 4, 8, 4)
        column.setSpacing(4)
        column.addLayout(self.row)
        column.addLayout(self.text_row)

    def offer(self, choices: list[Choice]) -> None:
        """Widgets whose choice has not changed stay, and so keep the keyboard."""
        earlier, self._shown = self._shown, []
        self.lists, self.fields, self.numbers = {}, {}, {}
        places = {self.row: 0, self.text_row: 0}
        for choice in choices:
            if choice.key or len(choice.options) > 1:
                blank = replace(choice, picked="")
                kept = next((entry for entry in earlier if entry[0] == blank), None)
                self._shown.append(kept or (blank, QLabel(choice.label, indent=6), self._widget_for(choice)))
                _, label, widget = self._shown[-1]
                self._fill(widget, choice)
                row = self.text_row if isinstance(widget, QLineEdit) else self.row
                for part in (label, widget):
                    row.removeWidget(part)
                    row.insertWidget(places[row], part)
                    places[row] += 1
        for _, label, widget in (entry for entry in earlier if entry not in self._shown):
            for part in (label, widget):
                part.blockSignals(True)
                part.hide()
                part.deleteLater()
        self.setVisible(bool(self._shown))

    def _widget_for(self, choice: Choice) -> QWidget:
        widget: QWidget
        if choice.numbers is not None:
            widget = NumberBox()
            widget.setRange(choice.numbers[0], choice.numbers[-1])
            widget.valueChanged.connect(self._on_change)
        elif choice.key:
            widget = QLineEdit(placeholderText=choice.hint, clearButtonEnabled=True)
            widget.editingFinished.connect(self._on_change)
            widget.textChanged.connect(self._on_cleared)
        else:
            widget = QComboBox()
            for word, title in choice.options.items():
                widget.addItem(title, word)
            widget.activated.connect(self._on_change)
        widget.setAccessibleName(choice.label)
        widget.setMinimumWidth(_NARROWEST)
        return widget

    def _fill(self, widget: QWidget, choice: Choice) -> None:
        widget.blockSignals(True)
        if isinstance(widget, QComboBox):
            self.lists[choice.label] = widget
            widget.setCurrentIndex(list(choice.options).index(choice.picked))
        elif isinstance(widget, QSpinBox):
            self.numbers[choice.label] = widget
            widget.setValue(int(choice.picked))
        elif isinstance(widget, QLineEdit):
            self.fields[choice.label] = widget
            # New results must not wipe out what is still being typed.
            if widget.text().strip() != choice.picked and not widget.isModified():
                widget.setText(choice.picked)
                widget.setCursorPosition(0)
        widget.blockSignals(False)

    def _on_cleared(self, text: str) -> None:
        if not text:
            self._on_change()

    def _on_change(self) -> None:
        choice, _, widget = next(entry for entry in self._shown if entry[2] is self.sender())
        if isinstance(widget, QComboBox):
            self.picked.emit(choice.label, widget.currentData())
        elif isinstance(widget, QSpinBox):
            self.typed.emit(choice.key, str(widget.value()))
        elif isinstance(widget, QLineEdit):
            widget.setModified(False)
            self.typed.emit(choice.key, widget.text())
