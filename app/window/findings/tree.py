"""The list of an atlas's findings, by their plain titles and under the headings of the schema."""

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QHeaderView, QTreeWidget, QTreeWidgetItem

from gematlas.app.support.formatting import format_value
from gematlas.app.window.widgets.plain import tool_tip
from gematlas.app.window.widgets.style import current_colour
from gematlas.app.window.widgets.tables import CopyAction
from gematlas.app.window.widgets.wording import definitions_in
from gematlas.atlas_data import Atlas, Finding, Status
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.text import one_line

TITLE, VALUE, STATUS = range(3)
KEY_ROLE = Qt.ItemDataRole.UserRole
VALUE_CHARACTERS = 20
COLLAPSED_GROUPS = (schema.Group.WORKLOADS,)
"""These have over a hundred findings, which would bury the groups after them."""
MARKED = (Status.INCONCLUSIVE, Status.HYPOTHETICAL)


def meaning_of(key: str) -> str:
    """Returns what a finding means, with the definitions of the technical terms in that."""
    declared = schema.find_key(key)
    if declared is None:
        return ""
    return f"{declared.meaning}\n{definitions_in(f'{declared.label} {declared.meaning}')}".strip()


class FindingTree(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[str, QTreeWidgetItem] = {}
        """The row of each finding, by its key, from the top down."""
        self._groups: dict[schema.Group, QTreeWidgetItem] = {}
        self._searched: dict[str, str] = {}
        self.setAccessibleName("Findings")
        self.setHeaderLabels(["Finding", "Value", "Status"])
        self.setUniformRowHeights(True)
        self.setIndentation(14)
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        header, metrics = self.header(), self.fontMetrics()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(TITLE, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(VALUE, metrics.horizontalAdvance("0" * VALUE_CHARACTERS))
        header.resizeSection(STATUS, metrics.horizontalAdvance(Status.INCONCLUSIVE) + 20)
        self.copy = CopyAction(self)
        self.copy_key = QAction("Copy the &key for scripts", self)
        self.copy_key.triggered.connect(self._copy_key)
        self.addAction(self.copy_key)

    @property
    def current_key(self) -> str:
        item = self.currentItem()
        return str(item.data(TITLE, KEY_ROLE) or "") if item else ""

    @property
    def visible_keys(self) -> list[str]:
        return [key for key, item in self.rows.items() if not item.isHidden()]

    def show_atlas(self, atlas: Atlas | None) -> None:
        expanded = {group: item.isExpanded() for group, item in self._groups.items()}
        self.clear()
        self.rows, self._groups, self._searched = {}, {}, {}
        self.copy.caption = atlas.card.title if atlas else ""
        members: dict[schema.Group, dict[str, Finding]] = {group: {} for group in schema.Group}
        for key, finding in atlas.findings.items() if atlas else ():
            members[schema.group_of(key)][key] = finding
        for group, findings in members.items():
            if findings:
                heading = self._add_group(group)
                for key, finding in findings.items():
                    self._add_finding(heading, key, finding)
                heading.setExpanded(expanded.get(group, group not in COLLAPSED_GROUPS))
        self._colour()

    def keep(self, text: str, status: str) -> None:
        """Hides all findings but those that have every word of the text, and the status if one is given."""
        words = text.lower().split()
        for key, item in self.rows.items():
            matches = all(word in self._searched[key] for word in words)
            item.setHidden(not (matches and status in ("", item.text(STATUS))))
        shown = {schema.group_of(key) for key in self.visible_keys}
        for group, heading in self._groups.items():
            heading.setHidden(group not in shown)
        if words or status:
            self.expandAll()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() is QEvent.Type.PaletteChange:
            self._colour()

    def _add_group(self, group: schema.Group) -> QTreeWidgetItem:
        heading = self._groups[group] = QTreeWidgetItem(self, [group.value])
        font = self.font()
        font.setBold(True)
        heading.setFont(TITLE, font)
        heading.setFirstColumnSpanned(True)
        heading.setSizeHint(TITLE, QSize(0, self.fontMetrics().height() + 8))
        return heading

    def _add_finding(self, heading: QTreeWidgetItem, key: str, finding: Finding) -> None:
        title, value = one_line(schema.label_of(key)), format_value(finding)
        item = self.rows[key] = QTreeWidgetItem(heading, [title, value, finding.status.value])
        item.setSizeHint(TITLE, heading.sizeHint(TITLE))
        item.setData(TITLE, KEY_ROLE, str(key))
        item.setToolTip(TITLE, tool_tip(f"{title}\n{meaning_of(key)}".strip()))
        item.setToolTip(VALUE, tool_tip(value))
        self._searched[key] = f"{heading.text(TITLE)} {title} {value} {key}".lower()

    def _colour(self) -> None:
        panel, warning, faint = map(current_colour, ("panel", "warning", "faint_ink"))
        for heading in self._groups.values():
            heading.setBackground(TITLE, panel)
        for item in self.rows.values():
            item.setForeground(STATUS, warning if item.text(STATUS) in MARKED else faint)

    def _copy_key(self) -> None:
        QApplication.clipboard().setText(self.current_key)
