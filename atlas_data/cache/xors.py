"""XORs of address bits, by table look-up."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_WIDEST_FIELD = 16
Narrow = NDArray[np.signedinteger]


def looked_up(addresses: Narrow, masks: Sequence[int]) -> Narrow:
    """`xor_bits` in 16 bits where they suffice: several times as fast, for masks that are used again."""
    (low, table), *others = _tables(tuple(map(int, masks)))
    bits = table.take(addresses >> low & len(table) - 1)
    for low, table in others:
        bits ^= table.take(addresses >> low & len(table) - 1)
    return np.asarray(bits)


def narrowed(numbers: Narrow, spare_bits: int = 0) -> Narrow:
    """In 32 bits if that leaves some to spare, since NumPy then takes half the time."""
    fits = numbers.size and not np.bitwise_or.reduce(numbers, axis=None) >> max(31 - spare_bits, 0)
    return numbers.astype(np.int32) if fits else numbers


@lru_cache(maxsize=64)
def _tables(masks: tuple[int, ...]) -> list[tuple[int, Narrow]]:
    """For each field of the address that the masks touch, its lowest bit and what it XORs in."""
    changes = [sum((mask >> bit & 1) << place for place, mask in enumerate(masks)) for bit in range(63)]
    touched = np.flatnonzero(changes) if any(changes) else [0]
    bits, tables = np.arange(touched[0], touched[-1] + 1), []
    for field in np.array_split(bits, -(-len(bits) // _WIDEST_FIELD)):
        table: Narrow = np.zeros(1, np.int16 if len(masks) < 16 else np.int64)
        for bit in field:
            table = np.concatenate([table, table ^ changes[bit]])
        tables.append((int(field[0]), table))
    return tables
