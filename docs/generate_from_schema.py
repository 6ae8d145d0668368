"""Writes reference/findings.md from the schema, reference/patterns.md from the patterns, and the glossary.

Run it after changing one of them: python docs/generate_from_schema.py
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.glossary import GLOSSARY
from gematlas.atlas_data.model.schema.domains import Domain, Kind
from gematlas.engine.traffic.patterns import PATTERNS
from gematlas.engine.traffic.patterns.pattern import MAX_BLOCKS, MAX_REQUESTS

_DOCS = Path(__file__).parent
_MARKER = "<!-- This page is written by `python docs/generate_from_schema.py`. -->"
_KINDS = {Kind.WHOLE: "integer", Kind.REAL: "number", Kind.TEXT: "text", Kind.FLAG: "true or false"}
_MAX_SHOWN_LIMIT = 1 << 16
"""A larger limit only guards against damaged files, and would tell a reader nothing."""


def current_pages() -> dict[Path, str]:
    return {
        _DOCS / "reference" / "findings.md": _findings_page(),
        _DOCS / "reference" / "patterns.md": _patterns_page(),
        _DOCS / "guide" / "glossary.md": _glossary(),
    }


def _glossary() -> str:
    rows = [(f"**{term.name}**", term.definition) for term in GLOSSARY]
    return _page("# Glossary", _MARKER, _table(("Term", "Meaning"), rows))


def _patterns_page() -> str:
    parts = [
        "# Patterns",
        _MARKER,
        "A pattern stands for a kernel in [`gematlas explain`](../guide/kernels.md). Write its name, and "
        "then any parameters that differ from the defaults: `gemm:m=8192:tile=128,256,64:group=8`. `--sweep` "
        f"takes any parameter. A pattern may have {MAX_BLOCKS:,} blocks and make {MAX_REQUESTS:,} requests, "
        "and its arrays must fit in the card's memory. Each array starts on a page.",
    ]
    for name, pattern in PATTERNS.items():
        rows = [
            (
                f"`{key}`",
                f"`{pattern().values()[key]}`",
                each.meaning + "".join(f" `{choice}`" + "," for choice in each.choices).rstrip(","),
                "yes" if each.advice else "",
            )
            for key, each in pattern.parameters().items()
        ]
        columns = ("Parameter", "Default", "Meaning", "Advice tries it")
        parts += [f"## `{name}`: {pattern.title}", pattern.summary, _table(columns, rows)]
    return _page(*parts)


def _findings_page() -> str:
    parts = [
        "# Findings and maps",
        _MARKER,
        "These are the keys that `gematlas show` prints and `Atlas.findings` holds. An atlas has those of "
        "the probes that were run on its card. A key never changes once it is released. "
        "[Results](results.md) has the values for the bundled cards.",
    ]
    for group in schema.Group:
        rows = [_finding_row(key, key) for key in schema.KEYS.values() if key.group is group]
        rows += [_family_row(family) for family in schema.FAMILIES if family.group is group]
        if rows:
            parts += [f"## {group}", _table(("Key", "Title", "Type", "Unit", "Probe", "Meaning"), rows)]
    maps = [
        (f"`{key.probe}`", f"`{key}`", " × ".join(key.axes), key.unit, key.meaning)
        for key in sorted(schema.MAPS.values(), key=lambda key: key.probe)
    ]
    parts += [
        "## Maps",
        "A map is an array that a probe infers. "
        "The [file](file-format.md) holds it as `/probes/PROBE/maps/NAME`.",
        _table(("Probe", "Name", "Axes", "Unit", "Meaning"), maps),
    ]
    return _page(*parts)


def _finding_row(name: str, key: schema.Key[Any] | schema.Family[Any]) -> tuple[str, ...]:
    return f"`{name}`", key.label, _type(key.domain), key.unit, key.probe and f"`{key.probe}`", key.meaning


def _family_row(family: schema.Family[Any]) -> tuple[str, ...]:
    """Writes the variable parts of the key in capitals, and lists their values."""
    capitals = {part: part.upper() for part in family.parts}
    *cells, meaning = (cell.format_map(capitals) for cell in _finding_row(family.template, family))
    for part, values in family.parts.items():
        if not isinstance(values, str):
            meaning += f" {part.upper()} is one of {', '.join(f'`{value}`' for value in values)}."
    return *cells, meaning


def _type(domain: Domain[Any]) -> str:
    text = _KINDS[domain.kind]
    if math.isfinite(domain.low) and domain.high <= _MAX_SHOWN_LIMIT:
        text += f", {domain.low:,} to {domain.high:,}"
    return f"list: {text}" if domain.shape else text


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _page(*parts: str) -> str:
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text, "utf-8")
