"""The command `gematlas simulate`, which compares cycles in Accel-Sim with those on the card."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gematlas.app.cli.campaign_progress import CampaignBars
from gematlas.app.cli.options import AccelSimOption, AtlasArgument, whole_number
from gematlas.app.cli.reporting import EventsOption, reporting
from gematlas.app.cli.simulation_tables import print_repeat, print_results
from gematlas.app.cli.terminal import say
from gematlas.atlas_data import Atlas, GemAtlasError
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import BANDWIDTH, FULL_MODEL, PTX, STEPS, TRACED, Mode, Outcome, Study
from gematlas.atlas_data.study.stored import modes_of, read_study
from gematlas.atlas_data.util.folders import cache_folder
from gematlas.atlas_data.util.paths import expanded
from gematlas.atlas_data.util.text import one_line

if TYPE_CHECKING:
    from gematlas.engine.simulator.study.jobs import Job

_STEPS = [step for step in STEPS if step != BANDWIDTH]
_NAMES_HELP = (
    "A trace file, and any of its operators or kernels. Without one, workloads for PTX mode, or `llm`, "
    "`classic` or `micro`. `tuning` and `held-out` name a study's halves. Default: all but the held-out half."
)
_STEP_HELP = (
    f"One of {', '.join(_STEPS)}. May be repeated. Default: all of a study's, and `{FULL_MODEL}`, the whole "
    "export, for a trace of your own."
)
_count = whole_number(1, 10**7)


def simulate(
    source: AtlasArgument,
    accel_sim: AccelSimOption,
    names: Annotated[list[str] | None, typer.Argument(metavar="[TRACE] [NAME]...", help=_NAMES_HELP)] = None,
    steps: Annotated[list[str] | None, typer.Option("--step", metavar="STEP", help=_STEP_HELP)] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Run the held-out half too. Only when the model is final.")
    ] = False,
    traces: Annotated[
        Path | None,
        typer.Option(
            "--traces", metavar="FILE", help="A table of traces from Accel-Sim's tracer, with cycles."
        ),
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
    repeat: Annotated[
        bool, typer.Option("--repeat", help="Use the stored study's own card, and compare with its runs.")
    ] = False,
    note: Annotated[
        str | None,
        typer.Option("--note", metavar="TEXT", help="A sentence on the simulator's build, for the study."),
    ] = None,
) -> None:
    """Simulate a trace or the built-in workloads in Accel-Sim, and compare the cycles with the card's.

    A study is stored in the atlas. Ctrl+C keeps the runs that ended, and the same command resumes.
    """
    with reporting(events, "", CampaignBars) as reporter, ExitStack() as stack:
        chosen_steps = _chosen_steps(steps) if steps else []
        from gematlas.app.cli import simulation_inputs as inputs
        from gematlas.engine.simulator.installation import Installation
        from gematlas.engine.simulator.study.campaign import Campaign, Source, results_folder
        from gematlas.engine.simulator.study.local import run_locally
        from gematlas.engine.simulator.study.manifest import read_manifest
        from gematlas.engine.simulator.study.selection import Timed
        from gematlas.engine.simulator.study.slurm import require_slurm, run_on_slurm
        from gematlas.engine.simulator.study.tools import Tools

        report = reporter.report
        trace, named = inputs.trace_among(names or [], traces)
        has_workloads = not trace and (named or held_out or not traces)
        wanted = inputs.workload_names(named, held_out) if has_workloads else []
        atlas, installation = atlas_files.load(source), Installation.at(accel_sim)
        if stored := _stored_study(atlas, source, TRACED if trace else PTX) if repeat else None:
            atlas = stored.basis
        if slurm:
            require_slurm()
        folder = results_folder(results.expanduser() if results else cache_folder() / "simulations")
        recorded = stack.enter_context(inputs.opened(atlas, trace, folder, report)) if trace else None
        is_study, bundled = not repeat and (not recorded or recorded.is_study), not expanded(source).is_file()
        path = atlas_files.writable(source) if is_study and not bundled else None
        reporter.output = source if path else ""

        origin: Source
        if recorded:
            origin, subjects = recorded, inputs.recorded_subjects(recorded, named, held_out, report)
            default_steps = TRACED.steps if recorded.has_operators else (FULL_MODEL,)
        else:
            origin, default_steps = (timed := Timed(atlas)), PTX.steps
            subjects = inputs.timed_subjects(timed, wanted, named, report)
            subjects += read_manifest(traces.expanduser()) if traces else []
        chosen_steps = chosen_steps or [step for step in _STEPS if step in default_steps]

        tools = Tools(installation, folder)
        campaign = Campaign(
            origin, tools, folder, path, report, reporter.cancellation.check, one_line(note or "")
        )
        planned = campaign.plan(subjects, chosen_steps, time_limit)
        if not force and (outdated := campaign.outdated()):
            raise GemAtlasError(
                f"The {origin.mode.title} in {source} has {len(outdated)} runs of another simulator build, "
                f"config or {'trace' if trace else 'workload'}, which cannot stand beside new ones. "
                "Work on a copy, or add --force to drop them."
            )
        study = campaign.run(
            planned, partial(run_on_slurm if slurm else run_locally, max_running=jobs), retry
        )
        if not events:
            measurements = [subject.measurement for subject in subjects]
            print_results(study, measurements, chosen_steps)
            if stored:
                print_repeat(study, stored, measurements, chosen_steps)
            if recorded:
                say(
                    f"\nThe exported traces and the simulator's output are in {folder}, which may be deleted."
                )
            if is_study and bundled:
                say("A bundled atlas is not changed. To store the study, simulate a copy of its file.")
        _require_cycles(study, planned)


def _chosen_steps(words: Sequence[str]) -> list[str]:
    steps = [step for word in words for step in word.lower().replace(",", " ").split()] or [""]
    if unknown := [step for step in steps if step not in _STEPS]:
        message = f"There is no step {unknown[0]!r}. There are {', '.join(_STEPS)}."
        raise typer.BadParameter(message, param_hint="--step")
    return [step for step in _STEPS if step in steps]


def _stored_study(atlas: Atlas, source: str, mode: Mode) -> Study:
    if study := read_study(atlas, mode):
        return study
    lack, modes = f"{source} has no {mode.title} to repeat.", modes_of(atlas)
    if TRACED in modes:
        raise GemAtlasError(
            f"{lack} To repeat its traced study, also name the file that `gematlas trace-operators` writes."
        )
    if PTX in modes:
        raise GemAtlasError(f"{lack} To repeat its PTX study, leave out the trace file.")
    raise GemAtlasError(f"{lack} Leave out --repeat to make one.")


def _require_cycles(study: Study, planned: Sequence["Job"]) -> None:
    runs = [(job, run) for job in planned if (run := study.run(job.subject.measurement, job.step))]
    if failed := [(job, run) for job, run in runs if run.outcome is not Outcome.DONE]:
        job, run = failed[0]
        remedy = "; --retry repeats them" * any(each.outcome is not Outcome.REFUSED for _, each in failed)
        raise GemAtlasError(
            f"{len(failed)} of the {len(planned)} runs gave no cycles{remedy}. "
            f"The first: {job.name} {job.describe(run)}"
        )
