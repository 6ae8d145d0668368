"""The types and ranges that findings and maps may have.

The ranges are far wider than any GPU needs. They keep whatever is built from an atlas to a modest size.
A later version may widen a range but must never narrow it, or stored atlases would stop opening.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, TypeVar

import numpy as np

from gematlas.atlas_data.util.units import GIB

T_co = TypeVar("T_co", covariant=True)

MAX_UNITS = 1024
"""The limit on SMs, slices and any other part of a card."""
MAX_SETS = 4096
MAX_WAYS = 256
MAX_PAGES = 2048
"""The limit on the pages of a probed buffer."""
MAX_LIST_LENGTH = 4096
MAX_MEMORY_BYTES = 2048 * GIB
MAX_VIRTUAL_BYTES = 1 << 56
MAX_MASK = (1 << 63) - 1
MAX_MAP_ELEMENTS = 1 << 22
MAX_MAGNITUDE = 10**7
"""The limit on a latency in cycles and on a bandwidth in GB/s."""


class OutOfBoundsError(ValueError):
    """A value has a type, size or magnitude that no card can have."""


class Kind(StrEnum):
    WHOLE = "whole numbers"
    REAL = "numbers"
    TEXT = "text"
    FLAG = "truth values"


_NUMPY_KINDS = {Kind.WHOLE: "iu", Kind.REAL: "iuf", Kind.TEXT: "U", Kind.FLAG: "b"}


@dataclass(frozen=True)
class Domain(Generic[T_co]):
    """The values that something may hold. The type parameter is what a typed read returns."""

    kind: Kind
    low: float = -math.inf
    high: float = math.inf
    shape: tuple[int, ...] = ()
    """The greatest length of each axis. A single value has no axes."""

    def check(self, name: str, value: Any) -> None:
        """Raises OutOfBoundsError, with `name` in its message, if the value is outside the domain."""
        data = np.asarray(value)
        if data.ndim != len(self.shape):
            raise OutOfBoundsError(f"{name} has {data.ndim} dimensions, not {len(self.shape)}")
        if any(length > limit for length, limit in zip(data.shape, self.shape, strict=True)):
            raise OutOfBoundsError(f"{name} has the shape {data.shape}, and the limit is {self.shape}")
        if data.size and data.dtype.kind not in _NUMPY_KINDS[self.kind]:
            raise OutOfBoundsError(f"{name} does not hold {self.kind}")
        if data.dtype.kind in "iuf" and (outside := data[(data < self.low) | (data > self.high)]).size:
            raise OutOfBoundsError(f"{name} holds {outside[0]:,}, outside {self.low:,} to {self.high:,}")


def whole(low: float = 0, high: float = math.inf) -> Domain[int]:
    return Domain(Kind.WHOLE, low, high)


def wholes(low: int, high: int, *shape: int) -> Domain[list[int]]:
    return Domain(Kind.WHOLE, low, high, shape)


def real(low: float = -math.inf, high: float = math.inf) -> Domain[float]:
    return Domain(Kind.REAL, low, high)


def reals(*shape: int, low: float = -math.inf, high: float = math.inf) -> Domain[list[float]]:
    return Domain(Kind.REAL, low, high, shape)


def texts(length: int = MAX_LIST_LENGTH) -> Domain[list[str]]:
    return Domain(Kind.TEXT, shape=(length,))


def labels(*shape: int) -> Domain[list[int]]:
    """Numbers of SMs, slices or other parts of a card, with -1 for unknown."""
    return wholes(-1, MAX_UNITS - 1, *shape)


TEXT: Domain[str] = Domain(Kind.TEXT)
FLAG: Domain[bool] = Domain(Kind.FLAG)
TIMING = real(-MAX_MAGNITUDE, MAX_MAGNITUDE)
"""A latency or a bandwidth. It can be negative, because an overhead is subtracted from noisy samples."""
PERCENT = real(0, 100)
CURVE = reals(MAX_MAP_ELEMENTS)
FOOTPRINTS = reals(MAX_LIST_LENGTH, low=0, high=MAX_VIRTUAL_BYTES)
