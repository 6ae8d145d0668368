"""`gematlas export`: an atlas in another tool's format."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.options import AtlasArgument
from gematlas.app.cli.terminal import say
from gematlas.app.exports import FORMATS
from gematlas.atlas_data import load
from gematlas.atlas_data.exporters import ExportError, existing_files, format_named, write_files


def export(
    source: AtlasArgument,
    format_name: Annotated[
        str, typer.Option("--format", "-f", metavar="FORMAT", help=f"One of: {', '.join(FORMATS)}.")
    ],
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to, made if missing.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace files that are there.")] = False,
) -> None:
    """Write an atlas as a simulator config, a CUDA header, tables or a report."""
    try:
        chosen = format_named(format_name, FORMATS)
    except ExportError as error:
        raise typer.BadParameter(str(error), param_hint="--format") from error
    files = chosen.files(load(source))
    if not force and (there := existing_files(files, folder)):
        raise ExportError(f"{there[0]} exists. Give --force to replace it, or choose another folder.")
    for path in write_files(files, folder, overwrite=force):
        say(f"Wrote {path}")
