"""The drop-down list of the open and the bundled atlases."""

from PySide6.QtWidgets import QComboBox

from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.plain import tool_tip
from gematlas.atlas_data.store.atlas_files import bundled_names

MAX_WIDTH = 440
"""Leaves room for the address bar on a laptop's screen."""


class AtlasList(QComboBox):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.setAccessibleName("Atlas")
        self.setPlaceholderText("No atlas is open")
        self.setMaximumWidth(MAX_WIDTH)
        self._library, self._opener = context.library, context.opener
        self.activated.connect(self._on_pick)
        self._library.changed.connect(self._refresh)
        self._opener.changed.connect(self._on_reading)
        self._refresh()

    def _refresh(self) -> None:
        opened, current = self._library.opened, self._library.current
        self.clear()
        self.addItems([item.label for item in opened])
        for name in bundled_names():
            if not any(item.bundled and item.path.stem == name for item in opened):
                self.addItem(f"Open the bundled {name}", name)
        self.setCurrentIndex(opened.index(current) if current else -1)
        self.setToolTip(tool_tip(f"{current.atlas.card.title}\n{current.path}") if current else "")
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)

    def _on_reading(self) -> None:
        """If opening the chosen atlas fails or is cancelled, the list goes back to the current one."""
        if not self._opener.running:
            self._refresh()

    def _on_pick(self, index: int) -> None:
        if bundled := self.itemData(index):
            self._opener.open(bundled)
        else:
            self._library.show(index)
