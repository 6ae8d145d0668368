"""Messages over a pair of pipes that others write to as well, such as login scripts.

A message goes in marked lines that are short enough for a pipe to keep whole; all else is passed over.
An idle end sends empty lines, so the other can tell a long probe from a link that died without a word.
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
"""The marked lines and the `hello` message must stay as they are, for any two versions to tell a mismatch."""
SILENCE_SECONDS = 60.0

_BEAT_SECONDS = 2.0
_POLL_SECONDS = 0.1
_PIECE_BYTES = 3000
_LINE = re.compile(rb"<gematlas (\w+) ([A-Za-z0-9+/=]*)>")


class LinkClosedError(Exception):
    """The other end is gone."""


class LinkSilentError(LinkClosedError):
    pass


class Channel:
    """Threads do the reading and writing, so a stalled link never keeps its owner from being cancelled."""

    def __init__(self, incoming: FileIO, outgoing: FileIO, *, logging_in: bool = False) -> None:
        """While `logging_in`, silence counts only from the first line on: ssh may be waiting for its user."""
        self.ended = False
        self.noise = b""
        """The end of what was passed over."""
        self._inbox: Queue[tuple[str, bytes] | None] = Queue()
        self._outbox: Queue[bytes | None] = Queue()
        self._quiet_polls = None if logging_in else 0
        self._closing = threading.Event()
        threading.Thread(target=self._read, args=(incoming,), daemon=True).start()
        threading.Thread(target=self._write, args=(outgoing,), daemon=True).start()

    def send(self, kind: str, content: bytes = b"") -> None:
        starts = range(0, len(content) or 1, _PIECE_BYTES)
        for start in starts:
            piece = content[start : start + _PIECE_BYTES]
            self._outbox.put(_line(kind if start == starts[-1] else "more", piece))

    def send_json(self, kind: str, document: Any) -> None:
        self.send(kind, json.dumps(document).encode())

    def flush(self) -> None:
        self._outbox.join()

    def receive(self, meanwhile: Callable[[], None] = lambda: None) -> tuple[str, bytes]:
        """The kind and content of the next message. `meanwhile` is called often, and may raise."""
        while True:
            try:
                message = self._inbox.get(timeout=_POLL_SECONDS)
            except Empty:
                meanwhile()
                # Polls and not the clock: time in which this process stood still is no silence.
                if (polls := self._quiet_polls) is not None:
                    self._quiet_polls = polls + 1
                    if polls * _POLL_SECONDS > SILENCE_SECONDS:
                        raise LinkSilentError from None
                continue
            if message is None:
                raise LinkClosedError
            return message

    def close(self) -> None:
        """Drops what is not yet sent. The other end then finds the link closed."""
        self._closing.set()
        self._outbox.put(None)

    def _read(self, stream: FileIO) -> None:
        pieces = []
        # A line that cannot be decoded ends the link, since a message would otherwise lack a piece.
        with suppress(OSError, ValueError), BufferedReader(stream) as lines:
            for line in lines:
                if not (marked := _LINE.search(line)):
                    self.noise = (self.noise + line)[-_PIECE_BYTES:]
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
                    line = self._outbox.get(timeout=_BEAT_SECONDS)
                except Empty:
                    self.send("beat")
                    continue
                # That the other end is gone shows in reading.
                with suppress(OSError):
                    while line:
                        line = line[stream.write(line) or 0 :]
                self._outbox.task_done()


def _line(kind: str, piece: bytes) -> bytes:
    return b"<gematlas %s %s>\n" % (kind.encode(), base64.b64encode(piece))
