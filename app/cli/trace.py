"""`gematlas trace`: records the memory accesses of a program's kernels."""

import re
from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.options import whole_number
from gematlas.app.cli.overwriting import ForceOption
from gematlas.app.cli.tracing import exit_status, run_traced
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_size
from gematlas.atlas_data.util.units import GIB, MIB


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

    if no_counters and not instructions:
        raise typer.BadParameter("It applies only with --instructions.", param_hint="--no-counters")
    selection, buffer_bytes = Selection(_pattern(kernel or ""), skip, count), _buffer_bytes(buffer)
    outcome = run_traced(
        command,
        output,
        selection,
        buffer_bytes=buffer_bytes,
        atlas=atlas,
        instructions=instructions,
        counters=not no_counters,
        force=force,
    )
    raise typer.Exit(exit_status(outcome))
