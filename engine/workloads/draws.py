"""Random inputs that are the same under every version of NumPy, so that stored cycles stay valid."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = int | tuple[int, ...]


class Draws:
    """A random generator built on raw words, the only stream that NumPy promises to keep between versions."""

    def __init__(self, name: str) -> None:
        self._bits = np.random.PCG64(zlib.crc32(name.encode()))

    def words(self, shape: Shape) -> NDArray[np.uint32]:
        count = int(np.prod(shape))
        return np.asarray(self._bits.random_raw(-(-count // 2))).view(np.uint32)[:count].reshape(shape)

    def uniform(self, shape: Shape, low: float = -1.0, high: float = 1.0) -> NDArray[np.float32]:
        unit = (self.words(shape) >> 8).astype(np.float32) * np.float32(2.0**-24)
        return unit * np.float32(high - low) + np.float32(low)

    def halves(self, shape: Shape, low: float = -1.0, high: float = 1.0) -> NDArray[np.float16]:
        return self.uniform(shape, low, high).astype(np.float16)

    def bell(self, shape: Shape, deviation: float) -> NDArray[np.float32]:
        """Draws nearly normal values, as sums of three uniform draws."""
        return (self.uniform(shape) + self.uniform(shape) + self.uniform(shape)) * np.float32(deviation)

    def below(self, shape: Shape, limit: Any) -> NDArray[np.int32]:
        return np.asarray(self.words(shape) % limit, np.int32)

    def order(self, shape: Shape) -> NDArray[np.int32]:
        """Draws a permutation along the last axis."""
        return np.argsort(self.words(shape), kind="stable").astype(np.int32)
