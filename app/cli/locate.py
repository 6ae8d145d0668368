"""`gematlas locate`: where addresses live."""

import re
import sys
from enum import StrEnum
from typing import Annotated

import numpy as np
import typer

from gematlas.app.cli.options import AtlasArgument, JsonOption
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.util.text_files import text_of
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_addresses
from gematlas.atlas_data.util.units import format_bytes

_NOT_CELLS = re.compile(r'"|#(?!N/A|[A-Z/0]+[!?]).*')
"""A spreadsheet's quotes, and comments. Its errors, such as `#REF!`, are no comments."""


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
            "for L1, virtual addresses. `-` reads them from standard input.",
        ),
    ],
    cache: Annotated[Cache, typer.Option(case_sensitive=False, help="The cache to look in.")] = Cache.L2,
    as_json: JsonOption = False,
) -> None:
    """Tell the partition, FBP, slice and set of addresses."""
    try:
        numbers = _piped_addresses() if addresses == ["-"] else parse_addresses(addresses)
    except NumberError as error:
        raise typer.BadParameter(str(error)) from error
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


def _piped_addresses() -> list[int]:
    numbers: list[int] = []
    for place, line in enumerate(text_of(sys.stdin.buffer.read(), "Standard input").split("\n"), start=1):
        cells = _NOT_CELLS.sub(" ", line)
        try:
            numbers += parse_addresses([cells]) if cells.strip(",; \t") else []
        except NumberError as error:
            raise NumberError(f"Standard input, line {place}: {error}") from error
    return numbers or parse_addresses([])


def _scope(atlas: Atlas) -> str:
    size = format_bytes(atlas.l2.size)
    if atlas.l2.hash is None:
        return f"This atlas has no slice hash: only the first {size} of the probed buffer are known."
    return (
        f"These are offsets in the {size} buffer that was probed. Another allocation lies elsewhere: "
        "gematlas.engine.map_buffer locates your own."
    )
