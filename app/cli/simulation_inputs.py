"""Turns the words after `gematlas simulate ATLAS` into the subjects of a campaign."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from gematlas.atlas_data import Atlas, GemAtlasError
from gematlas.atlas_data.traces.reading import bundled_traces, is_trace, open_trace
from gematlas.atlas_data.util.paths import expanded
from gematlas.engine.run.events import Event, Kind
from gematlas.engine.simulator.study.recorded import Recorded
from gematlas.engine.simulator.study.selection import Timed, chosen_workloads
from gematlas.engine.simulator.study.subjects import Subject
from gematlas.engine.workloads.catalogue import SELECTIONS, WORKLOADS

Report = Callable[[Event], None]


def trace_among(names: Sequence[str], table: Path | None) -> tuple[Path | None, list[str]]:
    """Returns the trace file, if one is named, and the other names. A workload's name is never a file's."""
    files = [name for name in names if _names_a_file(name)]
    found = [
        expanded(name) if expanded(name).is_file() else bundled_traces().get(name, expanded(name))
        for name in files
    ]
    if table and is_trace(table.expanduser()):
        found.append(table.expanduser())
    elif table and found:
        raise typer.BadParameter(
            "A trace file and a table of traces need a command each.", param_hint="--traces"
        )
    if len(found) > 1:
        raise typer.BadParameter("One command simulates one trace file.", param_hint="TRACE")
    return next(iter(found), None), [name for name in names if name not in files]


def _names_a_file(name: str) -> bool:
    if name in WORKLOADS or name in SELECTIONS:
        return False
    return name.lower().endswith((".h5", ".hdf5")) or "/" in name or is_trace(expanded(name))


@contextmanager
def opened(atlas: Atlas, path: Path, results: Path, report: Report) -> Iterator[Recorded]:
    with open_trace(path) as trace:
        if not trace.kernels:
            raise GemAtlasError(" ".join([f"{path} holds no kernel.", *trace.notes]))
        if not any(kernel.recording for kernel in trace.kernels):
            raise GemAtlasError(
                f"{path} holds memory accesses, but no instructions. "
                "Record it by `gematlas trace --instructions`."
            )
        yield Recorded(atlas, trace, path, results, report)


def recorded_subjects(
    recorded: Recorded, names: Sequence[str], held_out: bool, report: Report
) -> list[Subject]:
    with _as_wrong_usage():
        chosen = recorded.chosen(names, held_out)
    for caution in recorded.cautions():
        report(Event(Kind.CAUTION, message=caution))
    if not names and (unseen := len(recorded.chosen(names, held_out=True)) - len(chosen)):
        message = f"Leaving out the {unseen} held-out operators. If the model is final, add --held-out."
        report(Event(Kind.CAUTION, message=message))
    return [subject for name in chosen if not isinstance(subject := recorded.subject(name), str)]


def workload_names(names: Sequence[str], held_out: bool) -> list[str]:
    with _as_wrong_usage():
        return [workload.name for workload in chosen_workloads(names, held_out)]


@contextmanager
def _as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except GemAtlasError as error:
        raise typer.BadParameter(str(error), param_hint="NAME") from error


def timed_subjects(
    timed: Timed, wanted: Sequence[str], named: Sequence[str], report: Report
) -> list[Subject]:
    """Prepares the workloads.

    One without valid cycles is left out of a selection, and is an error if named.
    """
    subjects: list[Subject] = []
    lacking: dict[str, list[str]] = {}
    for name in wanted:
        report(Event(Kind.PROGRESS, message=f"preparing {name}"))
        if isinstance(subject := timed.subject(name), str):
            lacking.setdefault(subject, []).append(name)
        else:
            subjects.append(subject)
    for reason, left_out in lacking.items():
        problem = f"{', '.join(left_out)}: {reason}. Run `gematlas bench` on the card's atlas first."
        if not subjects or set(left_out) & set(named):
            raise GemAtlasError(f"Cannot simulate {problem}")
        report(Event(Kind.CAUTION, message=f"Leaving out {problem}"))
    if subjects and (warning := timed.compiler_warning()):
        report(Event(Kind.CAUTION, message=warning))
    return subjects
