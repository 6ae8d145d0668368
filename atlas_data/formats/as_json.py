"""Exports an atlas as JSON, with everything but the raw evidence."""

import json
import math
from dataclasses import asdict
from typing import Any

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array


def json_files(atlas: Atlas) -> dict[str, str]:
    maps = {
        probe: {name: _described(array) for name, array in record.maps.items()}
        for probe, record in atlas.records.items()
        if atlas.is_current(probe)
    }
    return {
        "atlas.json": json.dumps(summary(atlas), indent=2) + "\n",
        "maps.json": json.dumps(_finite({**_heading(atlas), "maps": maps})) + "\n",
    }


def summary(atlas: Atlas) -> dict[str, Any]:
    """Returns the card, the findings and the way in which each probe was run."""
    findings = {
        key: {**asdict(finding), "status": finding.status.value, "simulated": atlas.card.simulated}
        for key, finding in atlas.findings.items()
    }
    probes = {
        name: {
            "current": atlas.is_current(name),
            "parameters": dict(record.parameters),
            "conditions": dict(record.conditions),
        }
        for name, record in atlas.records.items()
    }
    document: dict[str, Any] = _finite(
        {**_heading(atlas), "card": asdict(atlas.card), "findings": findings, "probes": probes}
    )
    return document


def _heading(atlas: Atlas) -> dict[str, Any]:
    card = atlas.card
    return {"title": card.title, "simulated": card.simulated, "hypothetical": card.hypothetical}


def _described(array: Array) -> dict[str, Any]:
    return {
        "axes": array.axes,
        "unit": array.unit,
        "description": array.description,
        "data": array.data.tolist(),
    }


def _finite(value: Any) -> Any:
    """Replaces NaN and infinity by null, since JSON has neither."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
