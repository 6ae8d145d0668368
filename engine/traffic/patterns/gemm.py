"""A tiled matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.kernel import Access, Instruction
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
from gematlas.engine.traffic.tile_orders import TILE_ORDERS, group_sizes, tile_order

_TILES = ((64, 64), (64, 128), (128, 64), (128, 128), (128, 256), (256, 128))
"""The 32-bit accumulators of the last two take half of an SM's registers, so no larger tile fits."""
_STAGES = 3
"""Shared memory holds this many steps of K. That only decides how much room is left for L1."""


@dataclass(frozen=True, kw_only=True)
class Gemm(Pattern):
    name = "gemm"
    title = "Tiled GEMM"
    summary = "C = A × B, with row-major matrices. Each block computes one tile of C, and steps through K."

    m: int = parameter(4096, "M", "Rows of A and of C.")
    n: int = parameter(4096, "N", "Columns of B and of C.")
    k: int = parameter(4096, "K", "Columns of A, and rows of B.")
    tile: tuple[int, int, int] = parameter(
        (128, 128, 64),
        "Tile",
        "A block's tile of C in M and N, and its step in K.",
        most=4096,
        advice="Use a tile of {}, if registers and shared memory allow.",
        cures=Symptom.REPEATED_L2_READS | Symptom.REPEATED_DRAM_READS,
    )
    element: int = element(2)
    group: int = group_size()
    order: str = parameter(
        "grouped",
        "Tile order",
        "The snake order turns round after each group. Morton's and Hilbert's curves ignore the group size.",
        choices=TILE_ORDERS,
        advice="Use the {} order of tiles.",
        cures=Symptom.REPEATED_DRAM_READS,
    )
    b: str = parameter("kn", "Layout of B", "B is stored as K × N, or as N × K.", choices=("kn", "nk"))
    pad: int = padding("row of the matrices")
    resident: int = resident(1)

    @property
    def _grid(self) -> tuple[int, int]:
        return -(-self.m // self.tile[0]), -(-self.n // self.tile[1])

    @property
    def blocks(self) -> int:
        return self._grid[0] * self._grid[1]

    def sweep_values(self, name: str) -> Sequence[Value]:
        if name == "group":
            return group_sizes(self._grid[0])
        if name == "tile":
            return [(rows, columns, self.tile[2]) for rows, columns in _TILES]
        return super().sweep_values(name)

    def with_value(self, name: str, value: Any) -> Self:
        """A larger tile leaves room for fewer resident blocks."""
        if name != "tile":
            return super().with_value(name, value)
        fitting = self.resident * self.tile[0] * self.tile[1] // (value[0] * value[1])
        return replace(self, tile=value, resident=min(max(fitting, 1), self.resident))

    def plan(self, space: AddressSpace) -> Plan:
        size, (tile_m, tile_n, tile_k) = self.element, self.tile
        row, column = np.divmod(tile_order(*self._grid, self.order, self.group), self._grid[1])
        a = space.array("A", self.m, self.k * size, self.pad)
        a_tile = Tile(0, a, tile_m, tile_k * size, lambda block, step: (row[block], step))
        if self.b == "kn":
            b = space.array("B", self.k, self.n * size, self.pad)
            b_tile = Tile(1, b, tile_k, tile_n * size, lambda block, step: (step, column[block]))
        else:
            b = space.array("B", self.n, self.k * size, self.pad)
            b_tile = Tile(1, b, tile_n, tile_k * size, lambda block, step: (column[block], step))
        c = space.array("C", self.m, self.n * size, self.pad)
        c_tile = Tile(2, c, tile_m, tile_n * size, lambda block, _: (row[block], column[block]))
        return Plan(
            (
                Instruction(0, "load of A", Access.ASYNC_COPY, Operator.LD_CG),
                Instruction(0, "load of B", Access.ASYNC_COPY, Operator.LD_CG),
                Instruction(0, "store of C", Access.STORE, Operator.ST_WB),
            ),
            [Loop(-(-self.k // tile_k), [a_tile, b_tile]), Loop(1, [c_tile])],
            _STAGES * (tile_m + tile_n) * tile_k * size,
        )
