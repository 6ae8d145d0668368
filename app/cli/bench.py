"""The command `gematlas bench`, which times workloads on a card and adds their cycles to its atlas."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from gematlas.app.cli.options import on_this_machine
from gematlas.app.cli.progress import ProgressBars
from gematlas.app.cli.reporting import EventsOption, reporting
from gematlas.app.cli.terminal import print_table, say
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.model.atlas import PIPELINES, Atlas
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store.atlas_files import load, resolve

if TYPE_CHECKING:
    from gematlas.engine.workloads.workload import Workload

_NAMES_HELP = (
    "Names, or `llm`, `classic`, `micro`, `tuning` or `held-out`, or `pipelines` for the timings of "
    "instructions. Default: all."
)


class _Bars(ProgressBars):
    def _kept(self) -> str:
        """Timing the workloads takes seconds, so a run is never resumed."""
        return "The atlas keeps the cycles." if self._finished else super()._kept()


def bench(
    source: Annotated[
        str | None,
        typer.Argument(metavar="ATLAS", help="The card's atlas file, to which the cycles are added."),
    ] = None,
    names: Annotated[list[str] | None, typer.Argument(metavar="WORKLOAD", help=_NAMES_HELP)] = None,
    device: Annotated[
        str, typer.Option("--device", "-d", metavar="cuda:N", help="The card.", callback=on_this_machine)
    ] = "cuda:0",
    counters: Annotated[
        bool, typer.Option("--counters", help="Cross-check the cycles with Nsight Compute's.")
    ] = False,
    events: EventsOption = False,
    list_workloads: Annotated[bool, typer.Option("--list", help="List the workloads, and run none.")] = False,
) -> None:
    """Time LLM operators, classic kernels and microbenchmarks on a card, with cold caches."""
    from gematlas.engine.workloads.bench import run_bench

    if list_workloads:
        _list(_chosen(_listed(source, names or [])))
        return
    with reporting(events, str(source), _Bars) as reporter:
        if source is None:
            raise typer.BadParameter("Name the card's atlas. `gematlas probe` makes one.", param_hint="ATLAS")
        workloads = _chosen(names or [])
        instructions = not names or PIPELINES in names
        record = run_bench(
            source, workloads, device, counters=counters, report=reporter.report, instructions=instructions
        )
    if not events:
        if instructions:
            _print_pipelines(load(source))
        _print_cycles(record, workloads)
    if missing := sum(not finding.conclusive for finding in record.findings.values()):
        raise GemAtlasError(f"{missing} of the {len(workloads)} workloads could not be timed.")


def _listed(first: str | None, names: list[str]) -> list[str]:
    """Chooses the workloads to list.

    A list needs no atlas, so the first argument may be a workload's name.
    """
    if first is None:
        return names
    try:
        resolve(first)
    except GemAtlasError:
        return [first, *names]
    return names


def _chosen(names: Sequence[str]) -> "list[Workload]":
    from gematlas.engine.workloads.catalogue import workloads_named

    others = [name for name in names if name != PIPELINES]
    try:
        return workloads_named(others) if others or not names else []
    except GemAtlasError as error:
        raise typer.BadParameter(str(error), param_hint="WORKLOAD") from error


def _list(workloads: "Sequence[Workload]") -> None:
    print_table(
        ("Workload", "Group", "Family", "Use", "Large", "Does"),
        [
            (each.name, each.group, each.family, each.use, each.reach if each.large else "", each.summary)
            for each in workloads
        ],
    )


def _print_pipelines(atlas: Atlas) -> None:
    from gematlas.atlas_data.model.schema import PIPELINE_INTERVAL, PIPELINE_LATENCY, PIPELINE_STEPS

    rows = []
    for step, title in PIPELINE_STEPS.items():
        keys = PIPELINE_LATENCY(step), PIPELINE_INTERVAL(step)
        if any(map(atlas.knows, keys)):
            rows.append(
                [step, *(f"{atlas.value(key):.1f}" if atlas.knows(key) else "" for key in keys), title]
            )
    say("")
    print_table(("Step", "Latency", "Interval", "Runs"), rows)


def _print_cycles(record: Record, workloads: "Sequence[Workload]") -> None:
    from gematlas.atlas_data.model.schema import WORKLOAD_COUNTED, WORKLOAD_CYCLES

    rows = []
    for workload in workloads:
        timed, counted = (
            record.findings.get(key(workload.name)) for key in (WORKLOAD_CYCLES, WORKLOAD_COUNTED)
        )
        if timed and timed.conclusive:
            rows.append([workload.name, f"{timed.value:,}", f"{timed.uncertainty:,.0f}"])
            if counted and counted.conclusive:
                rows[-1] += [f"{counted.value:,}", f"{timed.value / counted.value - 1:+.1%}"]
    if rows:
        say("")
        print_table(("Workload", "Cycles", "Spread", "Nsight Compute", "Difference")[: len(rows[0])], rows)
