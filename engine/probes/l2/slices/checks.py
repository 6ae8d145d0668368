"""Checks of the slice hash: by timing fresh lines, and by the profiler's counters."""

from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict, predicted
from gematlas.engine.probes.l2.slices.counters import check_counters
from gematlas.engine.probes.l2.slices.hash_check import TARGET, check_hash


def _by_timing(subject: Subject) -> Verdict:
    return predicted(*check_hash(subject.context), TARGET, "lines of a new allocation")


def _by_counters(subject: Subject) -> Verdict:
    found = check_counters(subject.path, subject.device_name)
    detail = (
        f"{found.single} of {len(found.shares)} predicted slices are single to the counters "
        f"(lowest max/sum {min(found.shares.values()):.4f}; two together give {found.control:.4f})"
    )
    outcome = Outcome.PASSED if found.passed else Outcome.FAILED
    return Verdict(outcome, detail, found.single / len(found.shares), len(found.shares))


SLICE_HASH_CHECKS = [
    Check("l2.slice_hash", ("l2.slice_hash",), _by_timing),
    Check("l2.slice_hash.counters", ("l2.slice_hash",), _by_counters, guarded=False),
]
