"""Arguments and options that several commands take."""

from typing import Annotated

import typer

AtlasArgument = Annotated[
    str, typer.Argument(metavar="ATLAS", help="An atlas file, or the name of a bundled one.")
]
DEVICE_HELP = "`cuda:N` for a card, `twin:ATLAS` for a simulation of one."
DeviceOption = Annotated[str, typer.Option("--device", "-d", metavar="DEVICE", help=DEVICE_HELP)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Seed of every random choice.")
]
