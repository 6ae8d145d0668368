"""The command `gematlas copy-study`, which copies a study into a renewed atlas."""

from typing import Annotated

import typer

from gematlas.app.cli.terminal import say
from gematlas.atlas_data import AtlasError
from gematlas.atlas_data.model.atlas import STUDY
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.origin import origin, study_for


def copy_study(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="An atlas with a study.")],
    target: Annotated[str, typer.Argument(metavar="ATLAS", help="An atlas file of the same model of card.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the study that ATLAS has.")] = False,
) -> None:
    """Copy a study of the simulator's accuracy to another atlas. It stays labelled with its own card."""
    path = atlas_files.writable(target)
    atlas = atlas_files.load(path)
    record = study_for(atlas, atlas_files.load(source))
    if STUDY in atlas.records and atlas.records[STUDY].run != record.run and not force:
        raise AtlasError(f"{target} has a study of its own. To replace it, add --force.")
    atlas_files.add_record(path, record, atlas.card)
    say(f"Copied to {target}. {origin(atlas.with_record(record))}")
