"""A gather of random rows, as in an embedding lookup."""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.kernel import Access, Instruction
from gematlas.atlas_data.util.units import KIB, MIB
from gematlas.engine.traffic.patterns.pattern import Pattern, Plan, Symptom, padding, parameter, resident
from gematlas.engine.traffic.patterns.tiles import AddressSpace, Loop, Tile

_BLOCK_BYTES, _MAX_BLOCK_ROWS = 4 * KIB, 256
"""A block gathers about this many bytes, and at most one row for each of its threads."""
_INDEX_BYTES = 8


@dataclass(frozen=True, kw_only=True)
class Gather(Pattern):
    name = "gather"
    title = "Gather"
    summary = "output[i] = table[indices[i]], with indices that are drawn evenly at random."

    rows: int = parameter(8192, "Rows", "Rows in the table.")
    row: int = parameter(4 * KIB, "Row size", "Bytes in one row.", most=16 * MIB, in_bytes=True)
    count: int = parameter(32768, "Indices", "Rows that are gathered.", most=1 << 25)
    order: str = parameter(
        "given",
        "Order",
        "The indices are visited as given, or sorted. Then the rows of the output are written at random.",
        choices=("given", "sorted"),
        advice="Visit the indices in {} order. The cost of sorting them is not counted.",
        cures=Symptom.REPEATED_DRAM_READS,
    )
    pad: int = padding("row of the table")
    resident: int = resident(8)

    @property
    def _block_rows(self) -> int:
        return min(max(_BLOCK_BYTES // self.row, 1), _MAX_BLOCK_ROWS)

    @property
    def blocks(self) -> int:
        return -(-self.count // self._block_rows)

    def plan(self, space: AddressSpace) -> Plan:
        each, size = self._block_rows, self.row
        chosen = np.random.default_rng(0).integers(self.rows, size=self.count)
        places = np.argsort(chosen, kind="stable") if self.order == "sorted" else np.arange(self.count)
        # The last block's spare rows lie outside the arrays, so they are clipped.
        spare = (0, self.blocks * each - self.count)
        source = np.pad(chosen[places], spare, constant_values=self.rows).reshape(-1, each)
        target = np.pad(places, spare, constant_values=self.count).reshape(-1, each)
        table = space.array("table", self.rows, size, self.pad)
        indices = space.array("indices", 1, self.count * _INDEX_BYTES)
        output = space.array("output", 1, self.count * size)
        if self.order == "sorted":
            store = Loop(each, [Tile(2, output, 1, size, lambda block, row: (0, target[block, row]))])
        else:
            store = Loop(1, [Tile(2, output, 1, each * size, lambda block, _: (0, block))])
        return Plan(
            (
                Instruction(0, "load of the indices", Access.LOAD),
                Instruction(0, "load of the rows", Access.LOAD),
                Instruction(0, "store of the output", Access.STORE, Operator.ST_WB),
            ),
            [
                Loop(1, [Tile(0, indices, 1, each * _INDEX_BYTES, lambda block, _: (0, block))]),
                Loop(each, [Tile(1, table, 1, size, lambda block, row: (source[block, row], 0))]),
                store,
            ],
        )
