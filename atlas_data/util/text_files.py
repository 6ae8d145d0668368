"""Reads text files as editors, shells and spreadsheets save them."""

import codecs
import io
import re
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import KIB, MIB, format_bytes

LINE_END = re.compile(r"\r*\n|\r")

_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_ENCODINGS = [*_UNICODE, "cp1252", "gb18030"]
"""Our formats are ASCII apart from names and comments, so further code pages would only add wrong guesses."""
_SAMPLE_BYTES = 64 * KIB
"""The encoding of a stream is judged by this much of it."""


class TextFileError(GemAtlasError):
    """A file cannot be read, is too large, or holds no text."""


class Decoded(NamedTuple):
    text: str
    encoding: str
    """A name such as `UTF-8` or `UTF-16-LE`."""
    marked: bool
    """Whether the file starts with a byte order mark, which is not part of `text`."""


def read_text(path: Path, max_bytes: int = 16 * MIB) -> str:
    """Returns the text of a file in any common encoding, with every line ending as a line feed."""
    return text_of(read_bytes(path, max_bytes), str(path))


def text_of(content: bytes, name: str) -> str:
    # Some editors and copies leave padding or the end-of-file mark of DOS behind.
    return LINE_END.sub("\n", decode(content, name).text).rstrip("\0\x1a")


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise TextFileError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if len(content) > max_bytes:
        raise TextFileError(f"{path} is larger than {format_bytes(max_bytes)}, the limit for such a file.")
    return content


def decode(content: bytes, name: str) -> Decoded:
    """Turns bytes into text. `name` is for the message if they are not text."""
    from charset_normalizer import from_bytes

    # The default threshold expects prose, and rejects text that is mostly digits and punctuation.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    if not matches:
        raise TextFileError(f"{name} is not a text file.")
    # The matches come best first, but valid UTF-8 with unusual names in it may be ranked too low.
    found = min(matches, key=lambda match: match.encoding != "utf_8")
    return Decoded(str(found).lstrip("\ufeff"), found.encoding.upper().replace("_", "-"), found.bom)


class TextStream:
    """A stream of bytes of any length, read as text in which every line ends in a line feed."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name, self._stream = name, stream
        self._unread = stream.read(_SAMPLE_BYTES)
        # The sample must not end inside a character.
        cut = len(self._unread) == _SAMPLE_BYTES and b"\0" not in self._unread
        sample = self._unread[: self._unread.rfind(b"\n") + 1 or None] if cut else self._unread
        decoder = codecs.getincrementaldecoder(decode(sample, name).encoding)("replace")
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)

    def read(self, max_bytes: int) -> str:
        """Returns the next part of the text, or nothing at its end."""
        content, self._unread = self._unread or self._stream.read(max_bytes), b""
        return self._decoder.decode(content, final=not content)
