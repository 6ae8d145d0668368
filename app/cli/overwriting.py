"""Asks before a command replaces a file, unless `--force` was given."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import one_line

ForceOption = Annotated[bool, typer.Option("--force", help="Replace files that are there, without asking.")]


def confirm_overwrite(paths: Iterable[Path], force: bool) -> bool:
    """Returns whether files may be replaced. Raises if one exists and must be kept."""
    there = [str(path) for path in paths if os.path.lexists(path)]
    if force or not there:
        return force
    subject, them = f"{', '.join(there)} exist{'s' * (len(there) == 1)}", "it" if len(there) == 1 else "them"
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise GemAtlasError(f"{subject}. Give --force to replace {them}, or write somewhere else.")
    if not typer.confirm(one_line(f"{subject}. Replace {them}?"), default=False, err=True):
        raise GemAtlasError("Nothing was written.")
    return True
