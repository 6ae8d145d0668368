"""The bank function: the closed form that maps a physical address to a DRAM bank and row behind its slice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.set_index import SetIndex


@dataclass(frozen=True)
class BankFunction:
    """The bank is a function of the slice-local address q, and the row is q without its lowest bits.

    Timing shows only which lines share a bank or a row, so the hardware may number them differently.
    """

    index: SetIndex
    """The bank has the same form as a set index: XORs of address bits, and perhaps one remainder."""
    frames: range
    """The physical pages for which the function is known."""
    row_shift: int | None = None
    """The number of bits of q that lie within a row, or None if the rows are unknown."""

    @property
    def count(self) -> int:
        """The number of banks behind one slice."""
        return self.index.count

    def banks(self, addresses: ArrayLike) -> NDArray[np.int16]:
        return self.index.sets(addresses)

    def rows(self, addresses: ArrayLike) -> NDArray[np.int64]:
        """Returns the row of each address within its bank, or -1 if the rows are unknown."""
        physical = np.asarray(addresses, np.int64)
        if self.row_shift is None:
            return np.full(physical.shape, -1, np.int64)
        return self.index.local.of(physical) >> self.row_shift

    def formula(self) -> str:
        bits = len(self.index.bits)
        if self.index.modulus == 1:
            return f"bank = b, whose {bits} bits are XORs of the slice-local address"
        return f"bank = {1 << bits}*(m mod {self.index.modulus}) + b, where b has {bits} XORs"
