"""Formats a comparison, in the same way for the terminal and the window."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import h5py

from gematlas.app.support.formatting import NO_VALUE, format_quantity, format_value
from gematlas.atlas_data import Atlas, Finding
from gematlas.atlas_data.analysis.comparison.against_mt4g import compare_with_mt4g
from gematlas.atlas_data.analysis.comparison.atlases import compare_atlases
from gematlas.atlas_data.analysis.comparison.rows import Comparison, Row, Verdict
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.formats.mt4g import Mt4g, read_mt4g
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.text import one_line

_COUNTED = {Verdict.UNLIKE: "not comparable", Verdict.DIFFERS: "different", Verdict.SAME: "the same"}


def read_other(source: str | Path) -> Atlas | Mt4g:
    """Reads a file that holds either an atlas or an MT4G result."""
    path = atlas_files.resolve(source)
    try:
        is_atlas = path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path)
    except OSError:
        is_atlas = True
    return atlas_files.load(path) if is_atlas else read_mt4g(path)


def compare(atlas: Atlas, other: Atlas | Mt4g) -> Comparison:
    """Compares two cards, and sorts the differences to the top."""
    found = compare_atlases(atlas, other) if isinstance(other, Atlas) else compare_with_mt4g(atlas, other)
    return replace(found, rows=sorted(found.rows, key=lambda row: list(Verdict).index(row.verdict)))


def tally(comparison: Comparison) -> str:
    counts = (f"{count} {_COUNTED.get(kind, kind)}" for kind, count in comparison.counts.items() if count)
    return ", ".join(counts) + "."


def warning(comparison: Comparison) -> str:
    sides = {"first": comparison.first, "second": comparison.second}
    twins = " and the ".join(place for place, side in sides.items() if side.simulated)
    edited = " and the ".join(place for place, side in sides.items() if side.hypothetical)
    sentences = [f"SIMULATED: the {twins} came from a software twin, not from a card."] * bool(twins)
    sentences += [f"HYPOTHETICAL: the {edited} came from an edit, not from a card."] * bool(edited)
    return " ".join(sentences)


def cells(row: Row) -> list[str]:
    """Returns the text of a row: the finding, both values, the change, the verdict and the note."""
    values = [_value(row.first), "over " * row.lower_bound + _value(row.second)]
    if row.verdict is Verdict.DIFFERS and values[0] == values[1] and row.first and row.first.unit == "B":
        values = [f"{finding.value} B" for finding in (row.first, row.second) if finding]
    if row.verdict is Verdict.UNLIKE and row.first and row.first.raw is not None:
        values[0] += f" (raw {format_quantity(row.first.raw, '')})"
    change = "" if row.change is None else f"{float(f'{100 * row.change:.2g}'):+g}%"
    return [one_line(cell) for cell in (row.key, *values, change, row.verdict, row.note)]


def _value(finding: Finding | None) -> str:
    if finding is None:
        return NO_VALUE
    if not (finding.conclusive and finding.uncertainty):
        return format_value(finding)
    spread = finding.uncertainty if finding.unit == "B" else float(f"{finding.uncertainty:.2g}")
    if finding.unit == "B":
        return f"{format_value(finding)} ± {format_quantity(spread, 'B')}"
    return f"{format_quantity(finding.value, '')} ± {format_quantity(spread, finding.unit)}"


def as_document(comparison: Comparison) -> dict[str, Any]:
    rows = {
        row.key: {
            "verdict": row.verdict.value,
            "first": _side(row.first, False),
            "second": _side(row.second, row.lower_bound),
            "change": row.change,
            "note": row.note,
            "mt4g_path": row.path or None,
        }
        for row in comparison.rows
    }
    return {
        "first": comparison.first._asdict(),
        "second": comparison.second._asdict(),
        "notes": list(comparison.notes),
        "counts": {verdict.value: count for verdict, count in comparison.counts.items()},
        "findings": rows,
    }


def _side(finding: Finding | None, lower_bound: bool) -> dict[str, Any] | None:
    if finding is None:
        return None
    fields = {name: asdict(finding)[name] for name in ("value", "unit", "uncertainty", "raw", "reason")}
    return {**fields, "status": finding.status.value, "lower_bound": lower_bound}


def as_table(comparison: Comparison, rows: list[Row]) -> Table:
    """Returns the rows as a table for CSV, with unrounded values."""
    fields = ("value", "unit", "uncertainty")
    columns = [f"{place}_{name}" for place in ("first", "second") for name in ("card", *fields)]
    lines = [
        [
            row.key,
            *(comparison.first.title, *(getattr(row.first, name, None) for name in fields)),
            *(comparison.second.title, *(getattr(row.second, name, None) for name in fields)),
            *(row.lower_bound, row.verdict.value, row.note),
        ]
        for row in rows
    ]
    return Table("comparison", ["finding", *columns, "second_is_lower_bound", "verdict", "note"], lines)
