"""`gematlas explain`: predicts the memory traffic of a trace, a pattern or an array of addresses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from gematlas.app.cli.options import AtlasArgument, JsonOption, KernelOption, whole_number
from gematlas.app.cli.terminal import console, print_json, say
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import LINE, MIB
from gematlas.engine.traffic import options as choices
from gematlas.engine.traffic.options import Control, Options, Order, TrafficError

if TYPE_CHECKING:
    from gematlas.atlas_data.traces.kernel import Kernel
    from gematlas.engine.traffic.patterns.pattern import Pattern
    from gematlas.engine.traffic.results import Traffic

_HDF5_SIGNATURE = b"\x89HDF"


def explain(
    source: AtlasArgument,
    accesses: Annotated[
        str,
        typer.Argument(
            metavar="TRACE|PATTERN",
            help="A trace, a pattern such as `gemm:m=4096:n=4096:k=4096`, or a file of addresses.",
        ),
    ],
    kernel: KernelOption = "",
    size: Annotated[
        int | None,
        typer.Option(
            "--size",
            parser=whole_number(1, 16 * MIB),
            metavar="BYTES",
            help=f"Of each access in a file of addresses. By default, {LINE}.",
        ),
    ] = None,
    order: Annotated[
        Order,
        typer.Option(case_sensitive=False, help="Replay blocks as they would run, or as they were traced."),
    ] = Order.MODELLED,
    control: Annotated[
        Control | None, typer.Option(case_sensitive=False, help="Use a simpler model of L2, for comparison.")
    ] = None,
    rows: Annotated[
        int,
        typer.Option(
            "--rows", parser=whole_number(1, 100_000), metavar="N", help="The most rows of a table."
        ),
    ] = 8,
    advice: Annotated[
        bool | None,
        typer.Option(
            "--advice/--no-advice",
            help="Try changes, at one run of the model each. It is on, except with --json or --sweep.",
            show_default=False,
        ),
    ] = None,
    swept: Annotated[
        str,
        typer.Option(
            "--sweep",
            metavar="NAME",
            help="Compare the values of `group`, `pad`, `placement` or another parameter.",
        ),
    ] = "",
    as_json: JsonOption = False,
) -> None:
    """Predict a kernel's memory traffic, and say what causes it and what to change. It needs no GPU."""
    from gematlas.app.cli.traffic_report import print_traffic

    if order is Order.TRACED and (advice or swept):
        raise typer.BadParameter("A changed kernel has no traced order.", param_hint="--order")
    if (advice or swept) and _holds_addresses(Path(accesses)):
        raise typer.BadParameter("--advice and --sweep need a trace or a pattern, which have blocks.")
    atlas, options = load(source), Options(order=order, control=control)
    advises = advice if advice is not None else not (as_json or swept or order is Order.TRACED)
    notes: list[str] = []
    documents: list[dict[str, Any]] = []
    for traffic, launch, subject in _results(atlas, accesses, kernel, size, options, notes):
        if not as_json:
            if documents:
                say("")
            print_traffic(traffic, launch.instructions if launch else (), rows)
        documents.append(traffic.to_json())
        if subject is not None and (advises or swept):
            documents[-1] |= _try_changes(atlas, subject, traffic, options, advises, swept, as_json)
    if as_json:
        card = atlas.card
        marks = {"simulated": card.simulated, "hypothetical": card.hypothetical}
        print_json({"card": card.title, **marks, "notes": notes, "kernels": documents})
    else:
        for note in notes:
            say(one_line(note), "yellow")


def _try_changes(
    atlas: Atlas,
    subject: "Pattern | Kernel",
    traffic: "Traffic",
    options: Options,
    advises: bool,
    swept: str,
    quiet: bool,
) -> dict[str, Any]:
    """Prints the sweep and the advice, and returns them for the JSON document."""
    from gematlas.app.cli.traffic_report import SWEPT_FIELDS, print_advice, print_sweep
    from gematlas.engine.traffic.advice.changes import changes_of, sweep
    from gematlas.engine.traffic.advice.search import advise

    changes, document = {each.name: each for each in changes_of(atlas, subject, traffic)}, {}
    if swept:
        if (change := changes.get(swept.lower())) is None:
            raise typer.BadParameter(
                f"For this kernel it can be: {', '.join(changes) or 'nothing'}.", param_hint="--sweep"
            )
        with progress_bar(change.title) as progress:
            points = list(sweep(atlas, change, options, progress))
        document["sweep"] = [
            {
                "value": variant.value,
                **{name: getattr(counts, name) for name in (*SWEPT_FIELDS, "least_seconds")},
            }
            for variant, counts in points
        ]
        if not quiet:
            print_sweep(change, points)
    if advises:
        with progress_bar("Trying changes") as progress:
            advice = advise(atlas, traffic, list(changes.values()), options, progress)
        document["advice"] = [suggestion.to_json() for suggestion in advice.suggestions]
        if not quiet:
            print_advice(advice)
    return document


def _results(
    atlas: Atlas, accesses: str, wanted: str, size: int | None, options: Options, notes: list[str]
) -> Iterator[tuple["Traffic", "Kernel | None", "Pattern | Kernel | None"]]:
    """Yields each result, its kernel and what advice can change. A whole trace's notes go to `notes`."""
    from gematlas.atlas_data.traces import bundled_traces
    from gematlas.engine.traffic.address_files import read_accesses
    from gematlas.engine.traffic.model import explain_addresses, explain_kernel
    from gematlas.engine.traffic.patterns import PATTERNS, is_pattern, parse_pattern

    if accesses.endswith(".py"):
        raise TrafficError(
            f"{accesses} is a program. Record it first: gematlas trace -o trace.h5 -- python {accesses}"
        )
    if _holds_addresses(Path(accesses)):
        if wanted or options.order is Order.TRACED:
            raise typer.BadParameter(f"--kernel and --order are for traces, and {accesses} holds addresses.")
        arrays = read_accesses(Path(accesses))
        if size and "size" in arrays:
            raise typer.BadParameter(
                f"{accesses} already gives the size of each access.", param_hint="--size"
            )
        addresses, sizes = arrays["addresses"], arrays.get("size", size or LINE)
        sms, stores = arrays.get("sms"), arrays.get("stores", False)
        with progress_bar(accesses) as progress:
            traffic = explain_addresses(
                atlas, Path(accesses).name, addresses, sms, sizes, stores, options, progress
            )
        yield traffic, None, None
        return
    if size:
        raise typer.BadParameter("It is only for a file of addresses.", param_hint="--size")
    if not os.path.isfile(accesses) and accesses not in bundled_traces():  # noqa: PTH113
        if not is_pattern(accesses) and "=" not in accesses:
            raise TrafficError(
                f"There is no trace file {accesses}. The bundled traces are {', '.join(bundled_traces())}, "
                f"and the patterns are {', '.join(PATTERNS)}."
            )
        if wanted:
            raise typer.BadParameter("It picks among the kernels of a trace.", param_hint="--kernel")
        pattern = parse_pattern(accesses)
        kernel = pattern.kernel(atlas.card)
        with progress_bar(pattern.title) as progress:
            traffic = explain_kernel(atlas, kernel, options, progress)
        yield traffic, kernel, pattern
        return
    with _kernels(atlas, accesses, notes) as kernels:
        for kernel in chosen_kernels(kernels, wanted, notes):
            with progress_bar(kernel.name) as progress:
                traffic = explain_kernel(atlas, kernel, options, progress)
            yield traffic, kernel, kernel


def _holds_addresses(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE
    except (OSError, ValueError):
        return False


@contextmanager
def _kernels(atlas: Atlas, accesses: str, notes: list[str]) -> Iterator[tuple["Kernel", ...]]:
    from gematlas.atlas_data.traces import open_trace

    with open_trace(accesses) as trace:
        notes += trace.notes
        if trace.card != atlas.card.name:
            notes.append(
                f"The trace was recorded on {trace.card}. A library may pick other kernels on "
                f"{atlas.card.title}."
            )
        yield trace.kernels


def chosen_kernels(kernels: tuple["Kernel", ...], wanted: str, notes: list[str]) -> list["Kernel"]:
    if not kernels:
        raise TrafficError(" ".join(["The trace holds no kernel.", *notes]))
    chosen = [kernel for kernel in kernels if wanted.casefold() in kernel.name.casefold()]
    if not chosen:
        names = list(dict.fromkeys(one_line(kernel.name)[:60] for kernel in kernels))
        raise TrafficError(f"No kernel's name contains {wanted!r}. The first are: {', '.join(names[:10])}.")
    return chosen


@contextmanager
def progress_bar(name: str) -> Iterator[choices.Progress]:
    output = console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(bar_width=24), TaskProgressColumn()
    with Progress(*columns, console=output, transient=True, disable=not output.is_terminal) as bar:
        task = bar.add_task(one_line(name)[:40], total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)
