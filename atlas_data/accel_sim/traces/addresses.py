"""Writes the addresses of a warp's lanes in the shortest form that the simulator reads correctly."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from gematlas.atlas_data.traces.instructions.model import WARP_LANES

NO_ADDRESS = "0"
_BANKS, _WORD_BYTES = 32, 4
_ROW_BYTES, _ROWS = 16, 8
"""Of a matrix that `LDSM` or `STSM` moves."""


def lanes_of(mask: int) -> list[int]:
    return [lane for lane in range(WARP_LANES) if mask >> lane & 1]


def address_format(mask: int, offsets: Sequence[int]) -> str:
    """Returns the end of a line, with `%x` for the first lane's address. `offsets` has the active lanes'."""
    deltas = [after - before for before, after in pairwise(offsets)]
    # The form with a stride loses the lanes after a gap in the mask, and keeps the stride in 32 bits.
    without_gap = not (mask + (mask & -mask)) & mask
    if without_gap and len(set(deltas)) <= 1 and abs(stride := deltas[0] if deltas else 0) < 1 << 31:
        return f"1 1 %x {stride}"
    return "1 2 %x " + " ".join(map(str, deltas))


def one_address(mask: int, address: int) -> str:
    """Returns the end of a line whose lanes all use the same address."""
    return address_format(mask, [0] * mask.bit_count()) % address if mask else NO_ADDRESS


def matrix_addresses(mask: int, offsets: Sequence[int], matrices: int) -> str:
    """Returns the end of a line whose bank conflicts take as many cycles as these matrices do on the card.

    The card serves one matrix after another. The simulator sees only the first word of each lane, and serves
    all lanes at once. `offsets` has all 32 lanes'.
    """
    cycles = 0
    for first in range(0, matrices * _ROWS, _ROWS):
        rows = {offset // _ROW_BYTES for offset in offsets[first : first + _ROWS]}
        cycles += max(Counter(row % _ROWS for row in rows).values())
    lanes = range(mask.bit_count())
    if cycles.bit_count() == 1:
        words = [lane * cycles for lane in lanes]
    else:
        words = [min(lane, cycles - 1) * _BANKS for lane in lanes]
    return address_format(mask, [word * _WORD_BYTES for word in words]) % 0
