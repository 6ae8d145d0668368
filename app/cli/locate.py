"""`gematlas locate`: where addresses live."""

import re
from enum import StrEnum
from typing import Annotated

import numpy as np
import typer

from gematlas.app.cli.options import AtlasArgument, JsonOption
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.units import GIB, KIB, MIB, format_bytes

_ADDRESS = re.compile(
    r"(?P<hex>0x[0-9a-f]+(?:_[0-9a-f]+)*)"
    r"|(?P<whole>[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+(?:_[0-9]+)*)(?:\.(?P<fraction>[0-9]+))?"
    r" ?(?:(?P<unit>[kmg])(?:ib)?|b)?"
)
_UNITS = {None: 1, "k": KIB, "m": MIB, "g": GIB}
_LONGEST = 80


class Cache(StrEnum):
    L1 = "l1"
    L2 = "l2"


def locate(
    source: AtlasArgument,
    addresses: Annotated[
        list[str],
        typer.Argument(
            metavar="ADDRESS...",
            help="Such as `4096`, `0x1F80` or `2MiB+128`. For L2, byte offsets in the probed buffer; "
            "for L1, virtual addresses.",
        ),
    ],
    cache: Annotated[Cache, typer.Option(case_sensitive=False, help="The cache to look in.")] = Cache.L2,
    as_json: JsonOption = False,
) -> None:
    """Tell the partition, FBP, slice and set of addresses."""
    numbers = [parse_address(text) for text in addresses]
    atlas = load(source)
    location = (atlas.l1 if cache is Cache.L1 else atlas.l2).locate(np.array(numbers, np.int64))
    columns = {"address": numbers, **{name: part.tolist() for name, part in location._asdict().items()}}
    rows = list(zip(*columns.values(), strict=True))
    if as_json:
        places = [dict(zip(columns, row, strict=True)) for row in rows]
        print_json(
            {"card": atlas.card.title, "simulated": atlas.card.simulated, "cache": cache, "locations": places}
        )
        return
    say(atlas.card.title, "bold")
    print_table(
        ["FBP" if name == "fbp" else name.capitalize() for name in columns],
        [[f"0x{address:X}", *("?" if part < 0 else str(part) for part in place)] for address, *place in rows],
    )
    if cache is Cache.L2:
        say(_scope(atlas), "dim")


def parse_address(text: str) -> int:
    """A sum of decimal and hexadecimal numbers and of sizes in KiB, MiB or GiB."""
    address = 0
    for part in text.lower().split("+"):
        match = _ADDRESS.fullmatch(part.strip())
        if not match or len(part) > _LONGEST:
            raise typer.BadParameter(f"{text!r} is not an address. Write it as 4096, 0x1F80 or 2MiB+128.")
        if match["hex"]:
            address += int(match["hex"], 16)
            continue
        fraction = match["fraction"] or ""
        digits = int(match["whole"].replace(",", "") + fraction)
        count, left = divmod(digits * _UNITS[match["unit"]], 10 ** len(fraction))
        if left:
            raise typer.BadParameter(f"{text!r} is not a whole number of bytes.")
        address += count
    if address >= 1 << 63:
        raise typer.BadParameter(f"{text!r} is too large for an address.")
    return address


def _scope(atlas: Atlas) -> str:
    size = format_bytes(atlas.l2.size)
    if atlas.l2.hash is None:
        return f"This atlas has no slice hash: only the first {size} of the probed buffer are known."
    return (
        f"These are offsets in the {size} buffer that was probed. Another allocation lies elsewhere: "
        "gematlas.engine.map_buffer locates your own."
    )
