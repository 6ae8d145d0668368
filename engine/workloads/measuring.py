"""The method by which workloads are timed.

Launches from a CUDA graph repeat to a few cycles, while those from a stream wait on the host's memory and
scatter by hundreds. But a stream's are what most programs make and profile. So each workload's own work
is timed in a graph, and a stream's cost of a launch, measured once over many, is added to it.
"""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.finding import Finding, inconclusive, measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema import LAUNCH_IN_GRAPH, LAUNCH_IN_STREAM, WORKLOAD_CYCLES
from gematlas.atlas_data.study.timings import RECORD
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.version import installed_version
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.guard import Guard
from gematlas.engine.measure.samples import estimate
from gematlas.engine.workloads.case import Case, WorkloadError, WrongOutputError, launch
from gematlas.engine.workloads.stamps import Gaps, gaps
from gematlas.engine.workloads.stopwatch import Stopwatch, prepare
from gematlas.engine.workloads.workload import TIMING_FILE, Workload, read_source

LAUNCH = "launch"
"""It takes the place of a workload's name in the keys of the launch costs."""

_RUNS = 64
_MAX_ATTEMPTS = 3
_PAUSES, _PAUSE_CYCLES = 32, 40_000
_METHOD = "Median gap between clock stamps around a run with cold caches, with a stream's cost of a launch."


def time_workloads(
    stopwatch: Stopwatch,
    workloads: Sequence[Workload],
    earlier: Record | None,
    progress: Callable[[float, str], None],
) -> Record:
    """Times workloads. If they will join the timings in `earlier`, they use its launch cost."""
    started, clock, timer = datetime.now(UTC), time.perf_counter(), _Timer(stopwatch)
    progress(0.0, "compiling")
    prepare(stopwatch, [read_source(TIMING_FILE), *(workload.source for workload in workloads)])
    findings: dict[str, Finding] = {}
    digests, timed = {}, {}
    for done, workload in enumerate(workloads):
        progress(done / len(workloads), workload.name)
        case = workload.case()
        digests[workload.name] = workload.digest(case)
        try:
            timed[workload.name] = timer.gaps(workload.source, case), len(case.launches)
        except InconclusiveError as error:
            findings[WORKLOAD_CYCLES(workload.name)] = inconclusive(str(error))
    if earlier and LAUNCH_IN_STREAM in earlier.findings and earlier.parameters.keys() - timed.keys():
        costs: dict[str, Finding] = {
            key: earlier.findings[key] for key in (LAUNCH_IN_STREAM, LAUNCH_IN_GRAPH)
        }
        evidence = {LAUNCH: earlier.evidence[LAUNCH]}
    else:
        # This comes last, because graphs that are made after many stream launches are noisier.
        costs, evidence = _launch_costs(timer)
    for name, (found, launches) in timed.items():
        cycles = found.work(launches) + launches * costs[LAUNCH_IN_STREAM].value
        evidence[name] = Array(cycles.astype(np.float32), ("run",), "cycles", "The cycles of each run")
        findings[WORKLOAD_CYCLES(name)] = _median(cycles, _METHOD, name, raw=float(np.median(found.full)))
    conditions = {
        **timer.guard.conditions(),
        "disturbed": timer.disturbed,
        "gematlas": installed_version(),
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(time.perf_counter() - clock, 3),
    }
    return Record(RECORD, costs | findings, evidence, parameters=digests, conditions=conditions)


class _Timer:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch, self.guard = stopwatch, Guard(stopwatch.device)
        self.disturbed = ""
        """The first disturbance that the guard accepted."""

    def gaps(self, source: str, case: Case, *, in_graph: bool = True) -> Gaps:
        """Times a case. An idle card's clock is slow, so the first attempt may only warm it up."""
        for _ in range(_MAX_ATTEMPTS):
            stamps, outputs = self.guard.run(partial(self._stopwatch.time, source, case, _RUNS, in_graph))
            self.disturbed = self.disturbed or str(self.guard.conditions()["disturbed"])
            try:
                case.check(outputs)
                return gaps(stamps, self._stopwatch.device.card.sm_clock_mhz)
            except WrongOutputError as error:
                raise InconclusiveError(f"on the card, {error}") from error
            except InconclusiveError as error:
                slowness = error
        raise slowness


def _launch_costs(timer: _Timer) -> tuple[dict[str, Finding], dict[str, Array]]:
    source, pauses = (
        read_source(TIMING_FILE),
        Case({}, [launch("pause", 1, 1, _PAUSE_CYCLES)] * _PAUSES, {}, 0, 0),
    )
    try:
        graph, stream = (timer.gaps(source, pauses, in_graph=way) for way in (True, False))
    except InconclusiveError as error:
        raise WorkloadError(f"Nothing can be timed: {error}.") from error
    costs = (stream.full - np.median(stream.empty) - np.median(graph.work(_PAUSES))) / _PAUSES
    method = f"{_PAUSES} launches in a stream, less their work as a graph shows it."
    findings: dict[str, Finding] = {
        LAUNCH_IN_STREAM: _median(costs, method, LAUNCH),
        LAUNCH_IN_GRAPH: _median(graph.empty, "Median gap between two launches in a graph.", ""),
    }
    return findings, {LAUNCH: Array(costs.astype(np.float32), ("run",), "cycles", "A launch in a stream")}


def _median(cycles: NDArray[np.float64], method: str, evidence: str, **trust: float) -> Finding:
    spread = round(estimate(cycles).spread, 1)
    return measured(round(float(np.median(cycles))), "cycles", method, evidence, uncertainty=spread, **trust)
