"""Accepts a result only if nothing else used the card while it was measured."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.engine.devices.device import Device, FaultError

T = TypeVar("T")

OVERRIDE = "GEMATLAS_ALLOW_DISTURBED"
"""With this variable set to 1, disturbed results are kept, and are marked."""
MAX_ATTEMPTS = 3
"""A process that disturbs three attempts in a row is unlikely to stop soon."""
POLL_SECONDS = 0.1
"""A poll takes a few milliseconds, so at this interval it costs a few per cent of the time."""
QUIET_SECONDS = 0.2
"""A disturbed card must stay idle this long, which is several frames of a display, before work starts."""
MAX_FAILED_WAITS = 15
"""A command waits about 3 s in all for a busy card. After that, every probe gives up at once."""


class DisturbedError(GemAtlasError):
    def __init__(self, reason: str, consequence: str = "Nothing can be timed") -> None:
        super().__init__(f"{consequence}: {reason}. Try again when the card is free.")
        self.reason = reason


class Guard:
    """Watches one device for one command."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._allows_disturbance = os.environ.get(OVERRIDE) == "1"
        self._waits_left = MAX_FAILED_WAITS
        self._working = False
        self._attempts = 0
        self._disturbance = ""
        self._polled_at = 0.0

    def run(self, work: Callable[[], T], undo: Callable[[], None] = lambda: None) -> T:
        """Returns the result of an undisturbed attempt at `work`. `undo` runs after a disturbed one."""
        if self._working:
            return work()
        self._attempts = 0
        while self._attempts < MAX_ATTEMPTS and self._await_quiet():
            self._attempts += 1
            try:
                return self._attempt(work)
            except DisturbedError:
                undo()
        raise DisturbedError(self._disturbance)

    def poll(self) -> None:
        """Long work calls this often, so that a disturbed attempt ends early."""
        if self._working and (self._disturbance or time.monotonic() - self._polled_at >= POLL_SECONDS):
            self._require_undisturbed()

    def conditions(self) -> dict[str, Scalar]:
        """Returns the device's conditions, with the attempts and the disturbance of the latest work."""
        return {**self._device.conditions(), "attempts": self._attempts, "disturbed": self._disturbance}

    def _attempt(self, work: Callable[[], T]) -> T:
        self._working = True
        try:
            result = work()
        except (DisturbedError, FaultError):
            raise
        except Exception:
            # Disturbed timings can fail a search in any way, and that failure says nothing about the card.
            self._require_undisturbed()
            raise
        finally:
            self._working = False
        self._require_undisturbed()
        return result

    def _require_undisturbed(self) -> None:
        self._disturbance = self._disturbance or self._ask_device()
        if self._disturbance and not self._allows_disturbance:
            raise DisturbedError(self._disturbance)

    def _await_quiet(self) -> bool:
        # The first poll also reports what happened before this work, so it alone refuses nothing.
        self._disturbance = (self._ask_device() and self._ask_device()) or (
            self._disturbance if self._attempts else ""
        )
        while self._disturbance and not self._allows_disturbance:
            if self._waits_left:
                time.sleep(QUIET_SECONDS)
            self._disturbance = self._ask_device()
            if self._disturbance and not self._waits_left:
                return False
            self._waits_left -= bool(self._disturbance)
        return True

    def _ask_device(self) -> str:
        found = self._device.disturbance()
        self._polled_at = time.monotonic()
        return found
