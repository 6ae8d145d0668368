"""Fits an XOR index to addresses that share a set."""

from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import echelon, null_space, span
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.errors import InconclusiveError

_ADDRESS_BITS = 62
_MAX_INDEX_BITS = 12
"""Known L1 caches have up to 9. More would mean that too few congruent lines were found."""
_MIN_OVERFLOW_MISS_RATE = 0.25
"""Slices that get 1.5 times the lines that they hold miss on at least a third of them."""


def fit_masks(congruent: NDArray[np.int64], region: int) -> tuple[list[int], int]:
    """Returns the masks under which all these addresses agree, and how many low address bits they cover.

    The addresses are all those of their set in some aligned regions of this size.
    """
    within_line = [1 << bit for bit in range(LINE.bit_length() - 1)]
    masks = null_space([*within_line, *(congruent ^ congruent[0])], _ADDRESS_BITS)
    # A mask that starts above a region stands for a bit that no two regions differ in.
    index = [mask for mask in masks if mask & -mask < region]
    if not 0 < len(index) <= _MAX_INDEX_BITS:
        raise InconclusiveError("the lines that share a set follow no XOR of address bits")
    return index, min(mask & -mask for mask in masks if mask not in index).bit_length() - 1


def split_masks(masks: Sequence[int], miss_shares: NDArray[Any]) -> tuple[list[int], list[int]]:
    """Splits the index into slice masks and set masks.

    Entry f - 1 of `miss_shares` is for lines on which the XOR of the index bits in f is 0. If that XOR is one
    of slice bits, the lines fall into half of the slices and overflow them.
    """
    overflowing = 1 + np.flatnonzero(miss_shares > _MIN_OVERFLOW_MISS_RATE)
    basis = echelon(overflowing)
    if set(span(basis)[1:]) != set(overflowing):
        raise InconclusiveError("the halves of L1 that overflow early do not describe slices")
    slice_masks = [reduce(xor, (mask for bit, mask in enumerate(masks) if f >> bit & 1)) for f in basis]
    replaced = {f.bit_length() - 1 for f in basis}
    return slice_masks, [mask for bit, mask in enumerate(masks) if bit not in replaced]
