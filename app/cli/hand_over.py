"""The command `gematlas hand-over`, which packs an export for a colleague who has no GemAtlas."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.export import BaseOption, warn_if_not_measured
from gematlas.app.cli.options import AtlasArgument
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import say
from gematlas.app.report.exports import FORMATS
from gematlas.atlas_data.accel_sim import hand_over as packing
from gematlas.atlas_data.formats import stale_warning
from gematlas.atlas_data.store import atlas_files


def hand_over(
    source: AtlasArgument,
    target: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR|FILE.zip", help="The folder or zip file to write.")
    ],
    base: BaseOption = None,
    force: ForceOption = False,
) -> None:
    """Write all that a colleague needs to simulate this card with only their own Accel-Sim build."""
    path = atlas_files.resolve(source)
    atlas = atlas_files.load(path)
    overwrite = confirm_overwrite(packing.existing_paths(target), force)
    report = FORMATS["html"].files(atlas)["report.html"]
    done = packing.hand_over(path, target, report, base or (), overwrite)
    for written in done.written:
        say(f"Wrote {written}")
    if warning := stale_warning(done.texts, target):
        say(warning, "yellow", stderr=True)
    for sentence in done.summary:
        say(sentence)
    warn_if_not_measured(atlas)
