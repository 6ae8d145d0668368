"""A strided tensor, and the lines that one tile of it touches."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_counts
from gematlas.atlas_data.util.units import GIB, LINE, format_bytes

Numbers = NDArray[np.int64]

MAX_LINES = 1 << 21
"""Several times any L2. More would only be slower to count."""
_MAX_SPAN = 1024 * GIB
_MAX_DIMENSIONS = 16


class LayoutError(GemAtlasError):
    """A layout is not that of a tensor, or is too large to count."""


def parse_numbers(text: str, what: str) -> tuple[int, ...]:
    try:
        return parse_counts(text)
    except NumberError as error:
        raise LayoutError(f"{what}: {error}") from error


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements. A negative stride touches the same lines as a positive one."""
    element_bytes: int
    tile: tuple[int, ...]
    """The extent in each dimension of the part that is in use at one time."""

    @staticmethod
    def of(
        shape: tuple[int, ...], element_bytes: int, strides: tuple[int, ...] = (), tile: tuple[int, ...] = ()
    ) -> "Tensor":
        """Makes a tensor. By default it is dense and row-major, and all of it is in use at once."""
        dense = tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))
        return Tensor(shape, strides or dense, element_bytes, tile or shape)

    def __post_init__(self) -> None:
        if not 1 <= len(self.shape) <= _MAX_DIMENSIONS or min(self.shape) < 1:
            raise LayoutError(f"A shape is 1 to {_MAX_DIMENSIONS} extents, each at least 1: 4096, 64.")
        for name, numbers in (("strides", self.strides), ("tile extents", self.tile)):
            if len(numbers) != len(self.shape):
                raise LayoutError(
                    f"Give as many {name} as dimensions: {len(self.shape)}, not {len(numbers)}."
                )
        if self.element_bytes < 1:
            raise LayoutError("An element has at least 1 byte.")
        if not all(1 <= part <= whole for part, whole in zip(self.tile, self.shape, strict=True)):
            raise LayoutError(f"A tile of {listed(self.tile)} does not fit the shape {listed(self.shape)}.")
        if self.span > _MAX_SPAN:
            raise LayoutError(f"This tensor spans over {format_bytes(_MAX_SPAN)}. Strides count elements.")

    def step(self, dimension: int) -> int:
        """Returns the stride in bytes."""
        return abs(self.strides[dimension]) * self.element_bytes

    @property
    def order(self) -> list[int]:
        """The dimensions that move through memory, innermost first."""
        moving = (d for d, extent in enumerate(self.shape) if extent > 1 and self.strides[d])
        return sorted(moving, key=self.step)

    @property
    def span(self) -> int:
        """Bytes from the first element to the end of the last."""
        return self.element_bytes + sum((self.shape[d] - 1) * self.step(d) for d in self.order)

    @property
    def nested(self) -> bool:
        """Whether each stride clears all smaller dimensions. Otherwise padding could change the data."""
        reach = self.element_bytes
        for dimension in self.order:
            if self.step(dimension) < reach:
                return False
            reach += (self.shape[dimension] - 1) * self.step(dimension)
        return True

    def padded(self, dimension: int, elements: int) -> "Tensor":
        """Returns the tensor with this stride longer, and the outer ones grown to make room."""
        growth = {dimension: elements}
        for inner, outer in pairwise(self.order[self.order.index(dimension) :]):
            growth[outer] = growth[inner] * (self.step(outer) // self.step(inner))
        strides = (s + growth.get(d, 0) * (-1 if s < 0 else 1) for d, s in enumerate(self.strides))
        return replace(self, strides=tuple(strides))

    def random_origin(self, rng: np.random.Generator) -> int:
        """Returns the byte offset of a random tile of the tensor."""
        places = {d: int(rng.integers(self.shape[d] // self.tile[d])) for d in self.order}
        return sum(place * self.tile[d] * self.step(d) for d, place in places.items())

    def lines(self, origin: int = 0) -> Numbers:
        """Returns the byte offset of each line that the tile at `origin` touches, once each and in order."""
        run, starts = self.element_bytes, np.array([origin], np.int64)
        for dimension in self.order:
            extent, step = self.tile[dimension], self.step(dimension)
            # A gap shorter than a line skips none.
            if step - run < LINE:
                run += (extent - 1) * step
            else:
                _require_countable(len(starts) * extent)
                starts = (step * np.arange(extent)[:, None] + starts).ravel()
        _require_countable(len(starts) * -(-run // LINE))
        first, last = starts // LINE, (starts + run - 1) // LINE
        lines = first[:, None] + np.arange(int((last - first).max()) + 1)
        touched = np.sort(lines[lines <= last[:, None]], kind="stable")
        return np.asarray(LINE * touched[np.diff(touched, prepend=-1) > 0], np.int64)


def _require_countable(lines: int) -> None:
    if lines > MAX_LINES:
        raise LayoutError(
            f"This touches over {format_bytes(MAX_LINES * LINE)} of lines, far more than a cache holds. "
            "Give the tile that is in use at one time."
        )
