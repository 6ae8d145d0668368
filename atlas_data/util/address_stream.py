"""Reads addresses from text of any length, a batch at a time. docs/reference/input.md states the rules."""

import re
from collections.abc import Iterator

from gematlas.atlas_data.util.text_files import TextStream
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_addresses

_BATCH_BYTES = 1 << 18
"""About 20,000 addresses: enough for NumPy to be efficient, and a few megabytes of memory."""
_PLAIN = r"(?:0[xX][0-9a-fA-F]{1,15}|[1-9][0-9]{0,17}|0)"
_PLAIN_LINE = re.compile(rf'[\s"]*({_PLAIN})[\s",;]*')
"""Nearly every line of a long list has this form, which `int` reads far faster than the full parser."""
_QUOTES_AND_COMMENTS = re.compile(r'"|#(?!N/A|[A-Z/0]+[!?]).*')
"""A spreadsheet's errors, such as `#REF!`, are not taken for comments."""
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
"""Tools such as grep may colour their output, and the code `[32m` would otherwise be read as 32 MiB."""
_HEADING = re.compile(r'(?i)[\s"\ufeff]*(?:address(?:es)?|offsets?)[\s",;]*')
_UP_TO_LAST_GAP = re.compile(r"[^#]*\w\"?(?=[,;\s\"]+(?:0[xX]|[0-9]{4}))")
"""Matches up to a separator that is neither inside a sum nor between groups of thousands."""


def address_batches(text: TextStream) -> Iterator[list[int]]:
    """Yields the addresses in order. A NumberError names the line at fault."""
    first_line, found_any = 1, False
    for piece in _pieces(text):
        addresses: list[int] = []
        for number, line in enumerate(_COLOUR_CODE.sub("", piece).split("\n"), first_line):
            if plain := _PLAIN_LINE.fullmatch(line):
                addresses.append(int(plain[1], 0))
            elif not (found_any or addresses) and _HEADING.fullmatch(line):
                continue
            elif cells := _QUOTES_AND_COMMENTS.sub(" ", line).strip(",; \t\0\x1a\ufeff"):
                try:
                    addresses += parse_addresses([cells])
                except NumberError as error:
                    raise NumberError(f"{text.name}, line {number}: {error}") from error
        first_line += piece.count("\n")
        if addresses:
            found_any = True
            yield addresses
    if not found_any:
        parse_addresses([])


def _pieces(text: TextStream) -> Iterator[str]:
    """Cuts the text at the ends of lines or, in a very long line, between two addresses."""
    pending = text.read(_BATCH_BYTES)
    while more := text.read(_BATCH_BYTES):
        cut = pending.rfind("\n") + 1
        if not cut:
            if not (gap := _UP_TO_LAST_GAP.match(pending)):
                raise NumberError(
                    f"{text.name} has a line that is too long. Put each address on a line of its own."
                )
            cut = gap.end()
        yield pending[:cut]
        pending = pending[cut:] + more
    yield pending
