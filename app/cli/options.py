"""Arguments and options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from gematlas.atlas_data.util.typed_numbers import NumberError, parse_count
from gematlas.engine.remote.address import Address, RemoteError, is_remote, parse_address


def whole_number(low: int, high: int) -> Callable[[str], int]:
    """Returns the parser for an option that takes a whole number in this range."""

    def number(text: str) -> int:
        try:
            value = parse_count(str(text))
        except NumberError as error:
            raise typer.BadParameter(str(error)) from error
        if not low <= value <= high:
            raise typer.BadParameter(f"{value} is not in the range {low} to {high}.")
        return value

    return number


def remote_address(name: str) -> Address:
    try:
        return parse_address(name)
    except RemoteError as error:
        raise typer.BadParameter(str(error)) from error


def on_this_machine(device: str | None) -> str | None:
    if device is not None and is_remote(device):
        raise typer.BadParameter(
            "Only `probe` and `devices` reach another machine. Copy the atlas there, and run this command "
            "there with --device cuda:N."
        )
    return device


AtlasArgument = Annotated[
    str, typer.Argument(metavar="ATLAS", help="An atlas file, or the name of a bundled one.")
]
AccelSimOption = Annotated[
    Path,
    typer.Option(
        "--accel-sim", metavar="PATH", help="accel-sim.out of version 1.x, or the checkout it was built in."
    ),
]
DEVICE_HELP = "`cuda:N` for a card, `twin:ATLAS` for a simulation of one."
DeviceOption = Annotated[
    str, typer.Option("--device", "-d", metavar="DEVICE", help=DEVICE_HELP, callback=on_this_machine)
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
read_seed = whole_number(0, 2**32 - 1)
SeedOption = Annotated[
    int, typer.Option("--seed", parser=read_seed, metavar="N", help="Seed of every random choice.")
]


KernelOption = Annotated[
    str,
    typer.Option("--kernel", metavar="TEXT", help="Only the kernels of a trace whose names contain this."),
]
