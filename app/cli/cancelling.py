"""Delays SIGINT and SIGTERM until the run reaches a point where it can stop safely."""

import signal
from types import FrameType
from typing import Any, Self


class Cancelled(BaseException):
    """The user cancelled the run. Like KeyboardInterrupt, it is not caught by `except Exception`."""


class Cancellation:
    """Within this context, a first signal takes effect at the next `check`, and a second at once."""

    def __init__(self) -> None:
        self._asked = False
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._earlier[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self._asked:
            raise Cancelled

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.check()
        self._asked = True
