"""Parses numbers, sizes and addresses as people type them. docs/reference/input.md states the rules."""

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NoReturn

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import as_typed, one_line
from gematlas.atlas_data.util.units import GIB, KIB, MIB, format_bytes

_MAX_CHARACTERS = 80
_GROUPED = r"[1-9][0-9]{0,2}(?P<gap>[,' ])[0-9]{3}(?:(?P=gap)[0-9]{3})*"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]?)
    (?: 0x(?P<hex>[0-9a-f]+(?:[_'`][0-9a-f]+)*)
      | (?=\.?[0-9])(?P<whole>{_GROUPED}|[0-9]+(?:_[0-9]+)*)?
        (?:\.(?P<fraction>[0-9]*))? (?:e(?P<exponent>[-+]?[0-9]{{1,2}}))? )
    (?:u?l{{0,2}}) \s* (?P<unit>[a-z]*)""",
    re.VERBOSE,
)
_PREFIXES = {"k": KIB, "m": MIB, "g": GIB, "t": 1024 * GIB}
_UNITS = dict.fromkeys(("b", "byte", "bytes"), 1) | {
    prefix + ending: size for prefix, size in _PREFIXES.items() for ending in ("", "i", "ib")
}
_DECIMAL_UNIT = re.compile("[kmgt](?:b|bytes?)")
_LIST = re.compile(r"(?:[a-z_.]*\s*[(\[{]+)?(?P<items>[^()\[\]{}]*)[)\]}]*")
_HEX_OR_TIMES = re.compile(r"(?<![0-9a-f])(0x[0-9a-f_]+)|[×*x]")
_LIKE_THOUSANDS = re.compile(
    r"(?<![\w.])(?<![0-9],)[1-9][0-9]{0,2}([, ])[0-9]{3}(?:\1[0-9]{3})*(?!\w|\1[0-9])"
)
_NARROW_GAP = re.compile("[0-9]+[\u00a0\u2009\u202f][0-9]{3}(?![0-9])")
_SEVERAL = "may be one number or several. Leave out thousands separators, and put ', ' between numbers."
_ADDRESS_FORMS = "Write it as 4096, 0x1F80 or 2MiB+128."


class NumberError(GemAtlasError):
    """The text is not the number, size or address that was asked for, or it is ambiguous."""


def parse_real(text: str) -> float:
    """Parses a number such as `0.5`, `1,234.5` or `2e-3`."""
    return float(_unitless(text, "Write it as 1500 or 1.5."))


def parse_count(text: str) -> int:
    """Parses a whole number such as `4096`, `4,096`, `4_096`, `0x1000` or `1e5`."""
    number = _unitless(text, "Write a whole number, such as 4096.")
    if number.denominator != 1:
        _refuse(text, "is not a whole number.")
    return int(number)


def parse_size(text: str, unit: int = 1) -> int:
    """Parses a size such as `2 MiB` into a count of `unit` bytes. A bare number is that count."""
    number, word = _read(text, f"Write it as 4096 or {format_bytes(2 * KIB * unit)}.")
    return _scaled(text, number, word, unit)


def parse_address(text: str) -> int:
    """Parses an address, which is a sum of decimal numbers, hexadecimal numbers and sizes."""
    if re.search(r"\.[0-9]+e\+?[0-9]", text.lower()):
        _refuse(text, "has an exponent, which may have cost it digits. Write all of them.")
    address = 0
    for part in map(str.strip, as_typed(text).split("+")):
        if not part:
            _refuse(text, f"is not an address. {_ADDRESS_FORMS}")
        if re.fullmatch("0[0-9]+|[0-9]+e[0-9]+|(?!.*[0-9]b$)(?=.*[a-f])[0-9a-f]+h?", part.lower()):
            _refuse(part, "is not an address. Start a hexadecimal one with 0x, and no decimal one with 0.")
        address += _scaled(part, *_read(part, _ADDRESS_FORMS), 1)
    if address >= 1 << 63:
        _refuse(text, "is too large for an address.")
    return address


def parse_addresses(words: Iterable[str]) -> list[int]:
    """Parses addresses from arguments, which the shell may have split inside `2 MiB + 128`."""
    items: list[str] = []
    for word in words:
        for item in re.findall(r"[^,;\s\[\]]+", _LIKE_THOUSANDS.sub(_ungrouped, as_typed(word))):
            unit = item.lower().partition("+")[0]
            if items and (items[-1].endswith("+") or unit in ("", *_UNITS) or _DECIMAL_UNIT.fullmatch(unit)):
                items[-1] += f" {item}"
            else:
                items.append(item)
    if not items:
        raise NumberError(f"No address is given. {_ADDRESS_FORMS}")
    return [parse_address(item) for item in items]


def parse_counts(text: str) -> tuple[int, ...]:
    """Parses a list such as `4096, 64`, `4096x64` or `torch.Size([4096, 64])`."""
    if narrow := _NARROW_GAP.search(text):
        _refuse(narrow[0], _SEVERAL)
    listed = _LIST.fullmatch(as_typed(text).lower())
    items = listed["items"] if listed else text
    items = _HEX_OR_TIMES.sub(lambda found: found[1] or ";", items).strip(", ")
    for number in _LIKE_THOUSANDS.finditer(items):
        # In `16,384` the comma separates. Beside another separator, as in `16,384 x 128`, it may not.
        if set(re.findall(r"[,;\s]+", items)) != {number[1]}:
            _refuse(number[0], _SEVERAL)
    words = re.findall(r"[^,;\s]+", items)
    for word in words:
        if re.fullmatch("0[0-9]+", word):
            _refuse(word, "starts with 0. Leave out the thousands separators.")
    return tuple(map(parse_count, words))


def _ungrouped(number: re.Match[str]) -> str:
    # No address starts with 0, so a separator before one can only group thousands.
    if f"{number[1]}0" not in number[0]:
        _refuse(number[0], _SEVERAL)
    return number[0].replace(number[1], "")


def _read(text: str, advice: str) -> tuple[Fraction, str]:
    """Returns the number and the unit that follows it."""
    typed = as_typed(text).lower()
    found = _NUMBER.fullmatch(typed) if len(typed) <= _MAX_CHARACTERS else None
    if found is None:
        comma = re.fullmatch(r"[-+]?[0-9.]+,[0-9]+\s*[a-z]*", typed)
        _refuse(text, f"is not a number. {'Decimals follow a point, not a comma.' if comma else advice}")
    if re.match("[-+]?0x", typed) and not found["hex"]:
        _refuse(text, "is not a number. Only the digits 0 to 9 and A to F may follow 0x.")
    sign = -1 if found["sign"] == "-" else 1
    if found["hex"]:
        return Fraction(sign * int(re.sub("[^0-9a-f]", "", found["hex"]), 16)), found["unit"]
    whole, fraction = re.sub("[^0-9]", "", found["whole"] or ""), found["fraction"] or ""
    if re.match(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{2}0(?![0-9e])", typed):
        decimal = f"{whole}.{fraction}".rstrip("0").rstrip(".")
        _refuse(text, f"may mean {decimal} or {whole}{fraction}. Write one of these.")
    if found["gap"] == "," and len(whole) <= 6 and not fraction and _UNITS.get(found["unit"], 1) > 1:
        decimal = found["whole"].replace(",", ".").rstrip("0").rstrip(".")
        if int(whole) * _UNITS[found["unit"]] % 1000 == 0:
            _refuse(text, f"may mean {decimal} or {whole}. Write one of these.")
    scale = Fraction(10) ** (int(found["exponent"] or 0) - len(fraction))
    return sign * int(whole + fraction) * scale, found["unit"]


def _unitless(text: str, advice: str) -> Fraction:
    number, word = _read(text, advice)
    if word:
        _refuse(text, f"has a unit or a suffix, which this number does not take. {advice}")
    return number


def _scaled(text: str, number: Fraction, word: str, unit: int) -> int:
    if _DECIMAL_UNIT.fullmatch(word):
        binary = f"{word[0].upper()}iB"
        _refuse(text, f"may count in 1000s or in 1024s. Write {binary} for 1024s, or give the bytes.")
    if word and word not in _UNITS:
        _refuse(text, "has no known unit. The units are B, KiB, MiB, GiB and TiB.")
    size = number * _UNITS[word] / unit if word else number
    if size < 0:
        _refuse(text, "is negative.")
    if size.denominator != 1:
        steps = format_bytes(unit).removeprefix("1 ") if unit > 1 else "bytes"
        _refuse(text, f"is not a whole number of {steps}.")
    return int(size)


def _refuse(text: str, problem: str) -> NoReturn:
    shown = one_line(text).strip()
    raise NumberError(f"'{shown[:_MAX_CHARACTERS]}{'...' * (len(shown) > _MAX_CHARACTERS)}' {problem}")
