"""DRAM in an atlas: the bank function, and the bank and row of a physical address."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.bank_function import BankFunction
from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_maps import IndexKeys, read_set_index, set_index_maps
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas

_INDEX_KEYS = IndexKeys(
    schema.DRAM_BANK_MASKS,
    schema.DRAM_DIGIT_MASKS,
    schema.DRAM_DIGIT,
    schema.DRAM_LOCAL_MASKS,
    schema.DRAM_LOCAL,
)


class DramLocation(NamedTuple):
    """Arrays in the shape of the addresses asked for; -1 is unknown."""

    bank: NDArray[np.int16]
    """The number of the bank among those behind the address's L2 slice."""
    row: NDArray[np.int64]
    """The number of the row within its bank."""


def bank_function(atlas: "Atlas") -> BankFunction | None:
    """Returns the bank function, if fresh pairs of lines confirmed it."""
    if not atlas.knows(schema.DRAM_BANK_FUNCTION):
        return None
    maps = atlas.records[schema.DRAM_BANK_FUNCTION.probe].maps
    try:
        index = read_set_index(maps, _INDEX_KEYS)
        if index.count != atlas.value_or(schema.DRAM_BANKS, 0):
            raise ValueError(f"its {index.count} banks are not those of {schema.DRAM_BANKS}")
        start, stop = maps[schema.DRAM_FRAMES].data.tolist()
        has_rows = atlas.knows(schema.DRAM_ROW_BYTES)
        (row_shift,) = maps[schema.DRAM_ROW_SHIFT].data.tolist() if has_rows else (None,)
    except (KeyError, ValueError, TypeError) as error:
        raise AtlasError(f"This atlas's bank function is damaged: {error}") from error
    return BankFunction(index, range(start, stop), row_shift)


def bank_function_maps(function: BankFunction) -> dict[str, Array]:
    return (
        set_index_maps(function.index, _INDEX_KEYS)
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
