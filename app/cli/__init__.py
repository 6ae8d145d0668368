"""The command line. Each command has a module of its own, and `commands` lists them."""

import atexit
import gc
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

__all__ = ["main"]

_INTERRUPTED = 128 + signal.SIGINT
"""The exit status with which shells report Ctrl+C."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs one command, and exits with its status."""
    # Python would otherwise search all loaded modules for garbage as it exits, which takes up to 0.3 s.
    atexit.register(gc.freeze)
    try:
        with _exiting_on_interrupt():
            from gematlas.app.cli import commands
        commands.main(arguments)
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None


@contextmanager
def _exiting_on_interrupt() -> Iterator[None]:
    """Catching KeyboardInterrupt is not enough, since compiled modules report it as a failed import."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: os._exit(_INTERRUPTED))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
