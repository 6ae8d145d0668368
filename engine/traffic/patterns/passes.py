"""Repeated passes over a working set."""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.traces.kernel import Access, Instruction, Numbers
from gematlas.atlas_data.util.units import LINE, MIB
from gematlas.engine.traffic.patterns.pattern import (
    Pattern,
    PatternError,
    Plan,
    Symptom,
    padding,
    parameter,
    resident,
)
from gematlas.engine.traffic.patterns.tiles import AddressSpace, Loop, Tile

_BLOCK_LINES = 32


@dataclass(frozen=True, kw_only=True)
class Passes(Pattern):
    name = "passes"
    title = "Repeated passes"
    summary = "Reads a working set several times. Each block reads 32 lines once, on whichever SM is free."

    size: int = parameter(32 * MIB, "Working set", "Bytes that one pass reads.", least=LINE, in_bytes=True)
    passes: int = parameter(4, "Passes", "How often it is read.")
    stride: int = parameter(
        LINE, "Stride", "Bytes from the start of one 128 B line to the next.", least=LINE, in_bytes=True
    )
    order: str = parameter(
        "forward",
        "Direction",
        "All passes go forward, or every second pass goes backward.",
        choices=("forward", "alternating"),
        advice="Make the direction of the passes {}.",
        cures=Symptom.REPEATED_DRAM_READS,
    )
    pad: int = padding("stride")
    resident: int = resident(16)

    def check(self) -> None:
        if self.size % LINE:
            raise PatternError(f"`size` must be a multiple of {LINE} bytes, and {self.size:,} is not.")

    @property
    def _pieces(self) -> int:
        return -(-self.size // (LINE * _BLOCK_LINES))

    @property
    def blocks(self) -> int:
        return self._pieces * self.passes

    def plan(self, space: AddressSpace) -> Plan:
        def piece_of(block: Numbers, _: Numbers) -> tuple[Numbers, int]:
            turn, piece = np.divmod(block, self._pieces)
            return np.where(turn % 2 * (self.order == "alternating"), self._pieces - 1 - piece, piece), 0

        data = space.array("data", self.size // LINE, LINE, self.stride - LINE + self.pad)
        return Plan(
            (Instruction(0, "load", Access.LOAD),), [Loop(1, [Tile(0, data, _BLOCK_LINES, LINE, piece_of)])]
        )
