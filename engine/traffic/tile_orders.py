"""The orders in which the blocks of a kernel can visit a grid of tiles."""

import numpy as np

from gematlas.engine.traffic.results import Numbers

TILE_ORDERS = ("grouped", "snake", "morton", "hilbert")
GROUP_ADVICE = "Use a group size of {} for the rows of tiles (GROUP_SIZE_M in Triton's tutorial)."


def tile_order(rows: int, columns: int, order: str = "grouped", group: int = 1) -> Numbers:
    """Returns the tile of each block, as row × columns + column.

    In the grouped order, `group` rows of tiles go through the columns together. The snake order does the
    same, and turns round after each group. The two curves have no use for `group`.
    """
    row, column = np.divmod(np.arange(rows * columns), columns)
    if order in ("morton", "hilbert"):
        return np.argsort(_place_on_curve(row, column, max(rows, columns), rotates=order == "hilbert"))
    if order == "snake":
        column = np.where(row // group % 2, columns - 1 - column, column)
    return np.asarray(np.lexsort((row, column, row // group)))


def group_sizes(rows: int) -> list[int]:
    """Returns the powers of two below the count of rows, and that count."""
    return [*(1 << power for power in range((rows - 1).bit_length())), rows]


def _place_on_curve(row: Numbers, column: Numbers, extent: int, *, rotates: bool) -> Numbers:
    """Goes from the largest quadrants to the smallest. Hilbert's curve turns each to join its neighbours."""
    place = np.zeros_like(row)
    for level in reversed(range((extent - 1).bit_length())):
        lower, right = row >> level & 1, column >> level & 1
        place = 4 * place + 2 * lower + (right ^ lower * rotates)
        if rotates:
            row, column = np.where(right, row, column ^ -lower), np.where(right, column, row ^ -lower)
    return place
