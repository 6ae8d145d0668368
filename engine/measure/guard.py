"""Lets a result stand only if nothing else used the card while it was measured."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.engine.devices.device import Device, FaultError

T = TypeVar("T")

OVERRIDE = "GEMATLAS_ALLOW_DISTURBED"
"""With this variable set to 1, disturbed results stand, and are marked."""
ATTEMPTS = 3
GLANCE_SECONDS = 0.1
"""Between two looks at the card while work is under way."""
QUIET_SECONDS = 0.2
"""A disturbed card must rest this long before work starts."""
PATIENCE = 15
"""So many waits for such a rest may fail, in all, before a guard waits no more."""


class DisturbedError(GemAtlasError):
    def __init__(self, reason: str, consequence: str = "Nothing can be timed") -> None:
        super().__init__(f"{consequence}: {reason}. Try again when the card is free.")
        self.reason = reason


class Guard:
    """Watches one device for one command."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lenient = os.environ.get(OVERRIDE) == "1"
        self._patience = PATIENCE
        self._working = False
        self._attempts = 0
        self._seen = ""
        self._looked = 0.0

    def run(self, work: Callable[[], T], undo: Callable[[], None] = lambda: None) -> T:
        """The result of an undisturbed attempt at `work`, or DisturbedError. `undo` follows a spoilt one."""
        if self._working:
            return work()
        self._attempts = 0
        while self._attempts < ATTEMPTS and self._await_quiet():
            self._attempts += 1
            try:
                return self._attempt(work)
            except DisturbedError:
                undo()
        raise DisturbedError(self._seen)

    def glance(self) -> None:
        """Long work calls this often, so that a spoilt attempt ends early."""
        if self._working and (self._seen or time.monotonic() - self._looked >= GLANCE_SECONDS):
            self._insist()

    def conditions(self) -> dict[str, Scalar]:
        """The device's, and how the latest work went."""
        return {**self._device.conditions(), "attempts": self._attempts, "disturbed": self._seen}

    def _attempt(self, work: Callable[[], T]) -> T:
        self._working = True
        try:
            result = work()
        except (DisturbedError, FaultError):
            raise
        except Exception:
            # Spoilt timings can fail a search in any way, and that failure says nothing about the card.
            self._insist()
            raise
        finally:
            self._working = False
        self._insist()
        return result

    def _insist(self) -> None:
        self._seen = self._seen or self._look()
        if self._seen and not self._lenient:
            raise DisturbedError(self._seen)

    def _await_quiet(self) -> bool:
        # The first look also reports what happened before this work, so it alone refuses nothing.
        self._seen = (self._look() and self._look()) or (self._seen if self._attempts else "")
        while self._seen and not self._lenient:
            if self._patience:
                time.sleep(QUIET_SECONDS)
            self._seen = self._look()
            if self._seen and not self._patience:
                return False
            self._patience -= bool(self._seen)
        return True

    def _look(self) -> str:
        found = self._device.disturbance()
        self._looked = time.monotonic()
        return found
