"""A table with a row for each level of the hierarchy, in which every value leads to its evidence."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QTableView

from gematlas.app.support.formatting import NO_VALUE, format_quantity, format_trust, format_value
from gematlas.app.support.plain_words import plain_message
from gematlas.app.window.findings.levels import Entry, Level, Link
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, fit_height, style_rows
from gematlas.app.window.widgets.wording import definitions_in
from gematlas.atlas_data import Atlas, Status
from gematlas.atlas_data.model.schema import Key
from gematlas.atlas_data.util.text import one_line

INDENT = "     "
CELL_PADDING = 12


def _cell(atlas: Atlas, entry: Entry) -> Cell:
    if not isinstance(entry, Key):
        return Cell(entry, definitions_in(entry))
    finding = atlas.findings.get(entry)
    if finding is None:
        return Cell(NO_VALUE, f"{entry.label} is not in this atlas.", "disabled")
    if not finding.conclusive:
        reason = plain_message(one_line(finding.reason))
        return Cell("inconclusive", f"{entry.label} is inconclusive: {reason}.", "warning")
    # The column's heading already says what a count counts.
    is_count = finding.unit in ("ways", "sets", "slices")
    text = format_quantity(finding.value, "") if is_count else format_value(finding)
    trust = ", ".join(filter(None, [finding.status.value, format_trust(finding)]))
    tip = f"{entry.label} ({trust})\n{entry.meaning}\n{definitions_in(text)}".strip()
    return Cell(text, tip, background="caution" * (finding.status is Status.HYPOTHETICAL))


class LevelTable(QTableView):
    finding_chosen = Signal(str)
    link_chosen = Signal(object)

    def __init__(self, label: str, headings: Sequence[str], link_count: int) -> None:
        super().__init__()
        self.cells = CellModel(("Level", *headings, "Views", *[""] * (link_count - 1)))
        self.levels: Sequence[Level] = []
        self._present: set[str] = set()
        self._content_widths: list[int] = []
        style_rows(self, self.cells)
        self.setAccessibleName(label)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectItems)
        self.setMouseTracking(True)
        self.copy = CopyAction(self)
        self.clicked.connect(self._follow)
        self.entered.connect(self._show_cursor)
        self.horizontalScrollBar().rangeChanged.connect(self._fit_height)

    def show_levels(self, atlas: Atlas, levels: Sequence[Level]) -> None:
        self.levels, self._present = levels, set(atlas.findings)
        self.copy.caption = atlas.card.title
        self.cells.show([self._row(atlas, level) for level in levels])
        header = self.horizontalHeader()
        self._content_widths = [
            max(self.sizeHintForColumn(column), header.sectionSizeHint(column)) + CELL_PADDING
            for column in range(self.cells.columnCount())
        ]
        self._share_width()
        self._fit_height()

    @staticmethod
    def _row(atlas: Atlas, level: Level) -> list[Cell]:
        name = Cell(
            INDENT * level.continues + level.name, definitions_in(level.name), bold=not level.continues
        )
        links = [Cell(link.text, colour="accent") for link in level.links]
        return [name, *(_cell(atlas, entry) for entry in level.entries), *links]

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self._follow(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _share_width(self) -> None:
        """Gives each column its content's width and an equal part of what is left."""
        spare = max(self.viewport().width() - sum(self._content_widths), 0)
        for column, width in enumerate(self._content_widths):
            self.setColumnWidth(column, width + spare // len(self._content_widths))

    def _fit_height(self) -> None:
        fit_height(self)

    def _target_at(self, index: QModelIndex) -> Link | str | None:
        """Returns the link or the finding that a cell leads to. A level's name leads to its first view."""
        level = self.levels[index.row()]
        targets = level.links[0], *level.entries, *level.links
        target = targets[index.column()] if index.column() < len(targets) else None
        if isinstance(target, Key):
            return target if target in self._present else None
        return target if isinstance(target, Link) else None

    def _show_cursor(self, index: QModelIndex) -> None:
        leads_on = self._target_at(index)
        self.viewport().setCursor(
            Qt.CursorShape.PointingHandCursor if leads_on else Qt.CursorShape.ArrowCursor
        )

    def _follow(self, index: QModelIndex) -> None:
        if index.isValid() and (target := self._target_at(index)):
            (self.link_chosen if isinstance(target, Link) else self.finding_chosen).emit(target)
