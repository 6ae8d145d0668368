"""The slice hash folded by its period.

A line's slice depends only on the values of the XORs and on its window's number modulo the period. All of
memory therefore folds onto one small grid. The rows of the hash's table run down it, and the values of the
remaining XORs run across. The windows of one period run across too or, if that gives too many columns, down.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import BinaryAxis
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import CellLabels, Frames, Rule
from gematlas.app.views.raster import add_raster
from gematlas.app.views.reading import Slices, listed
from gematlas.app.views.selection import selected_place
from gematlas.app.views.slices.colouring import choose_colouring
from gematlas.app.views.theme import Theme
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import AddressKind, Equations, Numbers
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.util.units import format_bytes

_MAX_RULES = 32
_MAX_COLUMNS = 128


@dataclass(frozen=True)
class Fold:
    """Translates between the cells of the folded grid and the steps of the hash."""

    equations: Equations
    period: int

    @cached_property
    def row_xors(self) -> list[str]:
        return [name for name in self.equations.xors if name.startswith("r")]

    @cached_property
    def column_xors(self) -> list[str]:
        return [name for name in self.equations.xors if name not in self.row_xors]

    @property
    def combinations(self) -> int:
        """How many combinations of values the XORs of the columns have."""
        return 1 << len(self.column_xors)

    @property
    def windows_run_down(self) -> bool:
        return self.period * self.combinations > _MAX_COLUMNS

    @property
    def rows_per_table_row(self) -> int:
        return self.period if self.windows_run_down else 1

    @property
    def shape(self) -> tuple[int, int]:
        group = self.rows_per_table_row
        return group << len(self.row_xors), self.period // group * self.combinations

    def cell_of(self, address: int) -> tuple[int, int]:
        values = {name: step.value for name, step in self.equations.walk(address).items()}
        column = sum(values[name] << bit for bit, name in enumerate(self.column_xors))
        window = values.get("w", 0) % self.period
        if self.windows_run_down:
            return values["r"] * self.period + window, column
        return values["r"], window * self.combinations + column

    def inputs(self, rows: Numbers, columns: Numbers) -> dict[str, Numbers]:
        """Returns the table's row, the window and the remaining XORs of these cells."""
        windows = rows % self.period if self.windows_run_down else columns // self.combinations
        xors = {name: columns >> bit & 1 for bit, name in enumerate(self.column_xors)}
        return {"r": rows // self.rows_per_table_row, "w": windows, **xors}

    def slices(self, rows: Numbers, columns: Numbers) -> Numbers:
        values = self.inputs(rows, columns) | {"t": np.zeros_like(columns)}
        for name, operation, _ in self.equations.steps:
            if name not in values and values.keys() >= set(operation.operands):
                values[name] = operation.evaluate(values)
        return np.broadcast_to(values["slice"], np.broadcast_shapes(rows.shape, columns.shape))


def draw_folded(
    atlas: Atlas, figure: Figure, choices: Choices, hash_: SliceHash, equations: Equations
) -> None:
    slices, fold, theme = Slices.of(atlas), Fold(equations, hash_.period), figure.theme
    rows, columns = fold.shape
    colouring = choose_colouring(atlas, figure, choices, has_gaps=bool(hash_.table.min() < 0))
    figure.heading("the L2 slice hash, folded by its period")
    figure.lead(_summary(hash_, fold))

    def describe(row: int, column: int) -> str:
        inputs = fold.inputs(np.array(row), np.array(column)).items()
        parts = [name + f" mod {fold.period}" * (name == "w") + f" = {value}" for name, value in inputs]
        index = int(fold.slices(np.array(row), np.array(column)))
        found = slices.describe(index) + colouring.remark(index) if index >= 0 else "not known"
        return f"{', '.join(parts)}: {found}"

    plot = _add_plot(figure, fold)
    add_raster(figure, plot, fold.shape, lambda y, x: colouring.table[fold.slices(y, x)], describe)
    whole = QRectF(0, 0, columns, rows)
    _separate_groups(plot, fold, whole, theme)
    plot.addItem(CellLabels(fold.slices, colouring.table, whole))
    place, is_physical = selected_place(atlas, choices), equations.address is AddressKind.PHYSICAL
    if place and is_physical and place.physical in equations.known:
        row, column = fold.cell_of(place.physical)
        plot.addItem(Frames([QRectF(column, row, 1, 1)], whole, theme.ink, theme.paper, 12))
        figure.note(f"{place}. Its cell is outlined.", strong=True)
    figure.note(
        f"Every line of memory falls on one of these {rows} × {columns} cells."
        + f" The columns count through the values of {listed(fold.column_xors)}." * bool(fold.column_xors)
        + " Each page of the buffer adds its own rotation t." * (not is_physical and fold.period > 1)
    )


def _add_plot(figure: Figure, fold: Fold) -> Any:
    window = f"w mod {fold.period}"
    if fold.windows_run_down:
        labels, group = ("The other XORs, as a binary number", f"Table row r, then {window}"), 1
    else:
        labels = f"Window {window}" + ", then the other XORs" * bool(fold.column_xors), "Table row r"
        group = fold.combinations
    axes = {"bottom": _CentredAxis("bottom", group), "left": _CentredAxis("left", fold.rows_per_table_row)}
    plot = figure.plot(*labels, height=230 if figure.narrow else 330, **axes)
    figure.reserve_left(plot, str(1 << len(fold.row_xors)))
    return plot


def _separate_groups(plot: Any, fold: Fold, whole: QRectF, theme: Theme) -> None:
    rows, columns = fold.shape
    between_rows = range(fold.rows_per_table_row, rows, fold.rows_per_table_row)
    for row in between_rows if len(between_rows) <= _MAX_RULES else ():
        plot.addItem(Rule(row, whole, QPen(QColor(theme.paper), 1.5), upright=False))
    between_windows = range(fold.combinations, columns, fold.combinations)
    for column in between_windows if fold.column_xors and len(between_windows) <= _MAX_RULES else ():
        plot.addItem(Rule(column, whole, QPen(QColor(theme.ink), 1.5)))


def _summary(hash_: SliceHash, fold: Fold) -> str:
    count = len(fold.row_xors)
    rows = f"{'One XOR picks' if count == 1 else f'{count} XORs pick'} one of the table's {1 << count} rows"
    if fold.period == 1:
        return f"{rows}, and each row is one slice."
    return (
        f"{rows}, and a row rotates through {fold.period} slices, repeating every {fold.period} windows of "
        f"{format_bytes(hash_.window)}."
    )


class _CentredAxis(BinaryAxis):
    """Numbers groups of `size` cells, with each tick in the middle of its group."""

    def __init__(self, side: str, size: int) -> None:
        super().__init__(side, lambda cell: str(cell // size), 11 if side == "left" else 24)
        self._size = size

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[Any]]]:
        low, high = sorted((low / self._size - 0.5, high / self._size - 0.5))
        ((step, groups),) = super().tickValues(low, high, pixels)
        return [(step * self._size, [(group + 0.5) * self._size for group in groups])]
