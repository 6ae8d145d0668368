"""Saves the visible table as CSV, and the current atlas as an HTML report."""

from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QAbstractItemModel, QObject, Qt
from PySide6.QtWidgets import QTableView, QWidget

from gematlas.app.window.shell.panes import Pane
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Command
from gematlas.app.window.widgets.files import ask_where_to_save, save_file, save_table
from gematlas.app.window.widgets.plain import complain
from gematlas.app.window.widgets.tables import HasTable
from gematlas.atlas_data.formats.as_csv import Table


def save_visible_table(pane: Pane, context: WindowContext) -> None:
    current = context.library.current
    table = _visible_table(pane, current.atlas.card.title) if current else None
    if current is None or table is None:
        hint = "The CSV format on the Export page has the numbers behind all figures."
        complain(pane.window(), "No table", f"This page shows no table. {hint}")
    elif path := save_table(pane.window(), table, current.path.stem):
        context.status.emit(f"Wrote {path}")


def _visible_table(pane: Pane, card: str) -> Table | None:
    """Chooses the table with the keyboard, the page's own, the numbers of its figures, or its first table."""
    widgets = [widget for widget in pane.findChildren(QTableView) if widget.isVisible()]
    focused = next((widget for widget in widgets if widget is pane.window().focusWidget()), None)
    if isinstance(pane.page, HasTable) and (table := pane.page.as_table(focused)):
        return table
    figures = [view.figure for view in pane.views if view.figure is not None]
    tables = [figure.table().of_card(figure.card.title) for figure in figures if figure.table]
    if tables and focused is None:
        return Table(tables[0].name, tables[0].columns, [row for table in tables for row in table.rows])
    if widgets:
        widget = focused or widgets[0]
        return _as_shown(widget.model(), named_rows=not widget.verticalHeader().isHidden()).of_card(card)
    return None


def _as_shown(model: QAbstractItemModel, *, named_rows: bool) -> Table:
    across, shown = range(model.columnCount()), Qt.ItemDataRole.DisplayRole
    columns = [str(model.headerData(column, Qt.Orientation.Horizontal, shown)) for column in across]
    rows = [
        [model.headerData(row, Qt.Orientation.Vertical, shown)] * named_rows
        + [model.data(model.index(row, column), shown) for column in across]
        for row in range(model.rowCount())
    ]
    return Table("table", ["row"] * named_rows + columns, rows)


class ReportSaver(QObject):
    """A child process draws the report, because Qt can draw figures only on a process's UI thread."""

    def __init__(self, window: QWidget, context: WindowContext) -> None:
        super().__init__(window)
        self.command = Command(self)
        self._window, self._context = window, context
        self._folder: TemporaryDirectory[str] | None = None
        self._path = Path()
        self.command.changed.connect(self._on_failure)
        self.command.succeeded.connect(self._on_drawn)

    def save(self) -> None:
        current = self._context.library.current
        if current is None or self.command.running:
            return
        if path := ask_where_to_save(self._window, "Save report", f"{current.path.stem}-report.html", "HTML"):
            self._path, self._folder = path, TemporaryDirectory(prefix="gematlas-")
            arguments = ["export", str(current.path), "--format", "html", "-o", self._folder.name]
            self.command.start(arguments, "Drawing the report…")

    def discard_files(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def _on_failure(self) -> None:
        if self.command.failed:
            complain(self._window, "Cannot save the report", self.command.message)

    def _on_drawn(self) -> None:
        assert self._folder is not None
        if save_file(self._window, self._path, (Path(self._folder.name) / "report.html").read_bytes()):
            self._context.status.emit(f"Wrote {self._path}")
        self.discard_files()
