"""The rows of a comparison, with the differences first and highlighted."""

from PySide6.QtCore import QModelIndex
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QPlainTextEdit, QVBoxLayout, QWidget

from gematlas.app.support import comparing
from gematlas.app.support.plain_words import plain_message
from gematlas.app.window.findings.tree import meaning_of
from gematlas.app.window.widgets.layouts import row
from gematlas.app.window.widgets.plain import Label
from gematlas.app.window.widgets.tables import Cell, CellModel, CopyAction, fit_columns, row_table
from gematlas.atlas_data.analysis.comparison.rows import Comparison, Row, Verdict
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.text import one_line

DETAIL_LINES = 4
MAX_COLUMN_WIDTH = 260


def _cells(compared: Row) -> list[Cell]:
    _, first, second, change, verdict, note = comparing.cells(compared)
    title = one_line(schema.label_of(compared.key))
    differs = compared.verdict is Verdict.DIFFERS
    colour, background = "faint_ink" * (compared.verdict is Verdict.UNKNOWN), "caution" * differs
    return [
        Cell(title, f"{title}\n{meaning_of(compared.key)}".strip(), colour),
        *(Cell(text, "", colour, background) for text in (first, second)),
        Cell(change, "", "warning", bold=True),
        Cell(verdict, "", "warning" if differs else colour),
        Cell(plain_message(note), "", "faint_ink"),
    ]


def _rank(compared: Row) -> tuple[int, int]:
    return list(Verdict).index(compared.verdict), list(schema.Group).index(schema.group_of(compared.key))


def _heading(place: str, title: str) -> str:
    """Puts a mark such as "simulated" on the first line, where a narrow column cannot cut it off."""
    name, bracket, marks = one_line(title).rpartition(" (")
    return f"{place} ({marks}\n{name}" if bracket else f"{place}\n{marks}"


class ComparisonTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.comparison: Comparison | None = None
        self.rows: list[Row] = []
        """The rows that pass the filter."""
        self._all_rows: list[tuple[Row, list[Cell]]] = []
        self._model = CellModel()
        self.search = QLineEdit(placeholderText="Search, as in: L2 latency", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the comparison")
        self.verdict = QComboBox()
        self.verdict.setAccessibleName("Verdict")
        self.verdict.addItem("Any verdict", "")
        for verdict in Verdict:
            self.verdict.addItem(verdict.capitalize(), verdict.value)
        self.summary = Label()
        self.table = row_table(self._model, "Comparison")
        self.copy = CopyAction(self.table)
        self.details = QPlainTextEdit(readOnly=True, placeholderText="Select a row to read it in full.")
        self.details.setAccessibleName("The selected row in full")
        self.details.setFixedHeight(DETAIL_LINES * self.fontMetrics().lineSpacing() + 16)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(row(self.search, self.verdict, stretched=self.search))
        column.addWidget(self.summary)
        column.addWidget(self.table, 1)
        column.addWidget(self.details)

        self.search.textChanged.connect(self._filter)
        self.verdict.currentIndexChanged.connect(self._filter)
        self.table.selectionModel().currentRowChanged.connect(self._show_details)

    def show_comparison(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self._all_rows = [(compared, _cells(compared)) for compared in sorted(comparison.rows, key=_rank)]
        first, second = comparison.first.title, comparison.second.title
        self.copy.caption = f"Finding\t{first}\t{second}"
        headings = (
            "Finding",
            _heading("First", first),
            _heading("Second", second),
            "Change",
            "Verdict",
            "Note",
        )
        self._model.show([cells for _, cells in self._all_rows], headings)
        self._fit_columns()
        self._filter()
        self.table.scrollToTop()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_columns()

    def _fit_columns(self) -> None:
        """The finding and both values stay in view on a narrow page."""
        fit_columns(self.table, min(MAX_COLUMN_WIDTH, round(0.29 * self.width())))

    def as_table(self) -> Table | None:
        return comparing.as_table(self.comparison, self.rows) if self.comparison else None

    def _filter(self) -> None:
        if (comparison := self.comparison) is None:
            return
        words, verdict = self.search.text().lower().split(), self.verdict.currentData()
        kept = []
        for compared, cells in self._all_rows:
            text = " ".join([*(cell.text for cell in cells), compared.key, compared.path]).lower()
            if verdict in ("", compared.verdict) and all(word in text for word in words):
                kept.append((compared, cells))
        self.rows = [compared for compared, _ in kept]
        self._model.show([cells for _, cells in kept])
        self.details.clear()
        shown = [f"{len(kept)} shown."] * (len(kept) < len(comparison.rows))
        self.summary.say(" ".join([comparing.tally(comparison), *shown, *comparison.notes]))

    def _show_details(self, index: QModelIndex) -> None:
        if index.isValid() and (comparison := self.comparison):
            compared = self.rows[index.row()]
            title, first, second, _, verdict, note = (cell.text for cell in self._model.rows[index.row()])
            methods = [
                plain_message(side.method) if side else "" for side in (compared.first, compared.second)
            ]
            source = f"From {compared.path}." if compared.path else methods[1]
            lines = [
                f"{title}: {verdict}. {note}",
                f"{comparison.first.title}: {first}. {methods[0]}",
                f"{comparison.second.title}: {second}. {source}",
            ]
            self.details.setPlainText("\n".join(map(one_line, lines)))
