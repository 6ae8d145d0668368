"""Watches a card for other users and for throttling."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gematlas.atlas_data.model.record import Scalar
from gematlas.engine.devices.cuda import driver
from gematlas.engine.devices.cuda.launcher import Launcher, zeros

_SPAN_NS = 3_000_000
"""The timer is watched for this long, which is more than a time slice."""
_GAP_NS = 100_000
"""A longer step of the timer means that another process had the card."""
_LONE_SPIN_SECONDS = 1.0
"""While NVML shows that we are alone, the timer is watched only this often."""


class Watch:
    """Detects other processes by the time slices that they take, and by a seal.

    The seal is a random word that we leave in every SM's shared memory while we are not using the card.
    Another process's turn destroys it. It is left out while NVML shows that we are alone.
    """

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._nvml = driver.nvml(launcher.index)
        self._mps = driver.under_mps(launcher.index)
        self._throttles: set[str] = set()
        self._spun = self._asked = 0.0
        self.sealing = False
        self._stamp = 0
        """The word of the seal, or 0 if there is none."""
        self._broken: Any = None
        launcher.around_work = self._unsealed

    def disturbance(self) -> str:
        if self._mps:
            return "the card is shared through MPS, whose other clients cannot be seen"
        self._throttles |= self._nvml.throttles() or set()
        with self._launcher.active():
            if self._broken is None:
                self._broken = zeros(1, np.uint32)
            was_sealing, self.sealing = self.sealing, not self._nvml.alone()
            now, since = time.time(), self._asked
            self._asked = now
            if not (was_sealing or self.sealing) and now - self._spun < _LONE_SPIN_SECONDS:
                return ""
            preempted, broken = self._longest_step() > _GAP_NS, self._broken.get()[0]
            self._broken.set(np.zeros(1, np.uint32))
            self._spun = 0.0 if preempted else now
        if preempted or broken:
            return "another process ran on the card"
        # Copies take no time slice.
        if self.sealing and self._nvml.host_copies():
            return "another process copied between the card and the host"
        return "another process used the card" if was_sealing and self._nvml.others_worked(since) else ""

    def conditions(self) -> dict[str, Scalar]:
        """Returns the card's conditions, with any throttling seen since the last call."""
        seen, self._throttles = self._throttles, set()
        return driver.conditions(self._launcher.index, own_contexts=1, throttles=seen)

    @contextmanager
    def _unsealed(self) -> Iterator[None]:
        if self._stamp:
            self._seal(check=True)
            self._stamp = 0
        yield
        if self.sealing:
            self._stamp = 1 + secrets.randbits(31)
            self._seal(check=False)
            # Waiting leaves the card idle, so that a process with work queued takes its turn now.
            self._broken.get()

    def _seal(self, check: bool) -> None:
        card = self._launcher.card
        words = (card.shared_bytes_per_block // 4 * 7 // 8, self._stamp, check)
        self._launch("seal", card.sms, (*map(np.uint32, words), self._broken), card.shared_bytes_per_block)

    def _longest_step(self) -> int:
        out = zeros(1, np.uint64)
        self._launch("watch", 1, (np.uint64(_SPAN_NS), out))
        return int(out.get()[0])

    def _launch(self, name: str, blocks: int, arguments: tuple[Any, ...], shared: int = 0) -> None:
        self._launcher.kernel(name).launch(blocks, 1, arguments, shared)
        del self._launcher.ran[name]  # it is no part of any probe's evidence
