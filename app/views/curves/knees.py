"""The knees of a curve, named so that no two share a name."""

from typing import NamedTuple

from gematlas.app.views.curves.sources import Curve
from gematlas.atlas_data import Atlas, Finding
from gematlas.atlas_data.model import schema

_NAMES: dict[str, str] = {
    schema.LATENCY_KNEE("l1"): "L1 hits end",
    schema.LATENCY_KNEE("l2"): "Near L2 hits end",
    schema.LATENCY_KNEE("far_l2"): "Far L2 hits end",
    schema.SM_BANDWIDTH_KNEE("l1"): "One SM's L1 rate ends",
    schema.SM_BANDWIDTH_KNEE("l2"): "One SM's L2 rate ends",
    schema.CARD_BANDWIDTH_KNEE("l2"): "Full L2 rate ends",
    schema.INSTRUCTION_KNEE("l1"): "Instruction L1 hits end",
    schema.INSTRUCTION_KNEE("gcc"): "GCC hits end",
}
"""A knee is where a behaviour ends, which is not the size of a cache."""


class Knee(NamedTuple):
    name: str
    finding: Finding


def knees_of(atlas: Atlas, curve: Curve) -> list[Knee]:
    """Returns the conclusive knees from left to right, and then the inconclusive ones."""
    knees = []
    for key, finding in atlas.findings.items():
        parts = schema.KNEE.match(key)
        if parts and parts["curve"] == curve.name:
            level = _in_words(parts["level"])
            name = f"{level} TLB reach" if schema.TLB_KNEE.match(key) else _NAMES.get(key, level)
            knees.append(Knee(name, finding))
    return sorted(knees, key=lambda knee: (not knee.finding.conclusive, knee.finding.value or 0))


def _in_words(level: str) -> str:
    """Turns `far_l2` into `far L2`."""
    words = level.split("_")
    return " ".join(word if word in ("far", "near") or len(word) > 3 else word.upper() for word in words)
