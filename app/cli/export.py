"""The command `gematlas export`, which writes an atlas or a trace in another tool's format."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.export_trace import export_trace
from gematlas.app.cli.options import KernelOption
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import say
from gematlas.app.report.exports import FORMATS
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.accel_sim.export.overlay import lay_over
from gematlas.atlas_data.accel_sim.export.summary import export_summary
from gematlas.atlas_data.accel_sim.traces.report import FORMAT_NAME as TRACE_FORMAT
from gematlas.atlas_data.formats import ExportError, existing_files, format_named, stale_warning, write_files
from gematlas.atlas_data.model.finding import Status
from gematlas.atlas_data.traces import is_trace

BaseOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--base", metavar="FILE", help="An Accel-Sim config whose core model stays. May be repeated."
    ),
]


def export(
    source: Annotated[
        str,
        typer.Argument(metavar="ATLAS|TRACE", help="An atlas or a trace file, or the name of a bundled one."),
    ],
    format_name: Annotated[
        str,
        typer.Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help=f"One of: {', '.join(FORMATS)}. For a trace: {TRACE_FORMAT}.",
        ),
    ],
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to, made if missing.")
    ],
    base: BaseOption = None,
    force: ForceOption = False,
    kernel: KernelOption = "",
    uncompressed: Annotated[
        bool, typer.Option("--uncompressed", help="Write a trace's kernels as plain text, and not with xz.")
    ] = False,
) -> None:
    """Write an atlas as a simulator config, a CUDA header, tables or a report, or a trace for Accel-Sim."""
    if format_name.lower() == TRACE_FORMAT:
        if base:
            raise typer.BadParameter("Only an Accel-Sim config has a base, not a trace.", param_hint="--base")
        export_trace(source, folder, kernel, not uncompressed, force)
        return
    try:
        chosen = format_named(format_name)
    except ExportError as error:
        raise typer.BadParameter(f"{error} A trace has {TRACE_FORMAT}.", param_hint="--format") from error
    if kernel or uncompressed:
        raise typer.BadParameter(f"--kernel and --uncompressed are only for the format {TRACE_FORMAT}.")
    if base and chosen.dialect is None:
        raise typer.BadParameter(
            f"Only an Accel-Sim config has a base, not {chosen.name}.", param_hint="--base"
        )
    if is_trace(source):
        raise ExportError(
            f"{source} is a trace, and {chosen.name} needs an atlas. A trace has {TRACE_FORMAT}."
        )
    atlas = load(source)
    files, remarks = chosen.files(atlas), []
    if base and chosen.dialect:
        overlay = lay_over(files, chosen.dialect, base)
        overlay.refuse_to_replace_base(folder)
        files, remarks = overlay.files, overlay.remarks
    overwrite = confirm_overwrite(existing_files(files, folder), force)
    for path in write_files(files, folder, overwrite=overwrite):
        say(f"Wrote {path}")
    if warning := stale_warning(files, folder):
        say(warning, "yellow", stderr=True)
    for sentence in (*remarks, *export_summary(files)):
        say(sentence)
    warn_if_not_measured(atlas)


def warn_if_not_measured(atlas: Atlas) -> None:
    """Says so if the exported values are not measurements of a real card."""
    if not any(
        finding.conclusive and finding.status is not Status.DRIVER for finding in atlas.findings.values()
    ):
        message = "This atlas holds no result of any probe, so nothing in the export is measured."
        say(f"Warning: {message} Run `gematlas probe` first.", "yellow", stderr=True)
    elif atlas.card.hypothetical:
        say("This atlas is hypothetical: the export describes a card that does not exist.", "yellow")
