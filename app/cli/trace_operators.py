"""`gematlas trace-operators`: traces and times the library operators of the traced study."""

import sys
from importlib.resources import as_file, files
from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.overwriting import ForceOption
from gematlas.app.cli.terminal import print_table
from gematlas.app.cli.tracing import exit_status, run_traced
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.traces import open_trace
from gematlas.engine.operators.catalogue import operators_named


def trace_operators(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OPERATOR]...", help="Names, `tuning` or `held-out`. Default: all."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="TRACE", help="The trace file to write.")
    ] = None,
    python: Annotated[
        str | None,
        typer.Option(
            "--python", metavar="PYTHON", help="A Python with PyTorch and Triton. Default: this one."
        ),
    ] = None,
    list_operators: Annotated[bool, typer.Option("--list", help="List the operators, and run none.")] = False,
    force: ForceOption = False,
) -> None:
    """Trace the study's PyTorch, cuBLAS, FlashAttention and Triton operators, with their cycles on this card.

    `gematlas simulate` takes the trace. It needs Nsight Compute, and permission to read counters.
    """
    from gematlas.engine.measure.nsight import find_profiler
    from gematlas.engine.tracing.collector import Selection
    from gematlas.engine.tracing.session import DEFAULT_BUFFER_BYTES

    try:
        operators = operators_named(names or [])
    except GemAtlasError as error:
        raise typer.BadParameter(str(error), param_hint="OPERATOR") from error
    if list_operators:
        rows = [
            (
                one.name,
                one.library,
                "held out" if one.held_out else "tuning",
                ", ".join(["tensor cores"] * one.tensor_cores + ["L2's capacity"] * one.large),
                one.summary,
            )
            for one in operators
        ]
        print_table(("Operator", "Library", "Half", "Tests", "Does"), rows)
        return
    if output is None:
        raise typer.BadParameter("Name the trace to write, such as operators.h5.", param_hint="--output")
    find_profiler()
    with as_file(files("gematlas.resources") / "operators") as folder:
        command = [python or sys.executable, str(folder / "launch.py"), *(one.name for one in operators)]
        outcome = run_traced(
            command,
            output,
            Selection(labelled=True),
            buffer_bytes=DEFAULT_BUFFER_BYTES,
            instructions=True,
            counters=True,
            force=force,
        )
    if status := exit_status(outcome):
        raise typer.Exit(status)
    with open_trace(output) as trace:
        recordings = [kernel.recording for kernel in trace.kernels if kernel.recording]
        if unrecorded := len(trace.kernels) - len(recordings):
            raise GemAtlasError(
                f"{unrecorded:,} of the launches lack instructions, so their operators have no score."
            )
    labels = {one.label for one in recordings} - {one.label for one in recordings if not one.counters}
    if lacking := [one.name for one in operators if one.name not in labels]:
        raise GemAtlasError(
            f"Without instructions or counters, no study can score these: {', '.join(lacking)}."
        )
