"""Explains why a session ended early, from ssh's exit status and error output."""

import signal
from contextlib import suppress

from gematlas.engine.remote.address import DEFAULT_PROGRAM, Address, remote_name

_SSH_FAILED = 255
_NOT_EXECUTABLE, _NOT_FOUND, _SIGNALLED = 126, 127, 128
_MAX_QUOTED_LINES = 4


def diagnose(address: Address, status: int, stderr: str, greeted: bool) -> str:
    """Returns the message for the user. `greeted` tells whether the remote GemAtlas had answered."""
    if status == _SSH_FAILED or status < 0:
        cause = f"The link to {address.login} was lost." if greeted else _no_login(address, stderr)
    elif greeted:
        cause = f"GemAtlas on {address.login} {_ending(status)}."
    else:
        cause = _no_program(address, status)
    last_lines = [line.strip() for line in stderr.splitlines() if any(map(str.isalnum, line))]
    return "\n  ".join([cause, *last_lines[-_MAX_QUOTED_LINES:]])


def _no_login(address: Address, stderr: str) -> str:
    user, port = f"{address.user}@" * bool(address.user), f"-p {address.port} " * bool(address.port)
    by_hand = f"`ssh {port}{user}{address.host}`"
    if "HOST IDENTIFICATION HAS CHANGED" in stderr or "REVOKED HOST KEY" in stderr:
        return (
            f"The host key of {address.login} has changed or is revoked, so ssh refused to connect. "
            f"Ask its administrator why; {by_hand} shows the details."
        )
    if "Host key verification failed" in stderr:
        return (
            f"The host key of {address.login} is not known. Run {by_hand} in a terminal once, and check the "
            "fingerprint before you accept it."
        )
    if "Permission denied (" in stderr or "Too many authentication failures" in stderr:
        return (
            f"{address.login} refused the login. Check that {by_hand} works. Without a terminal, as in the "
            "window, it must need no password: use a key, with ssh-agent if that has a passphrase."
        )
    return f"ssh could not connect to {address.login}. Check that {by_hand} works."


def _no_program(address: Address, status: int) -> str:
    example = remote_name(address.login, "~/venv/bin/gematlas")
    if status == _NOT_FOUND and address.program == DEFAULT_PROGRAM:
        return (
            f"GemAtlas is not installed on {address.login}, or not on the PATH that ssh commands get there. "
            f"Install it, or give its path, as in '{example}'."
        )
    if status in (_NOT_FOUND, _NOT_EXECUTABLE):
        return (
            f"There is no program {address.program} on {address.login} that can be run. "
            "Give the path that `command -v gematlas` prints there."
        )
    return (
        f"{address.program} on {address.login} {_ending(status)} before it answered. "
        "It is broken, or not this version of GemAtlas, or a login script ended the session."
    )


def _ending(status: int) -> str:
    with suppress(ValueError):
        return f"was ended by {signal.Signals(status - _SIGNALLED).name}"
    return f"ended with status {status}"
