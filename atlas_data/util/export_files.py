"""Puts an export's files into a folder."""

import os
from collections.abc import Mapping
from pathlib import Path

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.files import replace_files


class ExportError(GemAtlasError):
    """An export cannot be made or written."""


def existing_files(files: Mapping[str, str], folder: Path) -> list[Path]:
    """What writing these files would replace."""
    return [path for name in files if os.path.lexists(path := folder.expanduser() / name)]


def write_files(files: Mapping[str, str], folder: Path, *, overwrite: bool = False) -> list[Path]:
    """Makes the folder if need be. Without `overwrite`, writes nothing if any of the files is there."""
    folder = folder.expanduser()
    if not overwrite and (there := existing_files(files, folder)):
        raise ExportError(f"{there[0]} exists, and is left as it is.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise ExportError(f"{folder} is a file. An export needs a folder.") from error
    except OSError as error:
        raise ExportError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if folders := [name for name in files if os.path.isdir(folder / name)]:  # noqa: PTH112 - it never raises
        raise ExportError(f"Cannot write {folder / folders[0]}: it is a folder.")
    try:
        replace_files(folder, {name: text.encode() for name, text in files.items()})
    except OSError as error:
        raise ExportError(f"Cannot write into {folder}: {error.strerror}.") from error
    return [folder / name for name in files]
