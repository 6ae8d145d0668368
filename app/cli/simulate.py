"""The command `gematlas simulate`, which compares cycles in Accel-Sim with those on the card."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gematlas.app.cli.campaign_progress import CampaignBars, print_results
from gematlas.app.cli.options import AccelSimOption, AtlasArgument, whole_number
from gematlas.app.cli.reporting import EventsOption, reporting
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import BANDWIDTH, STEPS, Outcome
from gematlas.atlas_data.util.folders import cache_folder
from gematlas.atlas_data.util.paths import expanded
from gematlas.engine.run.events import Event, Kind

if TYPE_CHECKING:
    from gematlas.engine.simulator.study.selection import Timed
    from gematlas.engine.simulator.study.subjects import Subject

_STEPS = [step for step in STEPS if step != BANDWIDTH]
_NAMES_HELP = "Names, or `llm`, `classic`, `micro`, `tuning` or `held-out`. Default: the tuning half."
_STEP_HELP = f"One of {', '.join(_STEPS)}. May be repeated. Default: all."
_count = whole_number(1, 10**7)


def simulate(
    source: AtlasArgument,
    accel_sim: AccelSimOption,
    names: Annotated[list[str] | None, typer.Argument(metavar="[WORKLOAD]...", help=_NAMES_HELP)] = None,
    steps: Annotated[list[str] | None, typer.Option("--step", metavar="STEP", help=_STEP_HELP)] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Run held-out workloads too. Only when the model is final.")
    ] = False,
    traces: Annotated[
        Path | None, typer.Option("--traces", metavar="FILE", help="A table of your traces and their cycles.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", parser=_count, metavar="N", help="Runs at once. Default: all that fit."),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Run on the nodes of a Slurm cluster.")] = False,
    time_limit: Annotated[
        int, typer.Option("--time-limit", parser=_count, metavar="SECONDS", help="For each run.")
    ] = 7200,
    results: Annotated[
        Path | None,
        typer.Option("--results", metavar="DIR", help="Keeps every result. Default: in the user's cache."),
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Repeat the runs that gave no cycles.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Drop stored runs that had other inputs.")] = False,
    events: EventsOption = False,
) -> None:
    """Simulate workloads under each config of the study, and store how far they lie from the card.

    Ctrl+C keeps the runs that ended, and the same command resumes.
    """
    bundled = not expanded(source).is_file()
    with reporting(events, "" if bundled else source, CampaignBars) as reporter:
        chosen_steps = _chosen_steps(steps or _STEPS)
        from gematlas.engine.simulator.installation import Installation
        from gematlas.engine.simulator.study.campaign import Campaign, results_folder
        from gematlas.engine.simulator.study.local import run_locally
        from gematlas.engine.simulator.study.manifest import read_manifest
        from gematlas.engine.simulator.study.selection import Timed
        from gematlas.engine.simulator.study.slurm import require_slurm, run_on_slurm
        from gematlas.engine.simulator.study.tools import Tools

        wanted = _chosen_workloads(names or [], held_out) if names or held_out or not traces else []
        timed, installation = Timed(atlas_files.load(source)), Installation.at(accel_sim)
        path = None if bundled else atlas_files.writable(source)
        if slurm:
            require_slurm()
        subjects = _subjects(timed, wanted, names or [], reporter.report)
        subjects += read_manifest(traces.expanduser()) if traces else []
        folder = results_folder(results.expanduser() if results else cache_folder() / "simulations")
        tools = Tools(installation, folder)
        campaign = Campaign(timed, tools, folder, path, reporter.report, reporter.cancellation.check)
        planned = campaign.plan(subjects, chosen_steps, time_limit)
        if not force and (outdated := campaign.outdated()):
            raise GemAtlasError(
                f"The study in {source} has {len(outdated)} runs of another simulator build, config or "
                "workload, which cannot stand beside new ones. Work on a copy, or add --force to drop them."
            )
        study = campaign.run(
            planned, partial(run_on_slurm if slurm else run_locally, max_running=jobs), retry
        )
        if not events:
            print_results(study, [subject.measurement for subject in subjects], chosen_steps)
        runs = [(job, study.run(job.subject.measurement, job.step)) for job in planned]
        if failed := [
            f"{job.name} {job.describe(run)}" for job, run in runs if run and run.outcome != Outcome.DONE
        ]:
            raise GemAtlasError(
                f"{len(failed)} of the {len(planned)} runs gave no cycles; --retry repeats them. "
                f"The first: {failed[0]}"
            )


def _chosen_steps(words: Sequence[str]) -> list[str]:
    steps = [step for word in words for step in word.lower().replace(",", " ").split()] or [""]
    if unknown := [step for step in steps if step not in _STEPS]:
        message = f"There is no step {unknown[0]!r}. There are {', '.join(_STEPS)}."
        raise typer.BadParameter(message, param_hint="--step")
    return [step for step in _STEPS if step in steps]


def _chosen_workloads(names: Sequence[str], held_out: bool) -> list[str]:
    from gematlas.engine.simulator.study.selection import chosen_workloads

    try:
        return [workload.name for workload in chosen_workloads(names, held_out)]
    except GemAtlasError as error:
        raise typer.BadParameter(str(error), param_hint="WORKLOAD") from error


def _subjects(
    timed: "Timed", wanted: Sequence[str], named: Sequence[str], report: Callable[[Event], None]
) -> "list[Subject]":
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
