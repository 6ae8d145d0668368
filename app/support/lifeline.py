"""Ends a command that the window started when the window is gone, even if that was killed."""

import os
import signal
import threading
import time

VARIABLE = "GEMATLAS_ENDS_WITH_INPUT"
"""Set by a parent that holds the other end of our standard input, and never writes to it."""
_GRACE_SECONDS = 3.0


def hold_lifeline() -> None:
    if os.environ.pop(VARIABLE, ""):
        line = os.dup(0)
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        threading.Thread(target=_end_with, args=(line,), daemon=True).start()


def _end_with(line: int) -> None:
    os.read(line, 1)
    # First as if cancelled, which also ends an ssh that is still connecting.
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
