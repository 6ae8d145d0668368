"""Runs probes in the order of their needs, saving the atlas after each."""

import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.bounds import OutOfBoundsError, check_atlas
from gematlas.atlas_data.model.conditions import cautions, disturbance
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.version import installed_version
from gematlas.engine.devices.device import Device, LaunchError, MemoryShortError, UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.guard import DisturbedError
from gematlas.engine.measure.probe import Probe, Result
from gematlas.engine.probes.catalogue import PROBES, probe_named, providers
from gematlas.engine.run.events import Event, Kind
from gematlas.engine.run.journal import Settings, open_journal
from gematlas.engine.run.preparing import compiling_ahead


def plan(names: Iterable[str], atlas: Atlas) -> list[Probe[Any]]:
    """Returns the probes named, or all, with those that they depend on and those that they would outdate."""
    chosen = {probe_named(name).name for name in names} or set(PROBES)
    disturbed = {name for name, record in atlas.records.items() if disturbance(record)}
    while True:
        before = len(chosen)
        for probe in PROBES.values():
            if probe.name in chosen:
                wanted = (*probe.needs, *probe.uses)
                chosen |= providers(key for key in wanted if not atlas.knows(key))
                chosen |= providers(wanted) & disturbed
            elif probe.name in atlas.records and chosen & set(atlas.records[probe.name].inputs):
                chosen.add(probe.name)
        if len(chosen) == before:
            return [probe for probe in PROBES.values() if probe.name in chosen]


def run_probes(
    device: Device,
    names: Iterable[str] = (),
    output: Path | None = None,
    *,
    settings: Settings | None = None,
    seed: int = 0,
    report: Callable[[Event], None] = lambda event: None,
    fresh: bool = False,
) -> Atlas:
    """Probes a device, adding to the atlas at `output` if there is one. `report` may raise to cancel.

    If the same request was interrupted there, it resumes, unless `fresh`.
    """
    names, settings = list(names), settings or {}
    if output is None:
        return run_plan(device, names, Atlas(device.card), settings, seed, report, lambda *_: None)
    with open_journal(output, device.card, names, settings, seed, fresh=fresh) as journal:

        def report_annotated(event: Event) -> None:
            report(journal.annotated(event))

        return run_plan(device, journal.to_do, journal.atlas, settings, seed, report_annotated, journal.keep)


def run_plan(
    device: Device,
    names: Iterable[str],
    atlas: Atlas,
    settings: Settings,
    seed: int,
    report: Callable[[Event], None],
    keep: Callable[[Record, list[str]], None],
) -> Atlas:
    """Runs the probes. `keep` gets each record before it is reported, with the probes that remain.

    Disturbed probes remain, and raise DisturbedError once the others have had their turn.
    """
    chosen = {name: probe_named(name).configure(values) for name, values in settings.items()}
    context = ProbeContext(device, atlas)
    probes = plan(names, context.atlas)
    report(Event(Kind.PLANNED, message=device.card.title, probes=[probe.name for probe in probes]))
    with compiling_ahead(device.card, probes):
        context.warm_up()
        reported: set[str] = set()
        to_redo: dict[str, str] = {}
        unsaved: set[str] = set()
        for place, probe in enumerate(probes, 1):
            report(Event(Kind.STARTED, probe.name))
            record = run_probe(context, probe, chosen.get(probe.name, probe.settings()), seed, report)
            for caution in sorted(set(cautions(record.conditions)) - reported):
                report(Event(Kind.CAUTION, message=caution))
                reported.add(caution)
            if reason := disturbance(record):
                earlier = atlas.records.get(probe.name)
                if (earlier and not disturbance(earlier)) or unsaved & record.inputs.keys():
                    # Later probes build on the good record while it is current, or else are postponed too.
                    if not context.atlas.is_current(probe.name):
                        context.atlas = context.atlas.with_record(record)
                        unsaved.add(probe.name)
                    to_redo[probe.name] = reason
                    report(Event(Kind.POSTPONED, probe.name, reason))
                    continue
                if not any(finding.conclusive for finding in record.findings.values()):
                    to_redo[probe.name] = reason
            context.atlas = context.atlas.with_record(record)
            keep(record, [*to_redo, *(later.name for later in probes[place:])])
            seconds = float(record.conditions["seconds"])
            report(Event(Kind.FINISHED, probe.name, _inconclusive_summary(record), 1.0, seconds))
        if to_redo:
            raise DisturbedError(next(iter(to_redo.values())), f"Not measured ({', '.join(to_redo)})")
    return context.atlas


def run_probe(
    context: ProbeContext, probe: Probe[Any], settings: Any, seed: int, report: Callable[[Event], None]
) -> Record:
    """Runs one probe. If it is disturbed, its findings are inconclusive, and its conditions say why."""
    context.progress = lambda fraction, doing: report(
        Event(Kind.PROGRESS, probe.name, doing, float(fraction))
    )
    started, clock = datetime.now(UTC), time.perf_counter()
    used = {name for name in providers(probe.uses) if context.atlas.is_current(name)}
    sources = [context.atlas.records[name] for name in sorted(providers(probe.needs) | used)]
    evidence: dict[str, Array] = {}

    def measure() -> dict[str, Array]:
        # Seeded by name, so that a probe draws the same numbers whichever others run beside it.
        context.rng = np.random.default_rng([seed, zlib.crc32(probe.name.encode())])
        context.device.take_sass()
        return probe.measure(context, settings)

    if lacking := [key for key in probe.needs if not context.atlas.knows(key)]:
        result = _no_result(probe, f"it needs {lacking[0]}, which is inconclusive")
        seen = context.device.conditions()
    else:
        obstacle = ""
        try:
            evidence = context.undisturbed(measure)
        except (InconclusiveError, UnsupportedError) as error:
            result = _no_result(probe, str(error))
        except LaunchError as error:
            result = _no_result(probe, error.reason)
        except (DisturbedError, MemoryShortError) as error:
            result, obstacle = _no_result(probe, error.reason), error.reason
        else:
            result = infer(probe, evidence, context.atlas)
        seen = context.guard.conditions() | ({"disturbed": obstacle} if obstacle else {})
    # A record that builds on a disturbed one counts as disturbed too.
    disturbed = str(seen.get("disturbed") or next(filter(None, map(disturbance, sources)), ""))
    conditions = {
        **seen,
        "disturbed": disturbed,
        "gematlas": installed_version(),
        "seed": seed,
        "allocation": context.allocation,
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(time.perf_counter() - clock, 3),
    }
    inputs = {source.probe: source.run for source in sources}
    findings = _marked(result.findings, disturbed) if disturbed else result.findings
    sass = context.device.take_sass()
    return Record(probe.name, findings, evidence, result.maps, asdict(settings), conditions, sass, inputs)


def infer(probe: Probe[Any], evidence: Mapping[str, Array], known: Atlas) -> Result:
    try:
        result = probe.infer({name: array.data for name, array in evidence.items()}, known)
        check_atlas(known.with_record(Record(probe.name, result.findings, maps=result.maps)))
    except InconclusiveError as error:
        return _no_result(probe, str(error))
    except OutOfBoundsError as error:
        return _no_result(probe, f"no card can have what it found: {error}")
    return result


def _no_result(probe: Probe[Any], reason: str) -> Result:
    return Result(dict.fromkeys(probe.finds, inconclusive(reason)))


def _marked(findings: Mapping[str, Finding], disturbed: str) -> dict[str, Finding]:
    """Adds a warning to each value. Only a guard that allows disturbance lets such findings have one."""
    return {
        key: replace(found, method=f"May be wrong, since {disturbed}. {found.method}")
        if found.conclusive
        else found
        for key, found in findings.items()
    }


def _inconclusive_summary(record: Record) -> str:
    keys_by_reason: dict[str, list[str]] = {}
    for key, finding in record.findings.items():
        if not finding.conclusive:
            keys_by_reason.setdefault(finding.reason, []).append(key)
    return "; ".join(f"{', '.join(keys)} inconclusive: {reason}" for reason, keys in keys_by_reason.items())
