"""XORs of address bits. Every hash and index in the program is computed with `parity`."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.gf2 import span

_MAX_TABLE_BITS = 16
"""A table of this many address bits takes 128 KiB, and so stays in the processor's cache."""
Integers = NDArray[np.signedinteger]


def parity(values: ArrayLike, mask: ArrayLike) -> NDArray[np.uint8]:
    """Returns the XOR of those bits of each value that the mask selects."""
    return np.asarray(np.bitwise_count(np.bitwise_and(values, mask)) & 1)


def xor_bits(addresses: ArrayLike, masks: Sequence[int]) -> NDArray[np.int64]:
    """Returns the numbers whose bit i is the parity of the address under `masks[i]`."""
    addresses = np.asarray(addresses, np.int64)
    number = np.zeros(addresses.shape, np.int64)
    for place, mask in enumerate(masks):
        number |= parity(addresses, mask).astype(np.int64) << place
    return number


def looked_up(addresses: Integers, masks: Sequence[int]) -> Integers:
    """Returns `xor_bits` from cached tables, which is several times as fast for masks that are reused.

    The result has 16 bits if they suffice.
    """
    (low, table), *others = _tables(tuple(map(int, masks)))
    bits = table.take(addresses >> low & len(table) - 1)
    for low, table in others:
        bits ^= table.take(addresses >> low & len(table) - 1)
    return np.asarray(bits)


def narrowed(numbers: Integers, spare_bits: int = 0) -> Integers:
    """Converts to 32 bits if that leaves `spare_bits` free, because NumPy then takes half the time."""
    fits = numbers.size and not np.bitwise_or.reduce(numbers, axis=None) >> max(31 - spare_bits, 0)
    return numbers.astype(np.int32) if fits else numbers


@lru_cache(maxsize=64)
def _tables(masks: tuple[int, ...]) -> list[tuple[int, Integers]]:
    """Splits the address bits that the masks use into fields, and returns each one's lowest bit and table."""
    effects = xor_bits(1 << np.arange(63), masks)
    used = np.flatnonzero(effects) if effects.any() else [0]
    bits, dtype = np.arange(used[0], used[-1] + 1), np.int16 if len(masks) < 16 else np.int64
    fields = np.array_split(bits, -(-len(bits) // _MAX_TABLE_BITS))
    return [(int(field[0]), span(effects[field]).astype(dtype)) for field in fields]
