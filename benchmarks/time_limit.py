"""Cuts a probe off wherever it is, so that a benchmark keeps to its time."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    """This is no `Exception`, so that no handler in a probe catches it."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def ring(*arguments: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
