"""`gematlas trace`: records the memory accesses of a program's kernels."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from gematlas.app.cli.options import whole_number
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import complain, say
from gematlas.atlas_data import load
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_size
from gematlas.atlas_data.util.units import GIB, MIB

if TYPE_CHECKING:
    from gematlas.engine.tracing.collector import Selection

_SECOND_RUN = "Running the program again under Nsight Compute, for its cycles and instruction counts."
_SIGNAL_STATUS = 128
"""A shell adds this to the number of the signal that ended a program."""


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise typer.BadParameter(
            f"It is not a regular expression: {error}.", param_hint="--kernel"
        ) from error


def _buffer_bytes(text: str) -> int:
    try:
        size = parse_size(text)
    except NumberError as error:
        raise typer.BadParameter(str(error), param_hint="--buffer") from error
    if not MIB <= size <= 1024 * GIB:
        raise typer.BadParameter("Give from 1MiB to 1024GiB.", param_hint="--buffer")
    return size


def trace(
    command: Annotated[
        list[str],
        typer.Argument(metavar="-- PYTHON SCRIPT [ARG...]", help="The program, as you would run it."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="TRACE", help="The trace file to write.")],
    kernel: Annotated[
        str | None,
        typer.Option("--kernel", metavar="REGEX", help="Trace only kernels with this in their name."),
    ] = None,
    skip: Annotated[
        int,
        typer.Option(
            "--skip", parser=whole_number(0, 2**62), metavar="N", help="Pass over N such launches first."
        ),
    ] = 0,
    count: Annotated[
        int | None,
        typer.Option("--count", parser=whole_number(1, 2**62), metavar="N", help="Trace at most N launches."),
    ] = None,
    atlas: Annotated[
        str | None,
        typer.Option(
            "--atlas", metavar="ATLAS", help="This card's own atlas, to record where the pages lie."
        ),
    ] = None,
    buffer: Annotated[
        str, typer.Option("--buffer", metavar="SIZE", help="The card's memory to use: 16 B for each request.")
    ] = "4GiB",
    instructions: Annotated[
        bool,
        typer.Option(
            "--instructions",
            help="Also record each warp's instructions, for Accel-Sim. The program then runs a second time, "
            "under Nsight Compute.",
        ),
    ] = False,
    no_counters: Annotated[
        bool,
        typer.Option("--no-counters", help="Leave out that second run. The instructions are less certain."),
    ] = False,
    force: ForceOption = False,
) -> None:
    """Record the memory accesses of a Python program's kernels, for `gematlas explain`.

    The program runs unchanged, in its own environment, and this command exits with its status.
    """
    from gematlas.engine.tracing.collector import Selection

    selection, buffer_bytes = Selection(_pattern(kernel or ""), skip, count), _buffer_bytes(buffer)
    run_traced(command, output, selection, atlas, buffer_bytes, instructions, not no_counters, force)


def run_traced(
    command: list[str],
    output: Path,
    selection: "Selection",
    atlas: str | None,
    buffer_bytes: int,
    instructions: bool,
    counters: bool,
    force: bool,
) -> NoReturn:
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
    if outcome.kernels:
        kernels = f"{outcome.kernels:,} kernel{'s' * (outcome.kernels > 1)}"
        say(f"Wrote {kernels} to {output}. Next: gematlas explain {atlas or 'ATLAS'} {output}", stderr=True)
    else:
        complain("No kernel was traced, so nothing was written.")
    status = _SIGNAL_STATUS - outcome.status if outcome.status < 0 else outcome.status
    raise typer.Exit(status or int(not outcome.kernels))


def _report(launch: Launch, requests: int) -> None:
    from gematlas.engine.tracing.collector import short_name

    grid = " × ".join(map(str, launch.grid))
    say(f"Traced {short_name(launch.name)}: grid {grid}, {requests:,} requests.", stderr=True)
    for note in launch.notes:
        say(f"  {note}", stderr=True)
    for note in launch.missing:
        say(f"  Incomplete: {note}", "yellow", stderr=True)
