"""Reads the result files of MT4G, a tool that measures the memory of NVIDIA and AMD GPUs."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gematlas.atlas_data.model.finding import Finding, Status, inconclusive
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.text_files import TextFileError, read_text
from gematlas.atlas_data.util.units import GIB, KIB, MIB, format_bytes

_MAX_FILE_BYTES = 64 * MIB
_MIN_CONFIDENCE = 0.5
"""MT4G itself uses a result only if its confidence is above this."""
_CONSTANT_BANK = 64 * KIB
"""MT4G cannot look beyond this. For a larger cache it writes one byte more, at confidence 0."""
_VALUE_FIELDS = ("mean", "size", "value", "measuredBandwidth")
"""Where a quantity has its value. Since MT4G 1.2 a bandwidth has the last of these, in GiB/s, and no unit."""
_OLD_CSV_START = re.compile(r'[\s"]*[A-Z0-9_.]+_(?:INFORMATION|CACHE|MEMORY)"?\s*[;,\t]')
_UNITS: dict[str, tuple[str, float]] = {
    "bytes": ("B", 1),
    "cycles": ("cycles", 1),
    "bit": ("bit", 1),
    "khz": ("MHz", 1e-3),
    "gib/s": ("GB/s", GIB / 1e9),
}


class Mt4gError(GemAtlasError):
    """A file cannot be read as an MT4G result."""


@dataclass(frozen=True)
class Mt4g:
    name: str
    nvidia: bool
    """It is also true if the file names no vendor."""
    findings: Mapping[str, Finding]
    """They are named by their paths in the file, such as `memory.l1.latency`, and have an atlas's units."""
    lower_bounds: frozenset[str]
    """The findings whose true value is greater than the one given."""
    unreadable: frozenset[str] = frozenset()
    """The quantities whose value is in no field that is known. Their findings are inconclusive."""


def read_mt4g(path: Path) -> Mt4g:
    document = _document(path)
    general = document.get("general") if isinstance(document, dict) else None
    if not (isinstance(general, dict) and isinstance(document.get("memory"), dict)):
        exported = isinstance(document, dict) and "findings" in document
        raise Mt4gError(
            f"{path} is a JSON export of an atlas. Give the atlas itself."
            if exported
            else f'{path} is JSON, but no MT4G result, which has the objects "general" and "memory".'
        )
    findings, bounds, unreadable = {}, set(), set()
    for section in ("general", "compute", "memory"):
        for key, entry in _entries(section, document.get(section, {})):
            if isinstance(entry, dict) and not entry.keys() & _VALUE_FIELDS:
                findings[key] = inconclusive("its form is not one that GemAtlas knows")
                unreadable.add(key)
                continue
            try:
                findings[key] = _finding(entry)
            except (ValueError, OverflowError) as error:
                raise Mt4gError(f"{path}: cannot read {key}: {error}.") from error
            if isinstance(entry, dict) and not findings[key].conclusive and _exceeds_constant_bank(entry):
                method = f"No step up to {format_bytes(_CONSTANT_BANK)}, which is as far as MT4G can look."
                findings[key] = Finding(_CONSTANT_BANK, "B", Status.MEASURED, method)
                bounds.add(key)
    name, vendor = (one_line(general.get(key) or "").strip() for key in ("name", "vendor"))
    for key in ("general.name", "general.vendor"):
        findings.pop(key, None)
    nvidia = _folded(vendor) in ("", "nvidia")
    return Mt4g(name or "Unnamed card", nvidia, findings, frozenset(bounds), frozenset(unreadable))


def _document(path: Path) -> Any:
    try:
        text = read_text(path, _MAX_FILE_BYTES)
        if not text.strip():
            raise ValueError("it is empty")
        if _OLD_CSV_START.match(text):
            raise Mt4gError(
                f"{path} is the old CSV of MT4G 0.1, which cannot be compared. "
                "Run MT4G 1.0 or later, which writes JSON."
            )
        return json.loads(text, object_pairs_hook=_without_repeats)
    except TextFileError as error:
        raise Mt4gError(f"{error} Give an atlas or an MT4G result.") from error
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno} is not JSON ({error.msg})"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise Mt4gError(f"{path} is neither an atlas nor an MT4G result: {problem}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if entries.setdefault(key, value) != value and value == value:
            raise ValueError(f'"{key}" stands twice in one object, with different values')
    return entries


def _entries(key: str, node: Any) -> Iterator[tuple[str, Any]]:
    """Yields each quantity and each plain value below a node, with its path."""
    if isinstance(node, dict) and node.keys() == {"major", "minor"}:
        yield key, ".".join(str(node[part]).removesuffix(".0") for part in ("major", "minor"))
    elif isinstance(node, dict) and not _is_quantity(node):
        for name, child in node.items():
            yield from _entries(f"{key}.{name}", child)
    else:
        yield key, node


def _is_quantity(node: dict[str, Any]) -> bool:
    """Tells a quantity from a cache, whose "size" is an object of its own."""
    return any(name in node and not isinstance(node[name], dict) for name in ("unit", *_VALUE_FIELDS))


def _finding(entry: Any) -> Finding:
    if not isinstance(entry, dict):
        if isinstance(entry, list):
            entry = [" ".join(map(str, item)) if isinstance(item, list) else str(item) for item in entry]
        if entry is None or (isinstance(entry, float) and not math.isfinite(entry)):
            return inconclusive("MT4G gives no value")
        whole = isinstance(entry, float) and entry.is_integer()
        return Finding(int(entry) if whole else entry, "", Status.DRIVER)
    if "measuredBandwidth" in entry:
        # The other fields are the parameters of the launch. A sweep in which nothing ran leaves a 0.
        entry = {"unit": entry.get("unit", "GiB/s"), "value": _number(entry["measuredBandwidth"]) or None}
    if not isinstance(entry.get("unit"), str):
        raise ValueError("it has no unit")
    unit, factor = _UNITS.get(_folded(entry["unit"]), (entry["unit"], 1))
    value = _number(next(entry[name] for name in _VALUE_FIELDS if name in entry))
    confidence, spread = _number(entry.get("confidence", 1)), _number(entry.get("stdev"))
    if value is None:
        return inconclusive("MT4G gives no value")
    if confidence is None or confidence <= _MIN_CONFIDENCE:
        return inconclusive(
            f"MT4G's confidence in {value:.10g} {entry['unit']} is only {confidence or 0:.2g}"
        )
    scaled = round(value * factor, 6)
    timed = "method" in entry or unit in ("cycles", "GB/s")
    whole = scaled == int(scaled) and unit not in ("cycles", "GB/s")
    finding = Finding(
        int(scaled) if whole else float(scaled), unit, Status.MEASURED if timed else Status.DRIVER
    )
    return finding if spread is None else replace(finding, uncertainty=spread * factor)


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().strip(" .")


def _exceeds_constant_bank(entry: dict[str, Any]) -> bool:
    return _number(entry.get("size")) == _CONSTANT_BANK + 1 and _number(entry.get("confidence")) == 0


def _number(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{json.dumps(value)[:40]} stands where MT4G writes a number")
    return value if math.isfinite(value) else None
