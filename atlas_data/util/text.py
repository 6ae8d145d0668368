"""Text from outside: what was pasted into a field, and what is fit to stand in one line of output."""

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


def one_line(text: object) -> str:
    """Line breaks and control characters become spaces."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def plain(text: str) -> str:
    """With ASCII for a word processor's spaces, dashes and quotes, and without invisible characters."""
    return "".join(map(_meant, text))


def as_typed(text: str) -> str:
    """The plain text of a field or an argument, without the spaces and quotes around it."""
    text = plain(text).strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in _QUOTES else text


def typed_path(text: str) -> Path:
    """Without the quotes that a file manager copies with it. The name's own characters stay."""
    text = text.strip()
    if len(text) > 2 and plain(text[0]) == plain(text[-1]) in tuple(_QUOTES) and not os.path.lexists(text):
        text = text[1:-1]
    # Not Path.expanduser, which raises for an unknown user.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _meant(character: str) -> str:
    # Not NFKC, which would turn 2² into 22.
    if " " <= character <= "~" or character in "\t\r\n\v\f":
        return character
    if ord(character) in _FULL_WIDTH:
        return chr(ord(character) - _FULL_WIDTH.start + ord("!"))
    return _BY_CHARACTER.get(character, _BY_CATEGORY.get(unicodedata.category(character), character))
