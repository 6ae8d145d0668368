"""Reads a table of the user's own traces and their cycles, as a spreadsheet or an editor saves it."""

import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gematlas.atlas_data.study.model import Group, Measurement
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import as_typed, typed_path
from gematlas.atlas_data.util.text_files import read_text
from gematlas.atlas_data.util.typed_numbers import parse_real, parse_size
from gematlas.engine.simulator.study.digests import digest_of
from gematlas.engine.simulator.study.subjects import TraceSubject
from gematlas.engine.workloads.catalogue import WORKLOADS

_COLUMNS = ("name", "trace", "cycles", "bytes")
_REQUIRED = _COLUMNS[:3]
_LISTING = "kernelslist.g"


class ManifestError(GemAtlasError):
    """A table of traces cannot be understood."""


def read_manifest(path: Path) -> list[TraceSubject]:
    found: dict[str, TraceSubject] = {}
    for number, row in _rows(path):
        try:
            if row["name"] in found or row["name"] in WORKLOADS:
                raise ManifestError(f"{row['name']} is already the name of a trace or a workload.")
            found[row["name"]] = _subject(row, path.parent)
        except (GemAtlasError, ValueError, OverflowError) as error:
            raise ManifestError(f"{path}, line {number}: {str(error).rstrip('.')}.") from error
        except OSError as error:
            raise ManifestError(f"{path}, line {number}: {error.filename}: {error.strerror}.") from error
    if not found:
        raise ManifestError(f"{path} lists no trace.")
    return list(found.values())


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    lines = (
        (number, line)
        for number, line in enumerate(read_text(path).split("\n"), start=1)
        if not re.fullmatch(r'"?#.*|[\s,;]*', as_typed(line))
    )
    delimiter, headings = _headings((line for _, line in lines), path)
    for number, line in lines:
        cells = _cells(line, delimiter)
        row = dict(zip(headings, cells, strict=False))
        if len(cells) > len(headings):
            raise ManifestError(
                f"{path}, line {number}: there are more cells than columns. "
                f"Put a cell that holds {delimiter!r} in double quotes."
            )
        if lacking := [column for column in _REQUIRED if not row.get(column)]:
            raise ManifestError(f"{path}, line {number}: its {lacking[0]} cell is empty.")
        # `1,234` without quotes would pass for 1 cycle, with 234 in the next column.
        after = cells[headings.index("cycles") :][:2]
        if delimiter in ", " and re.fullmatch(r"\d{1,3} \d{3}(\.\d+)?", " ".join(after)):
            raise ManifestError(f"{path}, line {number}: write {delimiter.join(after)} without a separator.")
        yield number, row


def _headings(lines: Iterator[str], path: Path) -> tuple[str, list[str]]:
    """Finds the delimiter and the row of headings. Any rows before it are taken for titles."""
    for line in lines:
        for delimiter in "\t;, ":
            headings = [as_typed(cell).lower() for cell in _cells(line, delimiter)]
            if set(_REQUIRED) <= set(headings) and all(headings.count(column) < 2 for column in _COLUMNS):
                return delimiter, headings
    raise ManifestError(f"{path} has no row that names, once each, the columns {', '.join(_REQUIRED)}.")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        line = " ".join(line.split()) if delimiter == " " else line
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:
        return [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _subject(row: Mapping[str, str], folder: Path) -> TraceSubject:
    name, cycles = row["name"], as_typed(row["cycles"])
    if not name.isprintable() or "/" in name:
        raise ManifestError("a name cannot hold a slash or an unprintable character.")
    if re.fullmatch(r"\d{1,3}\.\d{3}", cycles):
        raise ManifestError(f"{cycles} may hold a thousands separator. Write whole cycles, without one.")
    listing = _listing(folder / typed_path(row["trace"]))
    commands = read_text(listing).split()
    kernels = [listing.parent / command for command in commands if command.startswith("kernel")]
    if not kernels:
        raise ManifestError(f"{listing} lists no kernel.")
    moved = parse_size(row["bytes"]) if row.get("bytes") else 0
    measurement = Measurement(name, Group.TRACE, parse_real(cycles), bytes=moved, launches=len(kernels))
    return TraceSubject(measurement, listing.resolve(), TraceSubject.MARK + digest_of(listing, *kernels))


def _listing(trace: Path) -> Path:
    for candidate in (trace, trace / _LISTING, trace / "traces" / _LISTING):
        if candidate.is_file():
            return candidate
    raise ManifestError(f"{trace} is neither a {_LISTING} nor a folder with one.")
