"""Times workloads on a card, into the `bench` record of its atlas, and instructions into `pipelines`."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TypeVar

from gematlas.atlas_data.model.atlas import PIPELINES, Atlas
from gematlas.atlas_data.model.conditions import cautions
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.timings import RECORD
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.run.events import Event, Kind
from gematlas.engine.workloads.case import WorkloadError
from gematlas.engine.workloads.measuring import LAUNCH, time_workloads
from gematlas.engine.workloads.pipelines import time_pipelines
from gematlas.engine.workloads.profiler import with_counts
from gematlas.engine.workloads.stopwatch import open_stopwatch
from gematlas.engine.workloads.workload import Workload

T = TypeVar("T")

_COUNTERS = "counters"


def run_bench(
    source: str | PathLike[str],
    workloads: Sequence[Workload],
    device: str,
    *,
    counters: bool,
    report: Callable[[Event], None],
    instructions: bool = False,
) -> Record:
    """Adds these workloads' cycles to the atlas, and returns only the new ones.

    With `instructions`, it also times the SM's pipelines. `report` may raise an exception to cancel.
    """
    path = atlas_files.writable(source)
    atlas, stopwatch = atlas_files.load(path), open_stopwatch(device)
    card = stopwatch.device.card
    if atlas.card.identity != card.identity:
        raise WorkloadError(
            f"{source} is the atlas of another card ({atlas.card.title}, {atlas.card.identity}) than this "
            f"{card.title} ({card.identity}). Make this card's with `gematlas probe -o FILE`."
        )

    def stage(name: str, work: Callable[[], Record]) -> Record:
        report(Event(Kind.STARTED, name))
        clock, record = time.perf_counter(), work()
        atlas_files.add_record(path, added_to(atlas_files.load(path), record), card)
        report(
            Event(
                Kind.FINISHED, name, _inconclusive_summary(record), 1.0, round(time.perf_counter() - clock, 3)
            )
        )
        return record

    def progress(name: str, fraction: float, doing: str) -> None:
        report(Event(Kind.PROGRESS, name, doing, fraction))

    stages = {RECORD: workloads, PIPELINES: instructions, _COUNTERS: workloads and counters}
    report(Event(Kind.PLANNED, message=card.title, probes=[name for name, runs in stages.items() if runs]))
    record, earlier = Record(RECORD, {}), atlas.records.get(RECORD)
    if workloads:
        record = stage(
            RECORD, partial(time_workloads, stopwatch, workloads, earlier, partial(progress, RECORD))
        )
        for caution in cautions(record.conditions):
            report(Event(Kind.CAUTION, message=caution))
    if instructions:
        stage(PIPELINES, partial(time_pipelines, stopwatch, partial(progress, PIPELINES)))
    if not stages[_COUNTERS]:
        return record
    try:
        return stage(_COUNTERS, partial(with_counts, record, workloads, device))
    except (UnsupportedError, InconclusiveError) as error:
        raise WorkloadError(f"The cycles cannot be cross-checked: {error}.") from error


def _inconclusive_summary(record: Record) -> str:
    failed = [(key, finding.reason) for key, finding in record.findings.items() if not finding.conclusive]
    return "; ".join(f"{_workload_of(key)} inconclusive: {reason}" for key, reason in failed)


def added_to(atlas: Atlas, record: Record) -> Record:
    """Merges a record with the atlas's timings of the workloads that it leaves out or could not time."""
    if record.probe != RECORD or RECORD not in atlas.records:
        return record
    earlier = atlas.records[RECORD]
    renewed = {LAUNCH} | {
        name
        for name, digest in record.parameters.items()
        if name in record.evidence or name not in earlier.evidence or digest != earlier.parameters.get(name)
    }

    def merged(old: Mapping[str, T], new: Mapping[str, T]) -> dict[str, T]:
        kept = {key: value for key, value in old.items() if _workload_of(key) not in renewed}
        return kept | {key: value for key, value in new.items() if _workload_of(key) in renewed}

    return replace(
        record,
        findings=merged(earlier.findings, record.findings),
        evidence=merged(earlier.evidence, record.evidence),
        parameters=merged(earlier.parameters, record.parameters),
    )


def _workload_of(key: str) -> str:
    return key.removeprefix(f"{RECORD}.").removeprefix("pipeline.").partition(".")[0]
