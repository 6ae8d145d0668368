"""Each predicted quantity beside Nsight Compute's counter, the bandwidth limits, and the assumptions."""

from PySide6.QtWidgets import QWidget

from gematlas.app.support.traffic_text import (
    COUNTER_HEADINGS,
    LIMIT_HEADINGS,
    NO_LIMITS,
    QUANTITIES,
    counter_cells,
    format_field,
    limit_cells,
)
from gematlas.app.window.kernels.analysis import Explained, KernelAnalysis
from gematlas.app.window.kernels.figures.hierarchy import traffic_table
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab
from gematlas.app.window.widgets.layouts import scrolling_column, styled
from gematlas.app.window.widgets.plain import Label
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, fit_columns, fit_height, row_table
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.engine.traffic.results import Traffic

LEAD = (
    "These are the model's predictions for empty caches, which Nsight Compute gives with --cache-control all."
)
MAX_WIDTH = 1100


def _counter_row(traffic: Traffic, field: str) -> list[Cell]:
    predicted = Cell(format_field(traffic, field), bold=True)
    return [Cell(QUANTITIES[field]), predicted, *map(Cell, counter_cells(traffic, field))]


class CountersTab(ResultTab):
    def __init__(self, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self._counters = CellModel(COUNTER_HEADINGS)
        self._limits = CellModel(LIMIT_HEADINGS)
        self.counters, self.limits = row_table(self._counters, "Counters"), row_table(self._limits, "Limits")
        self._copies = [CopyAction(table) for table in (self.counters, self.limits)]
        self.assumptions = Label()
        content = QWidget()
        column = scrolling_column(content, MAX_WIDTH)
        column.setContentsMargins(MARGIN, 8, MARGIN, MARGIN)
        for widget in (styled(LEAD, "lead"), self.counters, self.limits, self.assumptions):
            column.addWidget(widget)
        column.addStretch()
        self.column.addWidget(content)
        for table in (self.counters, self.limits):
            table.horizontalScrollBar().rangeChanged.connect(self._fit_heights)

    def show_result(self, result: Explained) -> None:
        traffic = result.traffic
        self._counters.show([_counter_row(traffic, field) for field in QUANTITIES])
        self._limits.show(
            [
                [Cell(text, bold=limit is traffic.limits[0]) for text in limit_cells(limit)]
                for limit in traffic.limits
            ]
        )
        self.limits.setVisible(bool(traffic.limits))
        self.assumptions.say("\n".join([*[NO_LIMITS] * (not traffic.limits), *traffic.assumptions]))
        for table, copy in zip((self.counters, self.limits), self._copies, strict=True):
            copy.caption = traffic.card
            fit_columns(table)
        self._fit_heights()

    def as_table(self) -> Table | None:
        return traffic_table(self.analysis.result.traffic) if self.analysis.result else None

    def _fit_heights(self) -> None:
        for table in (self.counters, self.limits):
            fit_height(table)
