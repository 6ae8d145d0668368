"""Runs a program under the tracer for `trace` and `trace-operators`, and says what was recorded."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from gematlas.app.cli.overwriting import confirm_overwrite
from gematlas.app.cli.terminal import complain, say
from gematlas.atlas_data import load
from gematlas.atlas_data.traces import open_trace
from gematlas.atlas_data.traces.instructions.paths import TooManyInstructionsError, recover_paths
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.util.text import short_name

if TYPE_CHECKING:
    from gematlas.engine.tracing.collector import Selection
    from gematlas.engine.tracing.session import Outcome

_SECOND_RUN = "Running the program again under Nsight Compute, for its cycles and instruction counts."
_SIGNAL_STATUS = 128
"""A shell adds this to the number of the signal that ended a program."""
_MOST_SUMMARIES = 100
"""Recovering a kernel's paths can take seconds, so a long trace leaves the rest to its export."""


def run_traced(
    command: list[str],
    output: Path,
    selection: "Selection",
    *,
    buffer_bytes: int,
    atlas: str | None = None,
    instructions: bool,
    counters: bool,
    force: bool,
) -> "Outcome":
    from gematlas.engine.tracing.session import record

    if output.is_dir():
        raise typer.BadParameter(
            f"{output} is a folder. Name a file, such as trace.h5.", param_hint="--output"
        )
    confirm_overwrite([output], force)
    outcome = record(
        command,
        output,
        selection,
        load(atlas) if atlas else None,
        buffer_bytes,
        _report,
        instructions=instructions,
        counters=partial(say, _SECOND_RUN, stderr=True) if counters else None,
    )
    for note in outcome.notes:
        say(note, "yellow", stderr=True)
    if not outcome.kernels:
        complain("No kernel was traced, so nothing was written.")
        return outcome
    kernels = f"{outcome.kernels:,} kernel{'s' * (outcome.kernels > 1)}"
    following = shlex.join(
        ["gematlas", "simulate" if instructions else "explain", atlas or "ATLAS", str(output)]
    )
    say(f"Wrote {kernels} to {output}. Next: {following}", stderr=True)
    if instructions:
        _summarise_instructions(output)
    return outcome


def exit_status(outcome: "Outcome") -> int:
    """That of the program, or 1 if it succeeded and nothing was traced."""
    status = _SIGNAL_STATUS - outcome.status if outcome.status < 0 else outcome.status
    return status or int(not outcome.kernels)


def _report(launch: Launch, requests: int) -> None:
    grid = " × ".join(map(str, launch.grid))
    say(f"Traced {short_name(launch.name)}: grid {grid}, {requests:,} requests.", stderr=True)
    for note in launch.notes:
        say(f"  {note}", stderr=True)
    for note in launch.missing:
        say(f"  Incomplete: {note}", "yellow", stderr=True)


def _summarise_instructions(path: Path) -> None:
    with open_trace(path) as trace:
        recorded = [(kernel.name, kernel.recording) for kernel in trace.kernels if kernel.recording]
        for name, recording in recorded[:_MOST_SUMMARIES]:
            try:
                paths = recover_paths(recording)
            except TooManyInstructionsError as error:
                say(f"{short_name(name)} cannot be exported: {error}.", "yellow", stderr=True)
                continue
            counted = "" if recording.executions is None else f", and {recording.executions.sum():,} counted"
            say(
                f"{short_name(name)}: {paths.instructions:,} warp instructions recovered{counted}.",
                stderr=True,
            )
            for note in paths.notes:
                say(f"  {note}", "yellow", stderr=True)
    if (rest := len(recorded) - _MOST_SUMMARIES) > 0:
        say(f"The export of traces gives the instructions of the other {rest:,}.", stderr=True)
