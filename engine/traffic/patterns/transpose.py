"""A matrix transpose through shared memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.kernel import Access, Instruction
from gematlas.atlas_data.util.units import KIB
from gematlas.engine.traffic.patterns.pattern import (
    Pattern,
    Plan,
    Symptom,
    Value,
    element,
    group_size,
    padding,
    parameter,
    resident,
)
from gematlas.engine.traffic.patterns.tiles import AddressSpace, Loop, Tile
from gematlas.engine.traffic.tile_orders import group_sizes, tile_order

_MAX_SHARED_BYTES = 128 * KIB
"""A tile is tried only if those of an SM's resident blocks take no more shared memory than this."""


@dataclass(frozen=True, kw_only=True)
class Transpose(Pattern):
    name = "transpose"
    title = "Transpose"
    summary = "Each block reads the rows of one tile, and writes its columns as rows of the output."

    rows: int = parameter(4096, "Rows", "Rows of the input.")
    columns: int = parameter(4096, "Columns", "Columns of the input.")
    tile: tuple[int, int] = parameter(
        (32, 32),
        "Tile",
        "Rows and columns of a block's tile. A kernel without shared memory has a tile like 1,256.",
        most=4096,
        advice="Transpose tiles of {} through shared memory.",
        cures=Symptom.PARTLY_USED_LINES | Symptom.UNEVEN_LOAD | Symptom.REPEATED_DRAM_READS,
    )
    element: int = element(4)
    group: int = group_size()
    pad: int = padding("row of the matrices")
    resident: int = resident(8)

    @property
    def _grid(self) -> tuple[int, int]:
        return -(-self.rows // self.tile[0]), -(-self.columns // self.tile[1])

    @property
    def blocks(self) -> int:
        return self._grid[0] * self._grid[1]

    def sweep_values(self, name: str) -> Sequence[Value]:
        if name == "tile":
            most = _MAX_SHARED_BYTES // (self.resident * self.element)
            return [(side, side) for side in (8, 16, 32, 64, 128) if side * side <= most]
        return group_sizes(self._grid[0]) if name == "group" else super().sweep_values(name)

    def plan(self, space: AddressSpace) -> Plan:
        size, (height, width) = self.element, self.tile
        row, column = np.divmod(tile_order(*self._grid, group=self.group), self._grid[1])
        source = space.array("input", self.rows, self.columns * size, self.pad)
        target = space.array("output", self.columns, self.rows * size, self.pad)
        read = Tile(0, source, height, width * size, lambda block, _: (row[block], column[block]))
        written = Tile(1, target, width, height * size, lambda block, _: (column[block], row[block]))
        return Plan(
            (Instruction(0, "load", Access.LOAD), Instruction(0, "store", Access.STORE, Operator.ST_WB)),
            [Loop(1, [read, written])],
            height * width * size,
        )
