"""Writes the files of an export into a folder."""

import os
from collections.abc import Mapping
from pathlib import Path

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.files import replace_files
from gematlas.atlas_data.util.paths import expanded, real


class ExportError(GemAtlasError):
    """An export cannot be made or written."""


def existing_files(files: Mapping[str, str], folder: Path) -> list[Path]:
    """Returns the files that this export would replace."""
    return [path for name in files if os.path.lexists(path := expanded(folder) / name)]


def write_files(files: Mapping[str, str], folder: Path, *, overwrite: bool = False) -> list[Path]:
    """Writes all of the files or none, making the folder if it is missing.

    Without `overwrite`, nothing is written if any of the files exists. A symbolic link is written through.
    """
    folder = expanded(folder)
    if not overwrite and (existing := existing_files(files, folder)):
        raise ExportError(f"{existing[0]} exists, and is left as it is.")
    try:
        real(folder).mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise ExportError(f"{folder} is a file. An export needs a folder.") from error
    except OSError as error:
        raise ExportError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    _refuse_shared_targets([folder / name for name in files])
    try:
        replace_files(folder, {name: text.encode() for name, text in files.items()})
    except OSError as error:
        raise ExportError(f"Cannot write into {folder}: {error.strerror}.") from error
    return [folder / name for name in files]


def _refuse_shared_targets(paths: list[Path]) -> None:
    """Through links, two files of an export could be one, and one of them would be lost."""
    seen: dict[Path, Path] = {}
    for path in paths:
        if (other := seen.setdefault(real(path), path)) != path:
            raise ExportError(f"Cannot write {other} and {path}: symbolic links make them one file.")
