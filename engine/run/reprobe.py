"""Checks of findings that predict nothing but themselves: their probe runs again, on fresh samples."""

from fnmatch import fnmatch
from typing import Any

import numpy as np

from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict, predicted
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import infer

_TIMING_TOLERANCE = 0.1


def reprobe_check(name: str, probe_name: str, *patterns: str) -> Check:
    """The conclusive findings that match must come again: timings within a tenth, all others exactly."""
    probe = PROBES[probe_name]

    def run(subject: Subject) -> Verdict:
        atlas = subject.context.atlas
        record = atlas.records[probe_name]
        settings = probe.configure({key: int(value) for key, value in record.parameters.items()})
        fresh = infer(probe, probe.measure(subject.context, settings), atlas).findings
        keys = [key for key in record.findings if atlas.knows(key) and any(fnmatch(key, p) for p in patterns)]
        differing = [key for key in keys if key not in fresh or not _same(atlas.value(key), fresh[key].value)]
        verdict = predicted(len(keys) - len(differing), len(keys), 1.0, "findings")
        if verdict.outcome is Outcome.FAILED:
            return Verdict(
                Outcome.FAILED,
                f"these came out differently: {', '.join(differing)}",
                verdict.agreement,
                len(keys),
            )
        return verdict

    return Check(name, (*probe.needs, probe.finds[0]), run)


def _same(stated: Any, fresh: Any) -> bool:
    if isinstance(stated, float) and fresh is not None:
        return bool(np.isclose(fresh, stated, rtol=_TIMING_TOLERANCE))
    return bool(stated == fresh)


CHECKS = [
    reprobe_check("l1.operators", "l1_operators", "l1.*"),
    reprobe_check("tlb", "tlb", "tlb.*"),
    reprobe_check("link", "links", "link.*"),
]
