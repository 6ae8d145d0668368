"""Reads numbers as the simulator's parsers do, which stop at the first character that does not fit."""

import re
from typing import NamedTuple

_MAX_DIGITS = 30
"""More than any 64-bit number has. The limit keeps the conversion of a huge token quick."""


class Scanned(NamedTuple):
    value: int
    rest: str
    octal: bool = False


def scan_option(text: str) -> Scanned | None:
    """Reads an option's number, which is hexadecimal after `0x` and octal after any other leading zero."""
    if len(text) > 1 and text[0] == "0":
        base, pattern, start = (16, "[0-9a-fA-F]", 2) if text[1] == "x" else (8, "[0-7]", 1)
    else:
        base, pattern, start = 10, "[0-9]", 0
    found = re.match(rf"[-+]?{pattern}{{1,{_MAX_DIGITS}}}", text[start:])
    if not found:
        return None
    value = int(found[0], base)
    return Scanned(value, text[start + found.end() :], base == 8 and abs(value) > 7)


def scan_list(text: str, separator: str) -> list[int]:
    """Reads the decimal numbers at the start of a list, up to the first item that is no number."""
    numbers = []
    for part in text.split(separator):
        found = re.match(rf"\s*([-+]?[0-9]{{1,{_MAX_DIGITS}}})", part)
        if not found:
            break
        numbers.append(int(found[1]))
        if found.end() < len(part):
            break
    return numbers


def is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def reachable(count: int) -> int:
    """Counts the sets or banks that an index reaches if it masks the address with `count - 1`."""
    return 1 << (count - 1).bit_count()
