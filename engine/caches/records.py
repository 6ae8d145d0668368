"""The records that the compiled cache model works on.

Each class names the fields of a NumPy record, and `dtype_of` makes its type. Numba passes a record by its
address, so a named field costs no more than a position in an array. Groups of ways and of sectors are bit
masks, and a sector is 32 B.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.replacement.stack import empty_set
from gematlas.atlas_data.cache.replacement.state import Bit, Int8, Int16, Int64, Parameters, Way
from gematlas.engine.caches.intrinsics import HOST_LINE

Int32 = Annotated[int, np.int32]
Records = NDArray[np.void]


class Settings(Parameters):
    """The policy and the rules of one cache. `Rules` explains the rules."""

    line_shift: Int64
    """The logarithm of the line size."""
    store_sectors: Int64
    """How many aligned sectors a store makes valid."""
    fill_sectors: Int64
    """How many aligned sectors a miss fetches."""
    rng: Int64
    # L1 only
    sets_per_sm: Int64
    sets_per_slice: Int64
    lines_per_slice: Int64
    """The room in a slice's data array, which the carve-out makes smaller than its tag array."""
    # L2 only
    copy_ways: Int64
    copy_needs_home: Bit
    copy_needs_whole_fill: Bit
    far_atomic_sectors: Int64
    evict_first: Bit
    evict_last_ways: Int64
    clean_first: Bit
    dirty_ways: Int64


class CacheSet:
    """Masks of the ways of one set."""

    valid: Int64
    evict_first: Int64
    evict_last: Int64
    dirty: Int64
    copies: Int64


class Line(Way):
    """One way of a set, without its tag. Tags lie in an array of their own, to be compared all at once."""

    sectors: Int16
    dirty_sectors: Int16


class Request:
    """One access to some sectors of a line, and what the caches did with it."""

    address: Int64
    step: Int64
    """When it is issued, in the steps of the traffic model."""
    l1_set: Int32
    """Counted over all SMs."""
    home_set: Int32
    """Counted over all slices."""
    copy_set: Int32
    """The set in which the other partition keeps a copy of the line, or -1 if there is none."""
    allocation: Int32
    instruction: Annotated[int, np.uint16]
    sm: Int16
    used_bytes: Annotated[int, np.uint8]
    op: Int8
    """The `Op` that L2 sees."""
    l1_effect: Int8
    far: Bit
    """Whether the SM and the home set are in different partitions."""
    sectors: Int8
    """Bit 0 is the sector of `address`."""
    l2_sectors: Int8
    """The sectors that go on to L2. It starts equal to `sectors`, and L1 clears those that it serves."""
    # The rest is written by the caches, and starts as zero.
    served: Int8
    l1_hits: Int8
    merged: Int8
    """Sectors that came with the reply to another SM's read."""
    copy_misses: Int16
    """Sectors of a far load that the copy lacked."""
    crossed: Int16
    """Sectors that crossed the link between the partitions."""
    home_misses: Int16
    fetched: Int16
    """Sectors read from DRAM."""
    written_back: Int8
    """How many sectors of other lines were written to DRAM."""
    home_way: Int8
    """The way that holds the line afterwards, or -1 if the access used none. `copy_way` is the same."""
    copy_way: Int8
    copy_dropped: Bit


Lines = Sequence[Line]


@cache
def dtype_of(record: type) -> np.dtype[np.void]:
    """Returns the NumPy type with the annotated fields of a class."""
    hints = get_type_hints(record, include_extras=True)
    return np.dtype([(name, hint.__metadata__[0]) for name, hint in hints.items()], align=True)


def new_settings(policy: Parameters, **rules: int) -> Records:
    """Returns an array of one `Settings` record."""
    settings = np.zeros(1, dtype_of(Settings))
    values: dict[str, Any] = {field.name: getattr(policy, field.name) for field in fields(Parameters)}
    for name, value in (values | rules).items():
        settings[name] = value
    return settings


@cache
def empty_lines(ways: int) -> Records:
    """Returns the `Line` records of one empty set. The array is shared, so callers copy it."""
    lines = np.zeros(ways + 1, dtype_of(Line))
    lines["older"], lines["newer"] = np.transpose([(way.older, way.newer) for way in empty_set(ways)])
    return lines


def repeated(records: Records, count: int) -> Records:
    """Returns `count` rows of these records. Copying them as bytes is many times faster than by field."""
    return np.tile(records.view(np.uint8), (count, 1)).view(records.dtype)


def aligned_zeros(count: int, record: type) -> Records:
    """Returns records that start on a line of the processor's cache, so that 64 B ones take one line each."""
    size = count * dtype_of(record).itemsize
    memory = np.zeros(size + HOST_LINE, np.uint8)
    start = -memory.ctypes.data % HOST_LINE
    return memory[start : start + size].view(dtype_of(record))
