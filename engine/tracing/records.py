"""The records that kernels/trace_records.cu writes: two 64-bit words each."""

from enum import Enum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.traces.kernel import Numbers

Records = NDArray[np.int64]
"""Record × word."""

# The kinds of record that are not an Access.
LANE, EVENT, TENSOR_LOAD, PAYLOAD, PROXY_FENCE = 11, 12, 13, 14, 15
PAYLOAD_RECORDS = 8
LOCAL_MEMORY = range(1 << 47, 1 << 48)
"""The addresses that the patch gives to threads' local memory."""


class Field(Enum):
    """The word, first bit and width of each field."""

    LINE = 0, 0, 42
    ADDRESS = 0, 0, 53
    """Of the payload of an event, or of a lane. Their second word is the hash of a layout."""
    SECTORS = 0, 42, 4
    USED_LESS_ONE = 0, 46, 7
    KIND = 0, 53, 4
    WARP = 0, 57, 5
    BLOCK = 1, 0, 25
    INSTRUCTION = 1, 25, 20
    SM = 1, 45, 9
    LAUNCH = 1, 54, 10

    def of(self, records: Records) -> Numbers:
        word, first, width = self.value
        return np.asarray(records[:, word] >> first & (1 << width) - 1)

    def set(self, records: Records, values: ArrayLike) -> None:
        word, first, width = self.value
        mask = np.int64((1 << width) - 1)
        records[:, word] = (
            records[:, word] & ~(mask << first) | (np.asarray(values, np.int64) & mask) << first
        )


def payloads(records: Records, heads: Numbers) -> NDArray[np.uint32]:
    """Head × word: the three 32-bit words of each PAYLOAD record that follows these records."""
    following = records[heads[:, None] + 1 + np.arange(PAYLOAD_RECORDS)].view(np.uint32)
    return np.ascontiguousarray(following[:, :, [0, 2, 3]].reshape(len(heads), 3 * PAYLOAD_RECORDS))
