"""The workloads' cycles on a card, as an atlas holds them."""

from dataclasses import dataclass

from gematlas.atlas_data.model.atlas import Atlas

RECORD = "bench"


@dataclass(frozen=True)
class Timing:
    cycles: float
    """The median of the samples, in SM cycles, over all the workload's launches."""
    spread: float
    """One standard deviation of the samples."""
    samples: int
    digest: str
    """The workload's, when it was timed."""
    counted: float | None = None
    """Nsight Compute's cycles, if it was asked."""


def cycles_key(workload: str) -> str:
    return f"{RECORD}.{workload}.cycles"


def counted_key(workload: str) -> str:
    return f"{RECORD}.{workload}.counted"


def timings(atlas: Atlas) -> dict[str, Timing]:
    """By workload. One that was not timed, or is inconclusive, is absent."""
    if RECORD not in atlas.records:
        return {}
    record, found = atlas.records[RECORD], {}
    for name, samples in record.evidence.items():
        if atlas.knows(key := cycles_key(name)):
            found[name] = Timing(
                float(record.findings[key].value),
                record.findings[key].uncertainty or 0.0,
                len(samples.data),
                str(record.parameters.get(name, "")),
                atlas.value_or(counted_key(name), None),
            )
    return found
