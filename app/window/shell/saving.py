"""Saves any table as CSV, and an atlas as an HTML report."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QAbstractItemModel, QObject, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QFileDialog, QMainWindow, QTableView, QWidget

from gematlas.app.report.page import report
from gematlas.app.report.pictures import drawn_pictures
from gematlas.app.views.figure import Figure
from gematlas.app.window.compare.table import ComparisonModel
from gematlas.app.window.findings.page import FindingsPage
from gematlas.app.window.state.library import Library
from gematlas.app.window.widgets.plain import complain, confirm
from gematlas.atlas_data import Atlas, GemAtlasError
from gematlas.atlas_data.formats import ExportError
from gematlas.atlas_data.formats.as_csv import Table, findings_table
from gematlas.atlas_data.util.files import replace_file
from gematlas.atlas_data.util.text import one_line


class Sharing(QObject):
    def __init__(self, window: QMainWindow, library: Library) -> None:
        super().__init__(window)
        self._window, self._library = window, library

    def offer_on_tables(self, action: QAction) -> None:
        """In the menu that a right click opens."""
        for view in self._window.findChildren(QTableView):
            view.addAction(action)
            view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def save_table(self) -> None:
        current = self._library.current
        table = self._table_on_show(current.atlas) if current else None
        if current is None or table is None:
            hint = "Export writes the maps behind all pictures as CSV files."
            complain(self._window, "No table", f"This tab shows no table. {hint}")
        else:
            self._save("table", f"{current.path.stem}-{table.name}.csv", "CSV", table.csv)

    def save_report(self) -> None:
        if (current := self._library.current) is None:
            complain(self._window, "No atlas", "Open an atlas to make a report of.")
        else:
            atlas, name = current.atlas, f"{current.path.stem}-report.html"
            self._save("report", name, "HTML", lambda: report(atlas, drawn_pictures(atlas)))

    def _table_on_show(self, atlas: Atlas) -> Table | None:
        """The table that has the keyboard, or else the first; or else the numbers behind a picture."""
        views = [view for view in self._window.findChildren(QTableView) if view.isVisible()]
        if views:
            focus = self._window.focusWidget()
            return _table_of(next((view for view in views if view is focus), views[0]), atlas)
        tables = [
            figure.table().of_card(figure.card.title)
            for figure in self._window.findChildren(Figure)
            if figure.isVisible() and figure.table
        ]
        rows = [row for table in tables for row in table.rows]
        return Table(tables[0].name, tables[0].columns, rows) if tables else None

    def _save(self, what: str, suggested: str, kind: str, text: Callable[[], str]) -> None:
        suffix = Path(suggested).suffix
        name = QFileDialog.getSaveFileName(self._window, f"Save {what}", suggested, f"{kind} (*{suffix})")[0]
        if not name:
            return
        path = Path(name if name.lower().endswith(suffix) else name + suffix)
        question = f"{path} exists. Replace?"
        if (
            path != Path(name)
            and path.exists()
            and not confirm(self._window, "Replace file", question, "Replace")
        ):
            return
        try:
            _write(path, text)
        except GemAtlasError as error:
            complain(self._window, f"Cannot save the {what}", str(error))
        else:
            self._window.statusBar().showMessage(f"Wrote {path}")


def _write(path: Path, text: Callable[[], str]) -> None:
    QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
    try:
        replace_file(path, text().encode())
    except OSError as error:
        raise ExportError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        QApplication.restoreOverrideCursor()


def _table_of(view: QTableView, atlas: Atlas) -> Table:
    """The rows that the view shows. Findings are written unrounded, with their units apart."""
    model = view.model()
    if isinstance(model, ComparisonModel):
        return model.table()
    if _is_findings(view):
        keys = {one_line(key): key for key in atlas.findings}
        return findings_table(atlas, [keys[model.index(row, 0).data()] for row in range(model.rowCount())])
    return _as_shown(model, named_rows=not view.verticalHeader().isHidden()).of_card(atlas.card.title)


def _is_findings(view: QTableView) -> bool:
    parent: QWidget | None = view
    while parent is not None and not isinstance(parent, FindingsPage):
        parent = parent.parentWidget()
    return parent is not None and parent.table is view


def _as_shown(model: QAbstractItemModel, *, named_rows: bool) -> Table:
    across, shown = range(model.columnCount()), Qt.ItemDataRole.DisplayRole
    columns = [str(model.headerData(column, Qt.Orientation.Horizontal, shown)) for column in across]
    rows = [
        [model.headerData(row, Qt.Orientation.Vertical, shown)] * named_rows
        + [model.data(model.index(row, column), shown) for column in across]
        for row in range(model.rowCount())
    ]
    return Table("table", ["row"] * named_rows + columns, rows)
