"""The traffic and the causes of DRAM reads by allocation, source line or instruction."""

from collections.abc import Sequence
from dataclasses import asdict

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QLabel, QStyledItemDelegate, QStyleOptionViewItem, QVBoxLayout, QWidget

from gematlas.app.support.formatting import NO_VALUE
from gematlas.app.support.traffic_text import CAUSES
from gematlas.app.window.kernels.analysis import Explained, KernelAnalysis
from gematlas.app.window.kernels.figures.common import CAUSE_COLOURS
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab
from gematlas.app.window.widgets.layouts import row, styled
from gematlas.app.window.widgets.plain import narrow_list
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, Index, fit_columns, row_table
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.traffic.results import Share

GROUPINGS = {"by_allocation": "Allocation", "by_source_line": "Source line", "by_instruction": "Instruction"}
UNUSED = "These were fetched along with their neighbours, and never used. They are part of the other four."
MAX_NAME_WIDTH = 220
BAR_COLUMN, BAR_WIDTH = 1, 84
_FLOWS = ("requested_bytes", "l2_read_bytes", "l2_write_bytes", "far_bytes", "dram_read_bytes")


def _name(result: Explained, grouping: str, share: Share) -> str:
    name, instructions = share.name, result.kernel.instructions
    if grouping == "by_instruction" and share.index >= 0 and any(each.pc for each in instructions):
        name = f"0x{instructions[share.index].pc:04x} {name}"
    return name + " (estimated)" * share.estimated


def _size(size: int, *, bold: bool = False) -> Cell:
    return (
        Cell(format_bytes(size), f"{size:,} bytes", bold=bold) if size else Cell(NO_VALUE, colour="disabled")
    )


class _CauseBars(QStyledItemDelegate):
    """Paints a row's DRAM reads as a bar that is split by cause."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.shares: Sequence[Share] = ()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        area = QRectF(option.rect).adjusted(2, 6, -8, -6)
        left, scale = area.left(), area.width() / max(self.shares[0].dram_read_bytes, 1)
        for field, colour in CAUSE_COLOURS.items():
            width = scale * getattr(self.shares[index.row()].causes, field)
            painter.fillRect(QRectF(left, area.top(), width, area.height()), QColor(colour))
            left += width


def _key() -> QLabel:
    swatches = {text.title: (CAUSE_COLOURS[field], text.meaning) for field, text in CAUSES.items()}
    rows = "".join(
        f"<tr><td style='color: {colour}'>■</td><td><b>{title}</b></td><td>{meaning}</td></tr>"
        for title, (colour, meaning) in (swatches | {"Unused": ("transparent", UNUSED)}).items()
    )
    return QLabel(f"<table cellspacing='0' cellpadding='3'>{rows}</table>", wordWrap=True)


class CausesTab(ResultTab):
    def __init__(self, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self.lead, self.grouping = styled("", "lead"), narrow_list("Group by")
        self._model = CellModel()
        self.table = row_table(self._model, "Causes of DRAM reads")
        self._copy, self._bars = CopyAction(self.table), _CauseBars(self)
        self.table.setItemDelegateForColumn(BAR_COLUMN, self._bars)
        column = QVBoxLayout()
        column.setContentsMargins(MARGIN, 8, MARGIN, MARGIN)
        column.addWidget(self.lead)
        column.addLayout(row(QLabel("Group by"), self.grouping, None))
        column.addWidget(self.table, 1)
        column.addWidget(_key())
        self.column.addLayout(column)
        self.grouping.activated.connect(self._show_shares)

    def show_result(self, result: Explained) -> None:
        chosen = self.grouping.currentData()
        self.grouping.clear()
        for field, title in GROUPINGS.items():
            if getattr(result.traffic, field) or field == "by_allocation":
                self.grouping.addItem(title, field)
        self.grouping.setCurrentIndex(max(self.grouping.findData(chosen), 0))
        self._copy.caption = result.traffic.card
        self._show_shares()

    def as_table(self) -> Table | None:
        if (result := self.analysis.result) is None:
            return None
        grouping, causes = self.grouping.currentData(), (*CAUSES, "unused_bytes")
        rows = [
            [_name(result, grouping, share), share.source, *(getattr(share, flow) for flow in _FLOWS)]
            + [asdict(share.causes)[cause] for cause in causes]
            for share in getattr(result.traffic, grouping)
        ]
        return Table("causes", (grouping.removeprefix("by_"), "source", *_FLOWS, *causes), rows)

    def _show_shares(self) -> None:
        if (result := self.analysis.result) is None:
            return
        grouping = self.grouping.currentData()
        shares: Sequence[Share] = getattr(result.traffic, grouping)
        self._bars.shares = shares
        rows = [
            [
                Cell(name := _name(result, grouping, share), f"{name}\n{share.source}".strip()),
                Cell(),
                _size(share.dram_read_bytes, bold=True),
                *(_size(getattr(share.causes, field)) for field in (*CAUSES, "unused_bytes")),
                *map(_size, (share.l2_read_bytes, share.l2_write_bytes)),
            ]
            for share in shares
        ]
        causes = (text.title for text in CAUSES.values())
        self._model.show(
            rows, (GROUPINGS[grouping], "", "DRAM reads", *causes, "Unused", "L2 reads", "L2 writes")
        )
        fit_columns(self.table, MAX_NAME_WIDTH)
        self.table.resizeColumnToContents(self._model.columnCount() - 1)
        self.table.setColumnWidth(BAR_COLUMN, BAR_WIDTH)
        self.lead.setText(self._summary(result, grouping, shares))

    @staticmethod
    def _summary(result: Explained, grouping: str, shares: Sequence[Share]) -> str:
        total = result.traffic.dram_read_bytes
        if not total or not shares:
            return "The kernel reads nothing from DRAM."
        first = shares[0]
        cause = max(CAUSES, key=lambda field: getattr(first.causes, field))
        return (
            f"{_name(result, grouping, first)} has the largest share of the DRAM reads, "
            f"{first.dram_read_bytes / total:.0%}. Its main cause is “{CAUSES[cause].title}”, with "
            f"{format_bytes(getattr(first.causes, cause))}."
        )
