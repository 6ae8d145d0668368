"""Exports tables as CSV. Text is escaped so that a spreadsheet cannot take it for a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import TRACED_STUDY, Atlas
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.text import one_line

# Where decimals take a comma, a spreadsheet also starts a cell after a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")  # noqa: RUF001
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")
_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def of_card(self, title: str) -> "Table":
        """Adds the card to every row, so that a simulated row cannot be taken for a measurement."""
        return Table(self.name, ["card", *self.columns], [[title, *row] for row in self.rows])

    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows([_cell(value) for value in row] for row in (self.columns, *self.rows))
        # Without the mark, Excel reads anything beyond ASCII in the local code page.
        return text.getvalue() if text.getvalue().isascii() else _BYTE_ORDER_MARK + text.getvalue()


def _cell(value: Any) -> Any:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return value
    # A list keeps the space after its commas: 16,160 would be read as one number.
    return _as_text(", ".join(map(str, value)) if isinstance(value, list) else str(value))


@lru_cache(maxsize=64)
def _as_text(text: str) -> str:
    """Escapes a cell. The result is cached, since the card's name is in every row."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", one_line(text))


def csv_files(atlas: Atlas) -> dict[str, str]:
    tables = [findings_table(atlas, atlas.findings)]
    for probe, record in atlas.records.items():
        if atlas.is_current(probe):
            tables += [table.of_card(atlas.title_of(probe)) for table in _map_tables(record)]
    files: dict[str, str] = {}
    for table in tables:
        stem = file_stem(table.name)
        while f"{stem}.csv" in files:
            stem += "_"
        files[f"{stem}.csv"] = table.csv()
    return files


def file_stem(text: str) -> str:
    """Turns text from an atlas into a file name that cannot be a path."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower())[:100].strip("-") or "table"


def findings_table(atlas: Atlas, keys: Iterable[str]) -> Table:
    fields = ("value", "unit", "status", "uncertainty", "agreement", "held_out", "raw", "method", "reason")
    cards = {key: atlas.title_of(name) for name, record in atlas.records.items() for key in record.findings}
    rows = [
        [cards.get(key, atlas.card.title), key, *(getattr(atlas.findings[key], field) for field in fields)]
        for key in keys
    ]
    return Table("findings", ("card", "finding", *fields), rows)


def _map_tables(record: Record) -> Iterator[Table]:
    """Yields a table for each group of maps with the same axes, such as a curve and its footprints."""
    groups: dict[tuple[tuple[str, ...], tuple[int, ...]], dict[str, Array]] = {}
    # A file returns its maps in alphabetical order, and a table is named after its first column.
    first = (schema.SCORE_STEP, schema.SCORE_SUBSET, schema.STUDY_WORKLOAD) * (record.probe == TRACED_STUDY)
    for name, array in sorted(record.maps.items(), key=lambda item: item[0] not in first):
        groups.setdefault((array.axes, array.data.shape), {})[name] = array
    for (axes, shape), arrays in groups.items():
        if math.prod(shape):
            places = np.indices(shape).reshape(len(shape), math.prod(shape)).tolist()
            columns = [*places, *(_values(array) for array in arrays.values())]
            names = [f"{name} ({array.unit})" if array.unit else name for name, array in arrays.items()]
            headings = [*(f"{axis} index" for axis in axes), *names]
            yield Table(f"{record.probe}-{next(iter(arrays))}", headings, list(zip(*columns, strict=True)))


def _values(array: Array) -> list[Any]:
    data = array.data.ravel()
    # Through text, a single-precision 0.1 does not become 0.10000000149.
    return list((data.astype(str).astype(float) if data.dtype.kind == "f" else data).tolist())
