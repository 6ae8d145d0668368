"""Turns the paths that users give into files, with a clear error where that is impossible."""

import errno
import os
from pathlib import Path

from gematlas.atlas_data.util.errors import GemAtlasError


class PathError(GemAtlasError):
    """A path starts at the home folder of an unknown user, or runs through a loop of symbolic links."""


def expanded(path: str | os.PathLike[str]) -> Path:
    """Replaces a leading `~` or `~USER` by the home folder."""
    given = Path(path)
    try:
        return given.expanduser()
    except RuntimeError:
        if os.path.lexists(given.parts[0]):
            return given
        raise PathError(
            f"Cannot use {path}: no home folder is known for {given.parts[0]}. "
            f"If the name really starts with ~, write {Path.cwd() / given}."
        ) from None


def real(path: str | os.PathLike[str]) -> Path:
    """Returns the absolute path with `~` expanded and every link followed. The file need not exist."""
    found = Path(os.path.realpath(expanded(path)))
    try:
        found.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise PathError(f"Cannot use {path}: its symbolic links form a loop.") from error
    return found
