"""A spin box that reads numbers as the command line does."""

from collections.abc import Callable

from PySide6.QtGui import QValidator
from PySide6.QtWidgets import QSpinBox, QToolTip

from gematlas.app.window.widgets.plain import tool_tip
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_count


class NumberBox(QSpinBox):
    """Qt's own box drops each key that it dislikes, so that `1.5` becomes 15 and `0x10` becomes 10."""

    def __init__(self, read: Callable[[str], int] = parse_count) -> None:
        super().__init__()
        self._read = read
        # Or the `1` on the way to a refused `1.5` would stay as the value.
        self.setKeyboardTracking(False)

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        state = QValidator.State.Intermediate if self._problem(text) else QValidator.State.Acceptable
        return state, text, position

    def valueFromText(self, text: str) -> int:
        return self.value() if self._problem(text) else self._read(text)

    def textFromValue(self, value: int) -> str:
        return str(value)

    def fixup(self, text: str) -> str:
        """Editing ended on text that is refused. The box goes back to its value, and says why."""
        if problem := self._problem(text):
            told = tool_tip(f"{problem} The value stays {self.value()}.")
            QToolTip.showText(self.mapToGlobal(self.rect().bottomLeft()), told)
        return text

    def _problem(self, text: str) -> str:
        try:
            if not self.minimum() <= (number := self._read(text)) <= self.maximum():
                raise NumberError(f"{number} is not from {self.minimum()} to {self.maximum()}.")
        except GemAtlasError as error:
            return str(error)
        return ""
