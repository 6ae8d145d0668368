"""DRAM in an atlas: the bank function, and the bank and row of a physical address."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.bank_function import BankFunction
from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.cache.set_index import Parity, SetIndex
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas


class DramLocation(NamedTuple):
    """Arrays in the shape of the addresses asked for; -1 is unknown."""

    bank: NDArray[np.int16]
    """The number of the bank among those behind the address's L2 slice."""
    row: NDArray[np.int64]
    """The number of the row within its bank."""


def bank_function(atlas: "Atlas") -> BankFunction | None:
    """Returns the bank function, if fresh pairs of lines confirmed it. It takes q from the set index."""
    set_index = atlas.l2.sets.index or atlas.l2.sets.xors
    if set_index is None or not atlas.knows(schema.DRAM_BANK_FUNCTION):
        return None

    def parities(key: schema.MapKey) -> tuple[Parity, ...]:
        return tuple(Parity(*pair) for pair in atlas.map(key).tolist())

    try:
        modulus, shift, inverted = atlas.map(schema.DRAM_DIGIT).tolist()
        bits, digit_bits = parities(schema.DRAM_BANK_MASKS), parities(schema.DRAM_DIGIT_MASKS)
        index = SetIndex(set_index.local, bits, modulus, shift, digit_bits, inverted)
        if index.count != atlas.value(schema.DRAM_BANKS):
            raise ValueError(f"it has {index.count} banks, and {schema.DRAM_BANKS} differs")
        start, stop = atlas.map(schema.DRAM_FRAMES).tolist()
        has_rows = atlas.knows(schema.DRAM_ROW_BYTES)
        (row_shift,) = atlas.map(schema.DRAM_ROW_SHIFT).tolist() if has_rows else (None,)
    except (ValueError, TypeError) as error:
        raise AtlasError(f"This atlas's bank function is damaged: {error}") from error
    return BankFunction(index, range(start, stop), row_shift)


def bank_function_maps(function: BankFunction) -> dict[str, Array]:
    def masks(key: schema.MapKey, parities: tuple[Parity, ...]) -> dict[str, Array]:
        return key.of(np.array([(one.local, one.physical) for one in parities], np.int64).reshape(-1, 2))

    index = function.index
    return (
        masks(schema.DRAM_BANK_MASKS, index.bits)
        | masks(schema.DRAM_DIGIT_MASKS, index.digit_bits)
        | schema.DRAM_DIGIT.of([index.modulus, index.shift, index.digit_inverted])
        | schema.DRAM_FRAMES.of([function.frames.start, function.frames.stop])
        | ({} if function.row_shift is None else schema.DRAM_ROW_SHIFT.of([function.row_shift]))
    )


def locate_in_dram(atlas: "Atlas", addresses: ArrayLike) -> DramLocation:
    """Returns the bank and row of physical addresses. Each L2 slice has its own banks, numbered from 0."""
    given, function = np.asarray(addresses, np.int64), bank_function(atlas)
    if function is None:
        return DramLocation(np.full(given.shape, -1, np.int16), np.full(given.shape, -1, np.int64))
    known = (given >> PAGE_BITS >= function.frames.start) & (given >> PAGE_BITS < function.frames.stop)
    inside = np.where(known, given, 0)
    return DramLocation(
        np.where(known, function.banks(inside), np.int16(-1)), np.where(known, function.rows(inside), -1)
    )
