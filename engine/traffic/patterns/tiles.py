"""Makes the requests of a pattern, whose blocks all run the same loops over rectangular tiles of arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.traces.kernel import Allocation, Numbers, Requests, joined_ranges
from gematlas.atlas_data.util.units import LINE, PAGE, SECTOR
from gematlas.engine.caches.compiled import loop


class Array(NamedTuple):
    """A row-major array. Its rows are `pitch` bytes apart."""

    name: str
    start: int
    rows: int
    row_bytes: int
    pitch: int

    @property
    def allocation(self) -> Allocation:
        return Allocation(self.name, self.start, self.rows * self.pitch, self.pitch)


class AddressSpace:
    """Puts each array at the start of a page, as CUDA does with large allocations."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.end = PAGE

    def array(self, name: str, rows: int, row_bytes: int, padding: int = 0) -> Array:
        self.arrays.append(Array(name, self.end, rows, row_bytes, row_bytes + padding))
        self.end += -(-rows * (row_bytes + padding) // PAGE) * PAGE
        return self.arrays[-1]


@dataclass(frozen=True)
class Tile:
    """What one instruction reads or writes in one iteration. The array's edges clip it."""

    instruction: int
    array: Array
    rows: int
    row_bytes: int
    place: Callable[[Numbers, Numbers], tuple[Numbers | int, Numbers | int]]
    """Given blocks and their iterations, it returns rows and columns, counted in whole tiles."""

    @property
    def lines_per_row(self) -> int:
        """The most lines that a row of the tile can touch."""
        alignment = math.gcd(LINE, self.array.pitch, self.row_bytes)
        return -(-(self.row_bytes + LINE - alignment) // LINE)

    @property
    def requests(self) -> int:
        return self.rows * self.lines_per_row


class Loop(NamedTuple):
    iterations: int
    tiles: Sequence[Tile]


class TileRequests:
    """Every block makes equally many requests. Those that an edge clips away have no sectors."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self._loops = loops
        self.per_block = sum(each.iterations * tile.requests for each in loops for tile in each.tiles)

    def read(self, blocks: Numbers, starts: Numbers, stops: Numbers) -> Requests:
        ends = np.cumsum(stops - starts)
        kinds = (np.int64, np.uint8, np.uint8, np.uint16, np.uint8, np.int32)
        requests = Requests(*(np.zeros(int(ends[-1]) if len(ends) else 0, kind) for kind in kinds))  # type: ignore[arg-type]
        loop_start = 0
        for iterations, tiles in self._loops:
            period, tile_start = sum(tile.requests for tile in tiles), loop_start
            for tile in tiles:
                first = np.clip((starts - tile_start - tile.requests) // period + 1, 0, iterations)
                counts = np.maximum(np.clip(-((tile_start - stops) // period), 0, iterations) - first, 0)
                owner, iteration = np.repeat(np.arange(len(blocks)), counts), joined_ranges(first, counts)
                begins = tile_start + iteration * period
                row, column = np.broadcast_arrays(*tile.place(blocks[owner], iteration), owner)[:2]
                visits = _Visits(
                    row * tile.rows,
                    column * tile.row_bytes,
                    np.maximum(starts[owner] - begins, 0),
                    np.minimum(stops[owner] - begins, tile.requests),
                    (ends - stops)[owner] + begins,
                )
                _fill(visits, *tile.array[1:], tile.row_bytes, tile.lines_per_row, tile.instruction, requests)
                tile_start += tile.requests
            loop_start += iterations * period
        return requests


class _Visits(NamedTuple):
    """Arrays with an entry for each time that a block comes to a tile."""

    row: Numbers
    byte: Numbers
    first: Numbers
    stop: Numbers
    """Requests `first` up to `stop` of the tile are wanted."""
    target: Numbers
    """Where the tile's request 0 belongs in the result."""


@loop
def _fill(
    visits: _Visits,
    start: int,
    rows: int,
    row_bytes: int,
    pitch: int,
    tile_bytes: int,
    lines_per_row: int,
    instruction: int,
    requests: Requests,
) -> None:
    for visit in range(len(visits.row)):
        row, within = divmod(visits.first[visit], lines_per_row)
        row += visits.row[visit]
        width = min(tile_bytes, row_bytes - visits.byte[visit])
        for at in range(
            visits.target[visit] + visits.first[visit], visits.target[visit] + visits.stop[visit]
        ):
            address = start + row * pitch + visits.byte[visit]
            line = address // LINE + within
            low, high = max(address - line * LINE, 0), min(address + width - line * LINE, LINE)
            if row < rows and low < high:
                requests.line[at], requests.used[at], requests.instruction[at] = line, high - low, instruction
                requests.sectors[at] = (2 << (high - 1) // SECTOR) - (1 << low // SECTOR)
            within += 1
            if within == lines_per_row:
                row, within = row + 1, 0
