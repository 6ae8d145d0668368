"""One session of the user's OpenSSH client, with GemAtlas at its other end."""

import json
import os
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader, FileIO
from typing import Self, cast

from gematlas.atlas_data.util.version import code_digest, installed_version
from gematlas.engine.remote.address import Address, RemoteError
from gematlas.engine.remote.channel import PROTOCOL, Channel, LinkClosedError, LinkSilentError
from gematlas.engine.remote.diagnosis import diagnose

# This is the only code that the remote shell runs. It reads the program's path from standard input, and it
# removes the temporary folder even after a crash. It has no ', ! or \, so any login shell passes it on.
_STARTER = (
    'IFS= read -r program || exit; case $program in "~/"*) program=$HOME/${program#??};; esac; '
    'folder=$(mktemp -d) || exit; clean() { rm -rf "$folder"; }; '
    'trap clean EXIT; trap exit HUP INT PIPE TERM; TMPDIR=$folder "$program" --serve'
)
# Like scp, this turns off the user's settings for interactive logins. None of them affects authentication.
_NOT_INTERACTIVE = ("-T", "-x", "-oRemoteCommand=none", "-oClearAllForwardings=yes")
_GRACE_SECONDS = 2.0
_MAX_STDERR_LINES = 40


def ssh_command(address: Address) -> list[str]:
    user = ["-l", address.user] if address.user else []
    port = ["-p", str(address.port)] if address.port else []
    return ["ssh", *_NOT_INTERACTIVE, *user, *port, "--", address.host, f"exec sh -c '{_STARTER}'"]


class Session:
    """A context that logs in and checks the remote install. Leaving it ends the remote process."""

    def __init__(self, address: Address, poll: Callable[[], None] = lambda: None) -> None:
        """`poll` is called often during every wait, and may raise to cancel."""
        self._address, self._meanwhile = address, poll
        self._greeted = False
        self._stderr_lines: deque[bytes] = deque(maxlen=_MAX_STDERR_LINES)

    def __enter__(self) -> Self:
        try:
            self._ssh = subprocess.Popen(
                ssh_command(self._address),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Under the window, ssh would ask its questions on a terminal that nobody watches.
                start_new_session=not os.isatty(0),
            )
        except OSError as error:
            raise RemoteError(
                f"`ssh` cannot be started: {error.strerror}. Install the OpenSSH client."
            ) from error
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        outgoing = cast(FileIO, self._ssh.stdin)
        with suppress(OSError):
            outgoing.write(f"{self._address.program}\n".encode())
        self.channel = Channel(cast(FileIO, self._ssh.stdout), outgoing, logging_in=True)
        try:
            self._check_install(self.expect("hello"))
        except BaseException:
            self._end()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._end()

    def receive(self) -> tuple[str, bytes]:
        try:
            kind, content = self.channel.receive(self._meanwhile)
        except LinkSilentError:
            raise RemoteError(f"The link to {self._address.login} was lost: it stopped answering.") from None
        except LinkClosedError:
            self._end()
            self._meanwhile()  # Ctrl+C reaches ssh too, and that is no failure.
            stderr = b"".join(self._stderr_lines) or (b"" if self._greeted else self.channel.noise)
            cause = diagnose(
                self._address, self._ssh.returncode, stderr.decode(errors="replace"), self._greeted
            )
            raise RemoteError(cause) from None
        if kind == "failed":
            raise RemoteError(f"On {self._address.login}: {content.decode(errors='replace')}")
        return kind, content

    def expect(self, wanted: str) -> bytes:
        kind, content = self.receive()
        if kind != wanted:
            raise RemoteError(f"GemAtlas on {self._address.login} sent `{kind}` in place of `{wanted}`.")
        return content

    def _check_install(self, hello: bytes) -> None:
        self._greeted = True
        self._stderr_lines.clear()
        there, here = json.loads(hello), installed_version()
        if (there["version"], there["protocol"]) != (here, PROTOCOL):
            raise RemoteError(
                f"{self._address.login} has GemAtlas {there['version']} (protocol {there['protocol']}), and "
                f"this is {here} (protocol {PROTOCOL}). Install the same version on both machines."
            )
        if there.get("code") != code_digest():
            raise RemoteError(
                f"{self._address.login} has GemAtlas {here} too, but its code differs ({there.get('code')} "
                f"there, {code_digest()} here). Install both from the same release or commit."
            )

    def _listen(self) -> None:
        with BufferedReader(cast(FileIO, self._ssh.stderr)) as lines:
            for line in lines:
                self._stderr_lines.append(line)

    def _end(self) -> None:
        """Closes the remote process's input, which ends it, and then ends ssh."""
        self.channel.close()
        try:
            if self._greeted or self.channel.ended:
                with suppress(subprocess.TimeoutExpired):
                    self._ssh.wait(_GRACE_SECONDS)
            # SIGTERM comes first, so that ssh can restore the terminal's echo after a password prompt.
            self._ssh.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._ssh.wait(_GRACE_SECONDS / 2)
        finally:
            self._ssh.kill()
            self._ssh.wait()
        # A ControlPersist master may hold the pipe open for ever.
        self._listener.join(_GRACE_SECONDS / 4)
