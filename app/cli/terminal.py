"""Prints for all commands. Rich markup is turned off, because much of the text comes from files."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gematlas.atlas_data.util.text import one_line

_UNWRAPPED_WIDTH = 100_000


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        # In a pipe a row stays on one line, for grep.
        made.width = _UNWRAPPED_WIDTH
    return made


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    lines = "\n".join(one_line(line) for line in text.split("\n"))
    console(stderr=stderr).print(Text(lines, style), soft_wrap=True)


def complain(message: str) -> None:
    say(f"Error: {message}", "red", stderr=True)


def print_json(document: Any) -> None:
    typer.echo(json.dumps(document, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Prints a table. The first column is never wrapped, since it holds names that people copy."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(one_line(cell)) for cell in row))
    output = console()
    with output.capture() as captured:
        output.print(table)
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=output.is_terminal)
