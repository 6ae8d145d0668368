"""The slice hash: the closed form that maps an address to its L2 slice."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.xors import looked_up
from gematlas.atlas_data.cache.xors import xor_bits as xor_bits
from gematlas.atlas_data.util.units import LINE, PAGE, format_bytes


@dataclass(frozen=True, eq=False)
class SliceHash:
    """slice = table[r][(step × window + Σ weights[i] × x[i] + shifts[y]) mod period]

    r, x and y are XORs of address bits, and `window` counts aligned blocks of `1 << window_bits` bytes.
    Successive windows rotate through the slices in a row of the table. With one column, this is a plain
    XOR hash.
    """

    row_masks: tuple[int, ...]
    table: NDArray[np.int16]
    window_bits: int
    step: int = 1
    term_masks: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()
    shift_masks: tuple[int, ...] = ()
    shifts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(1, np.int64))

    def __post_init__(self) -> None:
        if (
            self.table.ndim != 2
            or len(self.table) != 1 << len(self.row_masks)
            or len(self.shifts) != 1 << len(self.shift_masks)
            or len(self.weights) != len(self.term_masks)
        ):
            raise ValueError("the tables of a slice hash do not fit its masks")

    @property
    def period(self) -> int:
        return int(self.table.shape[1])

    @property
    def window(self) -> int:
        return 1 << self.window_bits

    @property
    def masks(self) -> tuple[int, ...]:
        return self.row_masks + self.term_masks + self.shift_masks

    @property
    def address_bits(self) -> int:
        """The number of address bits that the masks cover. A page's key accounts for the higher bits."""
        return max(self.masks, default=0).bit_length()

    @property
    def entries(self) -> int:
        """The number of entries in the hash's tables."""
        return self.table.size + (len(self.shifts) if self.shift_masks else 0)

    def slices(self, addresses: ArrayLike, keys: ArrayLike = 0, phases: ArrayLike = 0) -> NDArray[np.int16]:
        """Returns the slice of each physical address, or of each offset in a page with a key and phase."""
        addresses = np.asarray(addresses, np.int64)
        bits = looked_up(addresses ^ np.asarray(keys, np.int64), self.masks)
        windows = (addresses >> self.window_bits) + np.asarray(phases, np.int64)
        windows -= windows // self.period * self.period  # NumPy divides by a constant faster than it takes %.
        return np.asarray(self.unrolled.take(bits * np.int64(self.period) + windows))

    @cached_property
    def in_page(self) -> tuple[NDArray[np.int16], NDArray[np.int64]]:
        """A look-up table for offsets in a page, and the position of each line of a page in it.

        Each row repeats a row of `unrolled` twice and is padded with -1 to a power of two. A page's key can
        then be XORed into a position, and its phase added, without a division.
        """
        width = 1 << (3 * self.period - 1).bit_length()
        table = np.full((len(self.unrolled), width), -1, np.int16)
        table[:, : 2 * self.period] = np.tile(self.unrolled, 2)
        lines = np.arange(0, PAGE, LINE)
        return table, xor_bits(lines, self.masks) * width + (lines >> self.window_bits) % self.period

    def distinct_keys(self) -> NDArray[np.int64]:
        """Returns one key for each way in which the address bits above a page can change the XORs."""
        keys = np.zeros(1, np.int64)
        for bit in range(PAGE.bit_length() - 1):
            if xor_bits(1 << bit, self.masks) not in xor_bits(keys, self.masks):
                keys = np.concatenate([keys, keys | 1 << bit])
        return keys

    def formula(self) -> str:
        if self.period == 1:
            return "slice = table[r]"
        terms = [_times(self.step, "w"), *(_times(weight, f"x{i}") for i, weight in enumerate(self.weights))]
        terms += ["shift[y]"] if self.shift_masks else []
        return f"slice = table[r][({' + '.join(terms)}) mod {self.period}]"

    def equations(self) -> list[str]:
        """Returns the whole form as text. a12 is bit 12 of the physical address, and r0 is bit 0 of r."""
        lines = [self.formula()]
        if self.period > 1:
            lines.append(f"w = a >> {self.window_bits}  (windows of {format_bytes(self.window)})")
        for name, masks in (("r", self.row_masks), ("x", self.term_masks), ("y", self.shift_masks)):
            lines += [f"{name}{i} = {_xor_text(mask)}  (0x{mask:X})" for i, mask in enumerate(masks)]
        if self.shift_masks:
            lines.append(f"shift = {_numbers(self.shifts)}")
        if self.period == 1:
            return [*lines, f"table = {_numbers(self.table[:, 0])}"]
        return lines + [f"table[{row}] = {_numbers(ring)}" for row, ring in enumerate(self.table)]

    @cached_property
    def unrolled(self) -> NDArray[np.int16]:
        """The slice for each value of the XORs (rows) and each window of a period (columns)."""
        above, rows = np.divmod(np.arange(1 << len(self.masks)), len(self.table))
        start = self.shifts[above >> len(self.weights)].astype(np.int64)
        for place, weight in enumerate(self.weights):
            start += weight * (above >> place & 1)
        positions = (start[:, None] + self.step * np.arange(self.period)) % self.period
        return np.asarray(self.table[rows[:, None], positions], np.int16)


def _times(weight: int, name: str) -> str:
    return name if weight == 1 else f"{weight}*{name}"


def _xor_text(mask: int) -> str:
    return " ^ ".join(f"a{bit}" for bit in range(mask.bit_length()) if mask >> bit & 1)


def _numbers(values: NDArray[Any]) -> str:
    return " ".join(str(value) for value in values.tolist())
