"""The command `gematlas locate`, which gives the slice, set and DRAM bank of addresses."""

import json
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from gematlas.app.cli.options import AtlasArgument, JsonOption
from gematlas.app.cli.terminal import say
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.cache.equations.steps import AddressKind
from gematlas.atlas_data.model.dram import bank_function, locate_in_dram
from gematlas.atlas_data.model.hash_equations import (
    l1_equations,
    locate_physical,
    physical_address_of,
    slice_equations,
)
from gematlas.atlas_data.util.address_stream import address_batches
from gematlas.atlas_data.util.text_files import TextStream
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_addresses
from gematlas.atlas_data.util.units import format_bytes

Columns = dict[str, list[int]]

_KIND_NAMES = {AddressKind.OFFSET: "offset", AddressKind.PHYSICAL: "physical", AddressKind.VIRTUAL: "virtual"}
_HEADINGS = {"fbp": "FBP", "physical": "Physical address", "bank": "DRAM bank", "row": "DRAM row"}
_COLUMN_GAP = "   "


class Cache(StrEnum):
    L1 = "l1"
    L2 = "l2"


def locate(
    source: AtlasArgument,
    addresses: Annotated[
        list[str],
        typer.Argument(
            metavar="ADDRESS...",
            help="Such as `4096`, `0x1F80` or `2MiB+128`. For L2 they are byte offsets in the probed buffer, "
            "and for L1 virtual addresses. `-` reads them from standard input.",
        ),
    ],
    cache: Annotated[Cache, typer.Option(case_sensitive=False, help="The cache to look in.")] = Cache.L2,
    physical: Annotated[
        bool, typer.Option("--physical", help="The addresses are physical ones, not offsets. For L2 only.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Tell the partition, FBP, slice and set of addresses, and their DRAM bank and row."""
    if physical and cache is Cache.L1:
        raise typer.BadParameter("L1 is indexed by virtual addresses.", param_hint="--physical")
    kind = (
        AddressKind.VIRTUAL if cache is Cache.L1 else AddressKind.PHYSICAL if physical else AddressKind.OFFSET
    )
    batches = _batches(addresses)
    first_batch, atlas = next(batches), load(source)
    # The first batch is located before anything is printed, so that a failure leaves no output.
    first = _located(atlas, kind, first_batch)
    located = chain([first], (_located(atlas, kind, batch) for batch in batches))
    if as_json:
        marks = {"simulated": atlas.card.simulated, "hypothetical": atlas.card.hypothetical}
        _print_json(
            {"card": atlas.card.title, **marks, "cache": cache, "addresses": _KIND_NAMES[kind]}, located
        )
    else:
        say(atlas.card.title, "bold")
        _print_table(kind, first, located)
        say(_scope(atlas, kind), "dim")


def _batches(words: list[str]) -> Iterator[list[int]]:
    try:
        if words == ["-"]:
            yield from address_batches(TextStream(sys.stdin.buffer, "Standard input"))
        else:
            yield parse_addresses(words)
    except NumberError as error:
        raise typer.BadParameter(str(error)) from error


def _located(atlas: Atlas, kind: AddressKind, batch: list[int]) -> Columns:
    addresses = np.array(batch, np.int64)
    parts: dict[str, NDArray[Any]]
    if kind is AddressKind.VIRTUAL:
        parts = atlas.l1.locate(addresses)._asdict()
    elif kind is AddressKind.PHYSICAL:
        parts = locate_physical(atlas, addresses)._asdict()
    else:
        parts = atlas.l2.locate(addresses)._asdict()
        if atlas.l2.sets.frames:
            parts["physical"] = physical_address_of(atlas, addresses)
    if kind is not AddressKind.VIRTUAL and bank_function(atlas):
        parts |= locate_in_dram(atlas, parts.get("physical", addresses))._asdict()
    return {"address": batch, **{name: part.tolist() for name, part in parts.items()}}


def _print_json(heading: dict[str, Any], located: Iterable[Columns]) -> None:
    """Prints one document, with a line for each address."""
    opening = json.dumps(heading, indent=2).removesuffix("\n}") + ',\n  "locations": [\n'
    for columns in located:
        line = "    {" + ", ".join(f'"{name}": %d' for name in columns) + "}"
        sys.stdout.write(opening + ",\n".join([line % row for row in zip(*columns.values(), strict=True)]))
        opening = ",\n"
    typer.echo("\n  ]\n}")


def _print_table(kind: AddressKind, first: Columns, located: Iterable[Columns]) -> None:
    """Formats the rows directly, since a Rich table takes half a millisecond for each."""
    headings = [_HEADINGS.get(name, name.capitalize()) for name in first]
    headings[0] = "Offset" if kind is AddressKind.OFFSET else kind.capitalize()
    widths = [
        max(len(heading), *map(len, cells)) for heading, cells in zip(headings, _cells(first), strict=True)
    ]
    line = _COLUMN_GAP.join([*(f"%-{width}s" for width in widths[:-1]), "%s"])
    say(line % tuple(headings), "bold")
    for columns in located:
        typer.echo("\n".join([line % row for row in zip(*_cells(columns), strict=True)]))


def _cells(columns: Columns) -> Iterator[list[str]]:
    for name, numbers in columns.items():
        if name in ("address", "physical"):
            yield [f"0x{number:X}" if number >= 0 else "?" for number in numbers]
        elif name == "row":
            yield [str(number) if number >= 0 else "?" for number in numbers]
        else:
            labels = [*map(str, range(max(numbers) + 1)), "?"]
            yield [labels[number] for number in numbers]


def _scope(atlas: Atlas, kind: AddressKind) -> str:
    """Says what kind of address was located, and how far the atlas knows that kind."""
    if kind is not AddressKind.OFFSET:
        equations = l1_equations(atlas) if kind is AddressKind.VIRTUAL else slice_equations(atlas)
        assert equations is not None
        known = equations.known
        span = f"from 0x{known.start:X} to 0x{known.stop - 1:X}"
        return f"Each address is a {kind}. This atlas knows those {span}."
    size = format_bytes(atlas.l2.size)
    if atlas.l2.hash is None:
        return (
            f"These are offsets in the probed buffer. Without a slice hash, only the first {size} are known."
        )
    return (
        f"These are offsets in the {size} buffer that was probed. "
        + "--physical takes physical addresses instead. " * bool(atlas.l2.sets.frames)
        + "For an array of your own, use gematlas.engine.map_buffer."
    )
