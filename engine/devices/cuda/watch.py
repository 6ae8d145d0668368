"""Watches a card for other users and for throttling."""

import numpy as np

from gematlas.atlas_data.record import Scalar
from gematlas.engine.devices.cuda import driver
from gematlas.engine.devices.cuda.launcher import Launcher, zeros

_SPAN_NS = 3_000_000
_GAP_NS = 200_000


class Watch:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._nvml = driver.nvml(launcher.index)
        self._mps = driver.under_mps(launcher.index)
        self._throttles: set[str] = set()

    def disturbance(self) -> str:
        if self._mps:
            return "the card is shared through MPS, whose other clients cannot be seen"
        self._throttles |= self._nvml.throttles() or set()
        with self._launcher.active():
            out = zeros(1, np.uint64)
            self._launcher.kernel("watch").launch(1, 1, (np.uint64(_SPAN_NS), out))
            del self._launcher.ran["watch"]
            return "another process ran on the card" if out.get()[0] > _GAP_NS else ""

    def conditions(self) -> dict[str, Scalar]:
        """With any throttling seen since the last call."""
        seen, self._throttles = self._throttles, set()
        return driver.conditions(self._launcher.index, own_contexts=1, throttles=seen)
