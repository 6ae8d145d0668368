"""The command `gematlas check-config`, which says what will go wrong with an Accel-Sim config."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gematlas.app.cli.options import JsonOption
from gematlas.app.cli.terminal import print_json, say
from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.check import Dialect, Report, Severity, check_files

_STYLES = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: ""}


def check_config(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="A gpgpusim.config, then any that the simulator reads after it; or a folder.",
        ),
    ],
    dialect: Annotated[
        Dialect | None,
        typer.Option("--format", "-f", case_sensitive=False, help="By default, what the options show."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--atlas", metavar="ATLAS", help="Also list where it differs from this card."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Explain by line what will crash, hang or mislead in an Accel-Sim config."""
    report = check_files(files, dialect, None if source is None else load(source))
    if as_json:
        print_json(_document(report))
    else:
        for problem in report.problems:
            say(str(problem), _STYLES[problem.severity])
        say(report.summary, "bold")
    if report.errors:
        raise typer.Exit(1)


def _document(report: Report) -> dict[str, Any]:
    parts = ("severity", "effect", "rule", "option", "message")
    return {
        "format": report.dialect,
        "files": list(report.pages),
        "atlas": report.compared_with or None,
        "fork_options": list(report.fork_options),
        "older_version": report.older_version or None,
        "errors": len(report.errors),
        "problems": [
            problem.place._asdict() | {part: getattr(problem, part) for part in parts}
            for problem in report.problems
        ],
    }
