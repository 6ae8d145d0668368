"""Each predicted quantity beside Nsight Compute's counter, the bandwidth limits, and the assumptions."""

from PySide6.QtWidgets import QWidget

from gematlas.app.support.traffic_text import QUANTITIES, format_field, format_seconds
from gematlas.app.window.kernels.analysis import Explained, KernelAnalysis
from gematlas.app.window.kernels.figures.hierarchy import traffic_table
from gematlas.app.window.kernels.tabs.base import MARGIN, ResultTab
from gematlas.app.window.widgets.layouts import scrolling_column, styled
from gematlas.app.window.widgets.plain import Label
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, fit_columns, fit_height, row_table
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import SECTOR, format_bytes
from gematlas.engine.traffic.results import NSIGHT_COUNTERS, Traffic

LEAD = (
    "These are the model's predictions for empty caches, which Nsight Compute gives with --cache-control all."
)
NO_LIMITS = "The atlas has no bandwidths. The `bandwidth` and `links` probes would give the least time."
MAX_WIDTH = 1100


def _counter_row(traffic: Traffic, field: str) -> list[Cell]:
    cells, value = (
        [Cell(QUANTITIES[field]), Cell(format_field(traffic, field), bold=True)],
        getattr(traffic, field),
    )
    if field in NSIGHT_COUNTERS:
        reading = f"{100 * value:.1f}" if field.endswith("_rate") else f"{value // SECTOR:,}"
        cells += [Cell(NSIGHT_COUNTERS[field]), Cell(reading)]
    return cells


class CountersTab(ResultTab):
    def __init__(self, analysis: KernelAnalysis) -> None:
        super().__init__(analysis)
        self._counters = CellModel(("Traffic", "Predicted", "Nsight Compute's counter", "Would read"))
        self._limits = CellModel(("Bandwidth limit", "Bytes", "Least time"))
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
                [
                    Cell(limit.part[0].upper() + limit.part[1:], bold=limit is traffic.limits[0]),
                    Cell(format_bytes(limit.bytes)),
                    Cell(format_seconds(limit.seconds), bold=limit is traffic.limits[0]),
                ]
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
