"""Addresses as people type them."""

import re

from gematlas.atlas_data.errors import GemAtlasError
from gematlas.atlas_data.units import GIB, KIB, MIB

_ADDRESS = re.compile(
    r"(?P<hex>0x[0-9a-f]+(?:_[0-9a-f]+)*)"
    r"|(?P<whole>[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+(?:_[0-9]+)*)(?:\.(?P<fraction>[0-9]+))?"
    r" ?(?:(?P<unit>[kmg])(?:ib)?|b)?"
)
_UNITS = {None: 1, "k": KIB, "m": MIB, "g": GIB}
_LONGEST = 80


class AddressError(GemAtlasError):
    """Some text is not an address."""


def parse_address(text: str) -> int:
    """A sum of decimal and hexadecimal numbers and of sizes in KiB, MiB or GiB."""
    address = 0
    for part in text.lower().split("+"):
        match = _ADDRESS.fullmatch(part.strip())
        if not match or len(part) > _LONGEST:
            raise AddressError(f"{text!r} is not an address. Write it as 4096, 0x1F80 or 2MiB+128.")
        if match["hex"]:
            address += int(match["hex"], 16)
            continue
        fraction = match["fraction"] or ""
        digits = int(match["whole"].replace(",", "") + fraction)
        count, left = divmod(digits * _UNITS[match["unit"]], 10 ** len(fraction))
        if left:
            raise AddressError(f"{text!r} is not a whole number of bytes.")
        address += count
    if address >= 1 << 63:
        raise AddressError(f"{text!r} is too large for an address.")
    return address
