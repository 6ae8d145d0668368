"""Finds the files of an earlier export that a new export into the same folder does not replace.

They are recognised by how GemAtlas starts each kind of file. A user may have edited or copied one, so they
are only named and never removed.
"""

import html
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gematlas.atlas_data.util.paths import expanded

_START_CHARACTERS = 2048
"""Every file of ours names its card within this many characters."""
_STARTS = {
    "config": re.compile(r"# (.*), exported by GemAtlas "),
    "csv": re.compile(r'\ufeff?card,(?:finding,value,|[^,\n]* index,).*\s+("(?:[^"]|"")*"|[^,]*),'),
    "json": re.compile(r'\{\s*"title": ("(?:[^"\\]|\\.)*"),\s*"simulated"'),
    "header": re.compile(r"// Where addresses live in the caches of: (.*)"),
    "python": re.compile(r'(?s)"""The address hashes of one GPU.*?\nCARD = ([^\n]*)'),
    "report": re.compile(r"(?is)<!doctype html>.*<title>([^<]*): memory hierarchy</title>"),
}
_SUFFIXES = {".config", ".params", ".md", ".csv", ".json", ".cuh", ".py", ".html"}


class _Origin(NamedTuple):
    kind: str
    card: str


def stale_files(files: Mapping[str, str], folder: Path) -> list[Path]:
    """Returns our files in the folder that are of another card, or that an export of this kind left over."""
    new = [origin for text in files.values() if (origin := _origin(text[:_START_CHARACTERS]))]
    kinds, cards = {origin.kind for origin in new}, {origin.card for origin in new}
    stale = []
    with suppress(OSError):
        for path in sorted(expanded(folder).iterdir()):
            old = None if path.name in files or path.suffix not in _SUFFIXES else _origin(_start_of(path))
            if old and new and (old.kind in kinds or old.card not in cards):
                stale.append(path)
    return stale


def stale_warning(files: Mapping[str, str], folder: Path) -> str:
    """Returns a sentence that names the stale files, or nothing if there are none."""
    names = ", ".join(path.name for path in stale_files(files, folder))
    return names and (
        f"{folder} also holds files of an earlier export, which do not belong with this one: {names}. "
        "Delete them, or export into an empty folder."
    )


def _start_of(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8", errors="replace") as stream:
                return stream.read(_START_CHARACTERS)
    return ""


def _origin(start: str) -> _Origin | None:
    for kind, pattern in _STARTS.items():
        if found := pattern.match(start):
            card = html.unescape(found[1])
            with suppress(ValueError):
                card = json.loads(card) if kind == "json" else card
            # Each format escapes the name in its own way, but all keep its letters and digits.
            return _Origin(kind, re.sub(r"[^A-Za-z0-9]", "", card))
    return None
