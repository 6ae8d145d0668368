"""Stores the atlas that a study was made on, without its raw evidence, as arrays of the study's record."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields
from typing import Any

import numpy as np

from gematlas.atlas_data.model.atlas import STUDIES, Atlas
from gematlas.atlas_data.model.bounds import check_atlas
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Finding, Status
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array

_MAP = "map."
_RUN_FIELDS = ("probe", "run", "inputs", "parameters", "conditions")


def basis_arrays(atlas: Atlas) -> dict[str, Array]:
    records = [record for name, record in atlas.records.items() if name not in STUDIES]
    runs = [{name: getattr(record, name) for name in _RUN_FIELDS} for record in records]
    findings = [
        {"probe": record.probe, "key": key, **asdict(finding)}
        for record in records
        for key, finding in record.findings.items()
    ]
    maps = {
        f"{_MAP}{record.probe}.{name}": array for record in records for name, array in record.maps.items()
    }
    return {
        "card": _as_json([asdict(atlas.card)], "card", "The card that the study was made on"),
        "probes": _as_json(runs, "probe", "The runs that its atlas held then"),
        "findings": _as_json(findings, "finding", "Their findings"),
        **maps,
    }


def read_basis(arrays: Mapping[str, Array]) -> Atlas:
    (card,) = _from_json(arrays["card"])
    major, minor = card["compute_capability"]
    card["compute_capability"] = (int(major), int(minor))
    card.setdefault("hypothetical", False)
    findings: dict[str, dict[str, Finding]] = {}
    for stored in _from_json(arrays["findings"]):
        stored["status"] = Status(stored["status"])
        findings.setdefault(stored["probe"], {})[stored["key"]] = _checked(Finding, stored)
    maps: dict[str, dict[str, Array]] = {}
    for name, array in arrays.items():
        if name.startswith(_MAP):
            _, probe, own_name = name.split(".", 2)
            maps.setdefault(probe, {})[own_name] = array
    records = {}
    for run in _from_json(arrays["probes"]):
        probe = str(run["probe"])
        records[probe] = Record(
            probe,
            findings.get(probe, {}),
            maps=maps.get(probe, {}),
            parameters=dict(run["parameters"]),
            conditions=dict(run["conditions"]),
            inputs=dict(run["inputs"]),
            run=str(run["run"]),
        )
    atlas = Atlas(_checked(Card, card), records)
    check_atlas(atlas)
    return atlas


def _checked(kind: type[Any], stored: Mapping[str, Any]) -> Any:
    """Builds a dataclass from stored fields. One that has a default may be absent from an older study."""
    present = [field for field in fields(kind) if field.name in stored or field.default is MISSING]
    for field in present:
        if field.type in (str, int, bool) and not isinstance(stored[field.name], field.type):
            raise TypeError(f"its {field.name} is not of type {field.type.__name__}")
    return kind(**{field.name: stored[field.name] for field in present})


def _as_json(documents: list[dict[str, Any]], axis: str, description: str) -> Array:
    texts = [json.dumps(document, default=_plain) for document in documents]
    return Array(np.array(texts, str), (axis,), "", f"{description}, as JSON.")


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.item()


def _from_json(array: Array) -> list[dict[str, Any]]:
    return [json.loads(text) for text in array.data.tolist()]
