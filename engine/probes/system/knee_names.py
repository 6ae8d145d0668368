"""Names the knees of the footprint curves. A plateau is named only after a level that it matches."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.engine.measure.knees import halfway, plateaus

_LEVELS = {"l1": "L1", "l2": "L2", "far_l2": "far L2"}
_TOLERANCE = 1.15
"""A plateau may differ by this factor from its level's own figure, which comes from other SMs and pages."""
_MAX_RAMP = 3
"""Even under a random set index, a cache misses nearly always at this multiple of its knee."""
_MAX_KNEE_RATIO = 2
"""The knees of one cache in two curves lie within this factor. Different caches differ by far more."""


class Curve(NamedTuple):
    keys: schema.Family[float]
    footprints: NDArray[Any]
    values: NDArray[Any]
    evidence: str

    def knee(self, level: str, point: int | None, method: str = "") -> dict[str, Finding]:
        if point is None:
            return self.keys(level).inconclusive(
                f"the curve shows no step out of {_LEVELS[level]}", self.evidence
            )
        method = method or f"The largest footprint tried at which the curve holds its {_LEVELS[level]} level."
        step = self.footprints[point + 1] - self.footprints[point]
        return self.keys(level).inferred(self.footprints[point], method, self.evidence, uncertainty=step)

    def lacking(self, level: str, key: str) -> dict[str, Finding]:
        return self.keys(level).inconclusive(f"no plateau can be named without {key}", self.evidence)

    def plateau_between(self, low: float, high: float, next_level: float) -> tuple[slice, slice] | None:
        """Returns the last plateau between two latencies that leads to the next level, and its successor."""
        for level, following in reversed(list(pairwise(plateaus(self.values)))):
            own, knee = np.median(self.values[level]), self.footprints[level.stop - 1]
            soon_after = self.values[(self.footprints > knee) & (self.footprints <= _MAX_RAMP * knee)]
            rises = np.median(self.values[following]) > own and (soon_after >= next_level / _TOLERANCE).any()
            if rises and low / _TOLERANCE <= own <= high * _TOLERANCE:
                return level, following
        return None


def latency_knees(curve: Curve, known: Atlas) -> dict[str, Finding]:
    """Matches the plateaus to the latencies of the `latency` probe."""
    if not known.knows(schema.L1_LATENCY):
        return curve.lacking("l1", schema.L1_LATENCY) | curve.lacking("l2", schema.L1_LATENCY)
    l1 = known.value(schema.L1_LATENCY)
    in_l1 = curve.plateau_between(l1, l1, l1)
    findings = curve.knee("l1", in_l1[0].stop - 1 if in_l1 else None)
    for key in (schema.L2_LATENCY_NEAR, schema.DRAM_LATENCY_NEAR):
        if not known.knows(key):
            return findings | curve.lacking("l2", key)

    near, dram = known.value(schema.L2_LATENCY_NEAR), known.value(schema.DRAM_LATENCY_NEAR)
    far, far_dram = known.value_or(schema.L2_LATENCY_FAR, near), known.value_or(schema.DRAM_LATENCY_FAR, dram)
    if not known.knows(schema.L2_LATENCY_COPY):
        # Without copies, near and far hits mix in one plateau, which lasts until all of L2 is full.
        in_l2 = curve.plateau_between(near, far, dram)
        return findings | curve.knee("l2", in_l2[0].stop - 1 if in_l2 else None)
    in_l2 = curve.plateau_between(near, known.value(schema.L2_LATENCY_COPY), min(far, dram))
    findings |= curve.knee("l2", in_l2[0].stop - 1 if in_l2 else None)
    # Once the reader's partition is full, its own lines come from DRAM, but far lines still hit at home.
    in_far = curve.plateau_between(min(far, dram), max(far, dram), (dram + far_dram) / 2)
    if in_far and in_l2 and in_far[0].start >= in_l2[0].stop:
        # That mix is too noisy to show where it ends.
        method = "The largest footprint tried at which the curve is nearer to far L2 than to DRAM."
        findings |= curve.knee("far_l2", halfway(curve.values, *in_far), method)
    return findings


def sm_bandwidth_knees(curve: Curve, of_latency: dict[str, Finding]) -> dict[str, Finding]:
    """Matches the knees to those of the latency curve, since one SM can read L2 as fast as L1."""
    ends = [level.stop - 1 for level in plateaus(curve.values)[:-1]]
    findings: dict[str, Finding] = {}
    for level, caches in (("l1", ["l1"]), ("l2", ["l2", "far_l2"])):
        knees = [of_latency.get(schema.LATENCY_KNEE(cache)) for cache in caches]
        if not (sizes := [knee.value for knee in knees if knee and knee.conclusive]):
            findings |= curve.lacking(level, schema.LATENCY_KNEE(level))
            continue
        low, high = min(sizes) / _MAX_KNEE_RATIO, max(sizes) * _MAX_KNEE_RATIO
        findings |= curve.knee(
            level, next((end for end in ends if low <= curve.footprints[end] <= high), None)
        )
    return findings


def card_bandwidth_knees(curve: Curve, known: Atlas) -> dict[str, Finding]:
    """Matches the plateaus to the L2 read rate of the `bandwidth` probe."""
    if not known.knows(schema.L2_READ_BANDWIDTH):
        return curve.lacking("l2", schema.L2_READ_BANDWIDTH)
    time = 1 / known.value(schema.L2_READ_BANDWIDTH)
    in_l2 = curve._replace(values=1 / curve.values).plateau_between(time, time, time)
    return curve.knee("l2", in_l2[0].stop - 1 if in_l2 else None)
