"""Tests whether two lines share an L2 slice.

A slice serves atomics one after another. When all SMs issue atomics to two lines at once, they therefore take
about twice as long if the lines share a slice. They take nearly one and a half times as long if one line's
slice holds the copies of the other's, and that must not count as sharing a slice.
"""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.device import Buffer, Device
from gematlas.engine.probes.topology.slice_groups import contention_threshold

_CALIBRATION_PAIRS = 128


class Contention:
    """Times pairs of lines in one buffer. The threshold is calibrated on the buffer's first page."""

    def __init__(self, device: Device, buffer: Buffer, rng: np.random.Generator) -> None:
        self._device, self._buffer = device, buffer
        pairs = LINE * rng.integers(min(PAGE, buffer.size) // LINE, size=(_CALIBRATION_PAIRS, 2))
        self.self_pairs = device.contention(buffer, pairs[:, [0, 0]])
        self.random_pairs = device.contention(buffer, pairs)
        self.threshold = contention_threshold(self.self_pairs, self.random_pairs)

    def cycles(self, pairs: NDArray[np.int64]) -> NDArray[np.int32]:
        """Times each pair. Noise only adds time, so a slow pair is timed again and the lower time counts."""
        cycles = self._device.contention(self._buffer, pairs)
        if (slow := cycles > self.threshold).any():
            cycles[slow] = np.minimum(cycles[slow], self._device.contention(self._buffer, pairs[slow]))
        return cycles

    def same_slice(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self.cycles(pairs) > self.threshold
