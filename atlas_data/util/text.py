"""Cleans up text that was pasted into a field, or that must fit one line of output."""

import os
import unicodedata
from pathlib import Path

_BY_CATEGORY = {"Zs": " ", "Zl": " ", "Zp": " ", "Cc": " ", "Cf": "", "Pd": "-", "Pi": '"', "Pf": '"'}
_BY_CHARACTER = {
    "\N{MINUS SIGN}": "-",
    "\N{LEFT SINGLE QUOTATION MARK}": "'",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{PRIME}": "'",
    "\N{DOUBLE LOW-9 QUOTATION MARK}": '"',
}
_FULL_WIDTH = range(0xFF01, 0xFF5F)
_QUOTES = "\"'`"
MAX_NAME_CHARACTERS = 90
"""The demangled name of a library's kernel can run to thousands of characters."""


def one_line(text: object) -> str:
    """Replaces line breaks and control characters by spaces."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def short_name(name: str) -> str:
    return name if len(name) <= MAX_NAME_CHARACTERS else name[: MAX_NAME_CHARACTERS - 1] + "…"


def plain(text: str) -> str:
    """Turns typographic spaces, dashes and quotes into ASCII, and drops invisible characters."""
    return "".join(map(_plain_character, text))


def as_typed(text: str) -> str:
    """Returns the plain text of a field or an argument, without the spaces and quotes around it."""
    text = plain(text).strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in _QUOTES else text


def typed_path(text: str) -> Path:
    """Returns a pasted path, without the quotes that a file manager puts around it."""
    text = text.strip()
    if len(text) > 2 and plain(text[0]) == plain(text[-1]) in tuple(_QUOTES) and not os.path.lexists(text):
        text = text[1:-1]
    # Not Path.expanduser, which raises for an unknown user.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _plain_character(character: str) -> str:
    # Not NFKC, which would turn 2² into 22.
    if " " <= character <= "~" or character in "\t\r\n\v\f":
        return character
    if ord(character) in _FULL_WIDTH:
        return chr(ord(character) - _FULL_WIDTH.start + ord("!"))
    return _BY_CHARACTER.get(character, _BY_CATEGORY.get(unicodedata.category(character), character))
