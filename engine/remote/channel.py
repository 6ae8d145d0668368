"""Sends messages over a pair of pipes that other programs, such as login scripts, also write to.

A message is sent as tagged lines, each short enough to be written atomically. Other output is ignored.
An idle end sends heartbeats, so that the other end can tell a long probe from a dead connection.
"""

import base64
import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader, FileIO
from queue import Empty, Queue
from typing import Any

PROTOCOL = 2
"""The tagged lines and the `hello` message must never change, so that any two versions detect a mismatch."""
SILENCE_SECONDS = 60.0

_HEARTBEAT_SECONDS = 2.0
_POLL_SECONDS = 0.1
_FRAGMENT_BYTES = 3000
_LINE = re.compile(rb"<gematlas (\w+) ([A-Za-z0-9+/=]*)>")


class LinkClosedError(Exception):
    """The other end is gone."""


class LinkSilentError(LinkClosedError):
    pass


class Channel:
    """Reads and writes in threads, so that a run can be cancelled while its connection is stalled."""

    def __init__(self, incoming: FileIO, outgoing: FileIO, *, logging_in: bool = False) -> None:
        """While `logging_in`, the timeout starts with the first line, as ssh may wait for a password."""
        self.ended = False
        self.noise = b""
        """The last part of the output that was ignored."""
        self._inbox: Queue[tuple[str, bytes] | None] = Queue()
        self._outbox: Queue[bytes | None] = Queue()
        self._quiet_polls = None if logging_in else 0
        self._closing = threading.Event()
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()
        threading.Thread(target=self._write, args=(outgoing,), daemon=True).start()

    def send(self, kind: str, content: bytes = b"") -> None:
        starts = range(0, len(content) or 1, _FRAGMENT_BYTES)
        for start in starts:
            piece = content[start : start + _FRAGMENT_BYTES]
            self._outbox.put(_line(kind if start == starts[-1] else "more", piece))

    def send_json(self, kind: str, document: Any) -> None:
        self.send(kind, json.dumps(document).encode())

    def flush(self) -> None:
        self._outbox.join()

    def receive(self, poll: Callable[[], None] = lambda: None) -> tuple[str, bytes]:
        """Returns the kind and content of the next message. `poll` is called often, and may raise."""
        while True:
            try:
                message = self._inbox.get(timeout=_POLL_SECONDS)
            except Empty:
                poll()
                # Polls are counted in place of time, so that suspending this process causes no timeout.
                if (polls := self._quiet_polls) is not None:
                    self._quiet_polls = polls + 1
                    if polls * _POLL_SECONDS > SILENCE_SECONDS:
                        raise LinkSilentError from None
                continue
            if message is None:
                raise LinkClosedError
            return message

    def close(self) -> None:
        """Closes the connection, and drops the messages that have not been sent."""
        self._closing.set()
        self._outbox.put(None)

    def _read(self, stream: FileIO) -> None:
        pieces = []
        # A line that cannot be decoded ends the link, since a message would otherwise lack a piece.
        with suppress(OSError, ValueError), BufferedReader(stream) as lines:
            for line in lines:
                if not (marked := _LINE.search(line)):
                    self.noise = (self.noise + line)[-_FRAGMENT_BYTES:]
                    continue
                self._quiet_polls = 0
                if marked[1] == b"beat":
                    continue
                pieces.append(base64.b64decode(marked[2]))
                if marked[1] != b"more":
                    self._inbox.put((marked[1].decode(), b"".join(pieces)))
                    pieces.clear()
        self.ended = True
        self._inbox.put(None)

    def _write(self, stream: FileIO) -> None:
        with stream:
            while not self._closing.is_set():
                try:
                    line = self._outbox.get(timeout=_HEARTBEAT_SECONDS)
                except Empty:
                    self.send("beat")
                    continue
                # The reading thread notices when the other end is gone.
                with suppress(OSError):
                    while line:
                        line = line[stream.write(line) or 0 :]
                self._outbox.task_done()


def _line(kind: str, piece: bytes) -> bytes:
    return b"<gematlas %s %s>\n" % (kind.encode(), base64.b64encode(piece))
