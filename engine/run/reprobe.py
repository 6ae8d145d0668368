"""Checks findings that make no predictions, by running their probe again on fresh samples."""

from dataclasses import replace
from typing import Any

import numpy as np

from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict, predicted
from gematlas.engine.measure.probe import Probe
from gematlas.engine.run.runner import infer

TIMING_TOLERANCE = 0.1
"""Latencies and bandwidths repeat within a few per cent on an idle card, so a tenth is a real change."""


def reprobe_check(probe: Probe[Any]) -> Check:
    """Passes if every conclusive finding repeats: timings within the tolerance, and all others exactly."""

    def run(subject: Subject) -> Verdict:
        atlas = subject.context.atlas
        record = atlas.records[probe.name]
        evidence = probe.measure(subject.context, probe.configure_as_stored(record.parameters))
        fresh = infer(probe, evidence, atlas).findings
        stated = {key: found.value for key, found in record.findings.items() if found.conclusive}
        differing = [key for key in stated if key not in fresh or not _same(stated[key], fresh[key].value)]
        verdict = predicted(len(stated) - len(differing), len(stated), 1.0, "findings")
        if verdict.outcome is Outcome.FAILED:
            return replace(verdict, detail=f"these came out differently: {', '.join(differing)}")
        return verdict

    return Check(probe.repeat_check, (*probe.needs, probe.finds[0]), run)


def _same(stated: Any, fresh: Any) -> bool:
    if isinstance(stated, float) and fresh is not None:
        return bool(np.isclose(fresh, stated, rtol=TIMING_TOLERANCE))
    return bool(stated == fresh)
