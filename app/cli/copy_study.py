"""The command `gematlas copy-study`, which copies the studies into a renewed atlas."""

from typing import Annotated

import typer

from gematlas.app.cli.terminal import say
from gematlas.atlas_data import AtlasError
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.origin import origin, studies_for
from gematlas.atlas_data.util.text import one_line


def copy_study(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="An atlas with a study.")],
    target: Annotated[str, typer.Argument(metavar="ATLAS", help="An atlas file of the same model of card.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the studies that ATLAS has.")] = False,
) -> None:
    """Copy the studies of the simulator's accuracy to another atlas. Each keeps the name of its own card."""
    path = atlas_files.writable(target)
    atlas = atlas_files.load(path)
    records = studies_for(atlas, atlas_files.load(source))
    for mode, record in records.items():
        if atlas.records.get(mode.record, record).run != record.run and not force:
            raise AtlasError(f"{target} has a {mode.title} of its own. To replace it, add --force.")
    for record in records.values():
        atlas = atlas_files.add_record(path, record, atlas.card)
    say(one_line(" ".join([f"Copied to {target}.", *(origin(atlas, mode) for mode in records)])))
