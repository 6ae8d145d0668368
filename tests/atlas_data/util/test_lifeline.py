import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gematlas.atlas_data.util import lifeline


@pytest.mark.slow
def test_a_child_ends_when_its_input_closes():
    program = f"import time, {lifeline.__name__} as lifeline; lifeline.hold_lifeline(); time.sleep(60)"
    variables = os.environ | {lifeline.VARIABLE: "1"}
    assert (
        subprocess.run([sys.executable, "-c", program], input=b"", env=variables).returncode
        == -signal.SIGTERM
    )


@pytest.mark.parametrize(("sent", "runs"), [(b"", True), (b"\n", False)])
def test_a_guard_runs_its_script_unless_it_is_dismissed(tmp_path, sent, runs):
    lifeline.guard('touch "$0"', str(tmp_path / "ran")).communicate(sent)
    assert (tmp_path / "ran").exists() == runs


def test_on_windows_the_pipe_is_polled_and_never_read(monkeypatch):
    """A pending read would deadlock the loading of libraries there. The Windows modules are stand-ins."""
    peeked = []

    def peek(handle):
        peeked.append(handle)
        if len(peeked) == 3:
            raise BrokenPipeError

    with monkeypatch.context() as windows:
        windows.setitem(sys.modules, "_winapi", SimpleNamespace(PeekNamedPipe=peek))
        windows.setitem(sys.modules, "msvcrt", SimpleNamespace(get_osfhandle="handle of {}".format))
        windows.setattr(lifeline, "sys", SimpleNamespace(platform="win32"))
        windows.setattr(lifeline, "os", SimpleNamespace(read=lambda *_: pytest.fail("it read the pipe")))
        windows.setattr(lifeline, "_POLL_SECONDS", 0)
        lifeline._wait_until_closed(7)

    assert peeked == ["handle of 7"] * 3
