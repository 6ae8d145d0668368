"""Cross-checks a bench with Nsight Compute's cycles. Run as a module, this is the profiled program."""

import sys
from collections.abc import Sequence

import numpy as np

from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema import WORKLOAD_COUNTED
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.engine.measure.nsight import OUR_FAILURE, profile
from gematlas.engine.workloads.catalogue import workloads_named
from gematlas.engine.workloads.stopwatch import open_stopwatch, prepare
from gematlas.engine.workloads.workload import Workload

_COUNTER = "gpc__cycles_elapsed.max"
_RUNS = 5
_METHOD = f"Median of Nsight Compute's {_COUNTER}, with its flush of the caches, at unchanged clocks."


def with_counts(record: Record, workloads: Sequence[Workload], device: str) -> Record:
    """Adds the profiler's cycles. Raises UnsupportedError where counters cannot be read."""
    launches = [len(workload.case().launches) for workload in workloads]
    program = [__name__, device, *(workload.name for workload in workloads)]
    (counts,) = profile(program, ["--cache-control", "all"], [_COUNTER], _RUNS * sum(launches))
    findings, evidence = dict(record.findings), dict(record.evidence)
    for workload, own in zip(
        workloads, np.split(np.array(counts), _RUNS * np.cumsum(launches)), strict=False
    ):
        runs, name = own.reshape(_RUNS, -1).sum(axis=1), f"{workload.name}.counted"
        evidence[name] = Array(runs, ("run",), "cycles", f"{_COUNTER}, summed over the launches")
        findings[WORKLOAD_COUNTED(workload.name)] = measured(
            int(np.median(runs)), "cycles", _METHOD, name, uncertainty=round(runs.std(), 1)
        )
    return Record(
        record.probe, findings, evidence, parameters=record.parameters, conditions=record.conditions
    )


def _profiled(device: str, *names: str) -> None:
    try:
        stopwatch, workloads = open_stopwatch(device), workloads_named(names)
        prepare(stopwatch, [workload.source for workload in workloads])
        for workload in workloads:
            stopwatch.run(workload.source, workload.case(), _RUNS)
    except GemAtlasError as error:
        sys.exit(f"{OUR_FAILURE}{error}")


if __name__ == "__main__":
    _profiled(*sys.argv[1:])
