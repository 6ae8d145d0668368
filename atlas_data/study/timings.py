"""Reads the workloads' cycles on a card from its atlas."""

from dataclasses import dataclass

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.schema import WORKLOAD_COUNTED, WORKLOAD_CYCLES

RECORD = "bench"


@dataclass(frozen=True)
class Timing:
    cycles: float
    """The median of the samples, in SM cycles, over all the workload's launches."""
    spread: float
    """One standard deviation of the samples."""
    samples: int
    """It is 0 in the atlas inside a study, which keeps the digests but not the samples."""
    digest: str
    """The digest that the workload had when it was timed."""
    counted: float | None = None
    """Nsight Compute's cycles, if they were collected."""


def timings(atlas: Atlas) -> dict[str, Timing]:
    """Returns each workload's timing, leaving out those that were not timed or are inconclusive."""
    if RECORD not in atlas.records:
        return {}
    record, found = atlas.records[RECORD], {}
    for name in dict.fromkeys([*record.evidence, *record.parameters]):
        if atlas.knows(key := WORKLOAD_CYCLES(name)):
            found[name] = Timing(
                float(record.findings[key].value),
                record.findings[key].uncertainty or 0.0,
                len(record.evidence[name].data) if name in record.evidence else 0,
                str(record.parameters.get(name, "")),
                atlas.value_or(WORKLOAD_COUNTED(name), None),
            )
    return found
