"""Text files as editors, shells and spreadsheets save them."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import MIB, format_bytes

LINE_END = re.compile(r"\r*\n|\r")

_MOST_NULS = 8
_SAMPLE_BYTES = 200
_MARKS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF32_LE: "UTF-32LE",
    codecs.BOM_UTF32_BE: "UTF-32BE",
    codecs.BOM_UTF16_LE: "UTF-16LE",
    codecs.BOM_UTF16_BE: "UTF-16BE",
}
_WIDE = ("UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE")


class TextFileError(GemAtlasError):
    """A file cannot be read, is too large, or holds no text."""


class Decoded(NamedTuple):
    text: str
    encoding: str
    marked: bool
    """Whether the file starts with a byte order mark. The text does not."""


def read_text(path: Path, most_bytes: int = 16 * MIB) -> str:
    """In whatever encoding it was saved, with every line ending as a line feed."""
    return text_of(read_bytes(path, most_bytes), str(path))


def text_of(content: bytes, name: str) -> str:
    text = decode(content, name).text
    # Some editors and copies leave padding or DOS's end-of-file mark behind.
    return LINE_END.sub("\n", text).rstrip("\0\x1a")


def read_bytes(path: Path, most_bytes: int) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise TextFileError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if len(content) > most_bytes:
        raise TextFileError(f"{path} is larger than {format_bytes(most_bytes)}, the limit for such a file.")
    return content


def decode(content: bytes, name: str) -> Decoded:
    """UTF-8, UTF-16 or UTF-32, with or without a mark. Anything else is taken for Windows-1252."""
    mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
    content = content.removeprefix(mark)
    encoding = _MARKS[mark] if mark else _unmarked_encoding(content)
    try:
        text = content.decode(encoding, "strict" if encoding == "UTF-8" else "replace")
    except UnicodeDecodeError:
        encoding = "Windows-1252"
        text = content.decode(encoding, "replace")
    if text.rstrip("\0").count("\0") > _MOST_NULS:
        raise TextFileError(f"{name} is not a text file.")
    return Decoded(text.lstrip("\ufeff"), encoding, bool(mark))


def _unmarked_encoding(content: bytes) -> str:
    """Every format that is read here is mostly ASCII, so the right encoding is the one that shows most."""
    sample = content[:_SAMPLE_BYTES]
    if not sample.rstrip(b"\0").count(0):
        return "UTF-8"

    def ascii_share(encoding: str) -> float:
        text = sample.decode(encoding, "replace")
        return sum("\t" <= character <= "~" for character in text) / len(text)

    return max(("UTF-8", *_WIDE), key=ascii_share)
