"""An XOR index from addresses that share a set."""

from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import annihilator, echelon, span
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.errors import InconclusiveError

_ADDRESS_BITS = 62
_MOST_INDEX_BITS = 12
_OVERFLOWED = 0.25
"""Half of the slices, given half as much again as they hold, miss on a third of the lines or more."""


def fit_masks(congruent: NDArray[np.int64], region: int) -> tuple[list[int], int]:
    """The masks under which all these addresses agree, and how many low address bits they cover.

    The addresses are all those of their set in some aligned regions of this size.
    """
    within_line = [1 << bit for bit in range(LINE.bit_length() - 1)]
    masks = annihilator([*within_line, *(congruent ^ congruent[0])], _ADDRESS_BITS)
    # A mask that starts above a region stands for a bit that no two regions differ in.
    index = [mask for mask in masks if mask & -mask < region]
    if not 0 < len(index) <= _MOST_INDEX_BITS:
        raise InconclusiveError("the lines that share a set follow no XOR of address bits")
    return index, min(mask & -mask for mask in masks if mask not in index).bit_length() - 1


def split_masks(masks: Sequence[int], miss_shares: NDArray[Any]) -> tuple[list[int], list[int]]:
    """Slice masks and set masks.

    Entry f - 1 of `miss_shares` is for lines on which the XOR of the index bits in f is 0. If that XOR is one
    of slice bits, the lines crowd into half of the slices and overflow them.
    """
    crowding = 1 + np.flatnonzero(miss_shares > _OVERFLOWED)
    basis = echelon(crowding)
    if set(span(basis)[1:]) != set(crowding):
        raise InconclusiveError("the halves of L1 that overflow early do not describe slices")
    slice_masks = [reduce(xor, (mask for bit, mask in enumerate(masks) if f >> bit & 1)) for f in basis]
    replaced = {f.bit_length() - 1 for f in basis}
    return slice_masks, [mask for bit, mask in enumerate(masks) if bit not in replaced]
