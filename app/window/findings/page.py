"""Every finding, with how far it can be trusted."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSortFilterProxyModel, Qt
from PySide6.QtGui import QColor, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.support.formatting import format_quantity, format_share, format_value
from gematlas.app.views.reading import record_of
from gematlas.app.views.theme import theme_of
from gematlas.app.window.findings.evidence import TrustPane
from gematlas.app.window.state.library import Library
from gematlas.app.window.widgets.plain import Label, row_table, tool_tip
from gematlas.atlas_data import Atlas, AtlasError, Finding, Status
from gematlas.atlas_data.model.conditions import cautions_of
from gematlas.atlas_data.util.text import one_line

Index = QModelIndex | QPersistentModelIndex

COLUMNS = ("Finding", "Value", "Status", "Uncertainty", "Held-out agreement", "Raw", "Method or reason")
_WIDEST_COLUMN = 230
_SHORT_TEXT = 24

_MOST_CAUTIONS = 4


def _cells(key: str, finding: Finding) -> list[str]:
    spread, agreement = "", ""
    if finding.uncertainty is not None:
        spread = f"± {format_quantity(float(f'{finding.uncertainty:.2g}'), finding.unit)}"
    if finding.agreement is not None:
        agreement = format_share(finding.agreement) + (
            f" of {finding.held_out:,}" if finding.held_out else ""
        )
    raw = "" if finding.raw is None else format_quantity(finding.raw, finding.unit)
    cells = key, format_value(finding), finding.status.value, spread, agreement, raw
    return [*map(one_line, cells), one_line(finding.reason or finding.method)]


def _in_full(atlas: Atlas, key: str) -> str:
    finding = atlas.findings[key]
    _, value, status, spread, agreement, raw, _ = _cells(key, finding)
    try:
        array = atlas.evidence(finding.evidence)
        shape = " × ".join(f"{size} {axis}" for size, axis in zip(array.data.shape, array.axes, strict=True))
        evidence = f"{finding.evidence} ({shape or 'one value'}): {array.description}"
    except AtlasError:
        evidence = finding.evidence
    exact = f"{finding.value} B" if finding.unit == "B" and f"{finding.value} B" != value else ""
    record = record_of(atlas, key)
    settings, conditions = (
        ", ".join(f"{name} {value}" for name, value in values.items() if value != "")
        for values in ((record.parameters, record.conditions) if record else ({}, {}))
    )
    lines = {
        key: f"{value} ({status}{', simulated' if atlas.card.simulated else ''})",
        "Exactly": exact,
        "Reason": finding.reason,
        "Method": finding.method,
        "Uncertainty": spread,
        "Held-out agreement": agreement,
        "As timed, with the overhead": raw,
        "Evidence": evidence,
        "Probe": record and record.probe + f", with {settings}" * bool(settings),
        "Conditions": conditions,
    }
    return "\n".join(f"{name}: {text}" for name, text in lines.items() if text)


class FindingsModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.keys: list[str] = []
        self.rows: list[list[str]] = []

    def show(self, atlas: Atlas | None) -> None:
        # What was probed comes before what the driver says.
        findings = (
            sorted(atlas.findings.items(), key=lambda item: item[0].startswith("card.")) if atlas else []
        )
        self.beginResetModel()
        self.keys = [key for key, _ in findings]
        self.rows = [_cells(key, finding) for key, finding in findings]
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        wanted = orientation is Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return COLUMNS[section] if wanted else None

    def data(self, index: Index, role: int = 0) -> Any:
        cells = self.rows[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return cells[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole and len(cells[index.column()]) > _SHORT_TEXT:
            return tool_tip(cells[index.column()])
        if role == Qt.ItemDataRole.ForegroundRole and cells[COLUMNS.index("Status")] == Status.INCONCLUSIVE:
            return QColor(theme_of(QApplication.palette()).warning)
        return None


class _Filter(QSortFilterProxyModel):
    def __init__(self, findings: FindingsModel) -> None:
        super().__init__()
        self._findings = findings
        self._words: list[str] = []
        self._status = ""
        self.setSourceModel(findings)

    def keep(self, text: str, status: str) -> None:
        self._words, self._status = text.lower().split(), status
        self.invalidate()

    def filterAcceptsRow(self, row: int, parent: Index) -> bool:
        cells = self._findings.rows[row]
        text = " ".join(cells).lower()
        return self._status in ("", cells[COLUMNS.index("Status")]) and all(
            word in text for word in self._words
        )


class FindingsPage(QWidget):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        self._shown: Atlas | None = None
        self._fitted = False
        self._findings = FindingsModel()
        self._filter = _Filter(self._findings)
        self.search = QLineEdit(
            placeholderText="Filter by any words, such as: l2 latency", clearButtonEnabled=True
        )
        self.status = QComboBox()
        self.status.addItem("Any status", "")
        for status in Status:
            self.status.addItem(status.value.capitalize(), status.value)
        self.summary = Label()
        self.table = row_table(self._filter, Qt.AlignmentFlag.AlignVCenter)
        self.trust = TrustPane(library)
        self.details = self.trust.summary

        tools = QHBoxLayout()
        tools.addWidget(self.search, 1)
        tools.addWidget(self.status)
        split = QSplitter(Qt.Orientation.Vertical)
        split.addWidget(self.table)
        split.addWidget(self.trust)
        split.setSizes([400, 520])
        column = QVBoxLayout(self)
        column.addLayout(tools)
        column.addWidget(self.summary)
        column.addWidget(split, 1)

        self.search.textChanged.connect(self._apply_filter)
        self.status.currentIndexChanged.connect(self._apply_filter)
        self.table.selectionModel().currentRowChanged.connect(self._show_details)
        copy = QShortcut(QKeySequence.StandardKey.Copy, self.table, self._copy)
        copy.setContext(Qt.ShortcutContext.WidgetShortcut)
        library.changed.connect(self._refresh)
        self._refresh()

    def _key_at(self, index: Index) -> str:
        return self._findings.keys[self._filter.mapToSource(index).row()] if index.isValid() else ""

    def _refresh(self) -> None:
        if self._library.atlas is self._shown and self._shown is not None:
            return
        selected, scrolled = self._key_at(self.table.currentIndex()), self.table.verticalScrollBar().value()
        self._shown = self._library.atlas
        self._findings.show(self._shown)
        self.trust.show_finding("", "")
        self._fitted = False
        self._fit_columns()
        if selected in self._findings.keys:
            row = self._findings.keys.index(selected)
            self.table.setCurrentIndex(self._filter.mapFromSource(self._findings.index(row, 0)))
        self.table.verticalScrollBar().setValue(scrolled)
        self._summarise()

    def showEvent(self, event: QShowEvent) -> None:
        self._fit_columns()

    def _fit_columns(self) -> None:
        """Measuring every cell is slow, so it waits until the table is on show."""
        if self._fitted or not self.isVisible():
            return
        self._fitted = True
        for column in range(len(COLUMNS) - 1):
            self.table.resizeColumnToContents(column)
            self.table.setColumnWidth(column, min(self.table.columnWidth(column) + 8, _WIDEST_COLUMN))

    def _apply_filter(self) -> None:
        self._filter.keep(self.search.text(), self.status.currentData())
        self._summarise()

    def _summarise(self) -> None:
        if self._shown is None:
            self.summary.say("No atlas is open. Open one, or run some probes.")
            return
        shown, total, card = self._filter.rowCount(), len(self._findings.rows), self._shown.card
        text = f"{one_line(card.title)}: {total if shown == total else f'{shown} of {total}'} findings."
        if card.simulated:
            text += " SIMULATED: they come from a software twin, not from a card."
        cautions = [one_line(caution) for caution in cautions_of(self._shown)]
        self.summary.say(
            "\n".join([text, *cautions[:_MOST_CAUTIONS]]), warning=card.simulated or bool(cautions)
        )

    def _show_details(self, index: QModelIndex) -> None:
        key = self._key_at(index)
        self._library.select({"finding": key})
        self.trust.show_finding(key, _in_full(self._shown, key) if key and self._shown else "")

    def _copy(self) -> None:
        if self._shown is not None:
            rows = sorted(
                self._filter.mapToSource(at).row() for at in self.table.selectionModel().selectedRows()
            )
            lines = ["\t".join(self._findings.rows[row]) for row in rows]
            QApplication.clipboard().setText("\n".join([one_line(self._shown.card.title), *lines]))
