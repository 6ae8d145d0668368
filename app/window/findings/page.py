"""Every finding of the current atlas, beside the evidence for the selected one."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QSplitter, QTableView

from gematlas.app.window.findings.evidence import EvidencePane
from gematlas.app.window.findings.tree import FindingTree
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, page_column, row
from gematlas.app.window.widgets.plain import Label
from gematlas.app.window.widgets.style import with_role
from gematlas.atlas_data import Status
from gematlas.atlas_data.formats.as_csv import Table, findings_table

WIDE_PAGE = 1000
"""From this width in pixels the evidence stands beside the list. On a narrower page it goes below it."""


class FindingsPage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.search = QLineEdit(placeholderText="Search, as in: L2 latency", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the findings")
        self.status = QComboBox()
        self.status.setAccessibleName("Status")
        self.status.addItem("Any status", "")
        for status in Status:
            self.status.addItem(status.value.capitalize(), status.value)
        self.count = Label()
        self.count.setWordWrap(False)
        self.tree = FindingTree()
        self.evidence = EvidencePane(context)
        self._halves = with_role(QSplitter(childrenCollapsible=False, handleWidth=14), "gap")
        self._halves.addWidget(self.tree)
        self._halves.addWidget(self.evidence)
        self._halves.setSizes([WIDE_PAGE] * 2)
        column = page_column(self)
        column.addLayout(row(self.search, self.status, self.count, stretched=self.search))
        column.addWidget(self._halves, 1)
        self.setFocusProxy(self.search)

        self.search.textChanged.connect(self._filter)
        self.status.currentIndexChanged.connect(self._filter)
        self.tree.currentItemChanged.connect(self._on_row)
        context.library.selected.connect(self._follow_selection)

    def refresh(self) -> None:
        scrolled = self.tree.verticalScrollBar().value()
        self.tree.blockSignals(True)
        self.tree.show_atlas(self.context.library.atlas)
        self.tree.blockSignals(False)
        self._filter()
        self.tree.doItemsLayout()
        self.tree.verticalScrollBar().setValue(scrolled)
        self._follow_selection()
        self.evidence.show_finding(self.tree.current_key)

    def as_table(self, focused: QTableView | None) -> Table | None:
        """Returns the findings that pass the filter, unrounded, unless the raw numbers have the keyboard."""
        atlas = self.context.library.atlas
        return findings_table(atlas, self.tree.visible_keys) if atlas and focused is None else None

    def resizeEvent(self, event: QResizeEvent) -> None:
        wide = self.width() >= WIDE_PAGE
        self._halves.setOrientation(Qt.Orientation.Horizontal if wide else Qt.Orientation.Vertical)

    def _filter(self) -> None:
        self.tree.keep(self.search.text(), self.status.currentData())
        shown, total = len(self.tree.visible_keys), len(self.tree.rows)
        counted = f"{total} findings" if shown == total else f"{shown} of {total} findings"
        self.count.say(counted if total else NO_ATLAS.partition(".")[0])

    def _on_row(self) -> None:
        key = self.tree.current_key
        self.context.library.select({"finding": key})
        self.evidence.show_finding(key)

    def _follow_selection(self) -> None:
        """Goes to a finding that another page selected, and clears a filter that would hide it."""
        key = self.context.library.selection.get("finding", "")
        if key != self.tree.current_key and (item := self.tree.rows.get(key)):
            if item.isHidden():
                self.search.clear()
                self.status.setCurrentIndex(0)
            self.tree.setCurrentItem(item)
            self.tree.scrollToItem(item, FindingTree.ScrollHint.PositionAtCenter)
