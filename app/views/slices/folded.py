"""The slice hash folded by its period.

A line's slice depends only on the values of the XORs and on its window's number modulo the period. With one
column for each combination of XOR values and one row for each window of a period, all of memory folds onto
one small grid.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import BinaryAxis
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import ink_on, qcolor
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import CellTexts, Frames, Rule
from gematlas.app.views.raster import add_raster
from gematlas.app.views.reading import Slices, number
from gematlas.app.views.selection import selected_place
from gematlas.app.views.slices.colouring import choose_colouring
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import AddressKind, Equations, Numbers
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.util.units import format_bytes

_MAX_RULES = 32


def xor_order(equations: Equations) -> list[str]:
    """Returns the XORs as the bits of a column's number, lowest first. Those of the table's row are last."""
    return sorted(equations.xors, key=lambda name: name.startswith("r"))


def folded_slices(equations: Equations, windows: Numbers, columns: Numbers) -> Numbers:
    """Returns the slice for these window numbers and these combinations of XOR values."""
    values = {name: columns >> bit & 1 for bit, name in enumerate(xor_order(equations))}
    values |= {"w": windows, "t": np.zeros_like(windows)}
    for name, operation, _ in equations.steps:
        if name not in values and values.keys() >= set(operation.operands):
            values[name] = operation.evaluate(values)
    return np.broadcast_to(values["slice"], np.broadcast_shapes(windows.shape, columns.shape))


def draw_folded(
    atlas: Atlas, figure: Figure, choices: Choices, hash_: SliceHash, equations: Equations
) -> None:
    slices, names = Slices.of(atlas), xor_order(equations)
    shape, per_row = (hash_.period, 1 << len(names)), 1 << len(names) - len(hash_.row_masks)
    colouring = choose_colouring(atlas, figure, choices, None)
    figure.heading("the L2 slice hash, folded by its period")
    window = format_bytes(hash_.window)
    repeats = (
        f"repeats every {hash_.period} windows of {window}" if hash_.period > 1 else "has no modulo step"
    )
    figure.lead(
        f"With lines sorted by the values of its {len(names)} XORs, the hash {repeats}, so these "
        f"{shape[0]} × {shape[1]} cells give the slice of every line."
    )

    def slice_at(row: int, column: int) -> int:
        return int(folded_slices(equations, np.array(row), np.array(column)))

    def describe(row: int, column: int) -> str:
        bits = " ".join(f"{name}={column >> names.index(name) & 1}" for name in equations.xors)
        index = slice_at(row, column)
        found = slices.describe(index) + colouring.remark(index) if index >= 0 else "not known"
        return f"w mod {hash_.period} = {row}, {bits}: {found}"

    def lettered(row: int, column: int) -> tuple[str, QColor]:
        return number(slice_at(row, column)), ink_on(qcolor(colouring.table[slice_at(row, column)]))

    def painted(rows: Numbers, columns: Numbers) -> NDArray[Any]:
        return colouring.table[folded_slices(equations, rows, columns)]

    axes = {"bottom": _CentredAxis("bottom", per_row), "left": _CentredAxis("left", 1)}
    x_label = "Table row r" + ", then the other XORs" * (per_row > 1)
    plot = figure.plot(x_label, f"Window w mod {hash_.period}", **axes)
    add_raster(figure, plot, shape, painted, describe)
    whole, theme = QRectF(0, 0, shape[1], shape[0]), figure.theme
    if per_row > 1 and shape[1] // per_row <= _MAX_RULES:
        for column in range(per_row, shape[1], per_row):
            plot.addItem(Rule(column, whole, QPen(QColor(theme.ink), 1)))
    plot.addItem(CellTexts(lettered, whole))
    place, is_physical = selected_place(atlas, choices), equations.address is AddressKind.PHYSICAL
    if place and is_physical and place.physical in equations.known:
        worked = equations.walk(place.physical)
        column = sum(worked[name].value << bit for bit, name in enumerate(names))
        cell = QRectF(column, worked["w"].value % hash_.period if "w" in worked else 0, 1, 1)
        plot.addItem(Frames([cell], whole, theme.ink, theme.paper, 12))
        figure.note(f"{place}. Its cell is outlined.", strong=True)
    figure.note(
        "A column is one combination of the XORs' values. From one window to the next, the slices of each "
        "table row rotate." + " Each page of the buffer adds its own rotation t." * (not is_physical)
    )


class _CentredAxis(BinaryAxis):
    """Numbers groups of `size` cells, with each tick in the middle of its group."""

    def __init__(self, side: str, size: int) -> None:
        super().__init__(side, lambda cell: str(cell // size), 18)
        self._size = size

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[Any]]]:
        low, high = sorted((low / self._size - 0.5, high / self._size - 0.5))
        ((step, groups),) = super().tickValues(low, high, pixels)
        return [(step * self._size, [(group + 0.5) * self._size for group in groups])]
