"""Makes a child process end with its parent, even if the parent is killed.

The parent holds the writing end of a pipe, and the child's standard input is the reading end. However the
parent ends, the operating system closes its end, and the child sees the end of its input. A Python child
watches for that itself with `hold_lifeline`. For other programs, `guard` starts a shell that watches.
"""

import os
import signal
import subprocess
import sys
import threading
import time

VARIABLE = "GEMATLAS_ENDS_WITH_INPUT"
"""A parent sets this in the environment of a child whose standard input it holds, and never writes to."""
_GRACE_SECONDS = 3.0
"""A cancelled run needs about this long to end its `ssh` and release its files."""
_POLL_SECONDS = 0.1


def hold_lifeline() -> None:
    """If the parent asked for it, ends this process when its standard input closes."""
    if os.environ.pop(VARIABLE, ""):
        pipe = os.dup(0)
        # Our own children must not inherit the pipe.
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        threading.Thread(target=_end_when_closed, args=(pipe,), daemon=True).start()


def guard(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Starts a shell that runs `script` when its input is closed, or when this process ends.

    The shell leads a process group of its own. If it is sent a line, it ends without running the script.
    """
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read _ && exit; {script}", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


def _end_when_closed(pipe: int) -> None:
    _wait_until_closed(pipe)
    # A signal comes first, so that a run is cancelled in good order.
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _wait_until_closed(pipe: int) -> None:
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        # On Windows a pending read blocks every other call on the pipe. Loading SciPy's libraries makes
        # such a call, so a thread that waited in `os.read` would deadlock the import.
        handle = msvcrt.get_osfhandle(pipe)
        try:
            while True:
                _winapi.PeekNamedPipe(handle)
                time.sleep(_POLL_SECONDS)
        except OSError:
            return
    else:
        os.read(pipe, 1)
