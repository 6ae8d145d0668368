"""The command `gematlas compare`, which lists the differences between two cards."""

from typing import Annotated

import typer

from gematlas.app.cli.options import AtlasArgument, JsonOption
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.atlas_data import Atlas, AtlasError
from gematlas.atlas_data.util.text import one_line


def compare(
    source: AtlasArgument,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="Another atlas, or an MT4G JSON file.")],
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Also list what agrees, and what one side lacks.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Tell how two cards differ, from two atlases or from an atlas and an MT4G result."""
    from gematlas.app.support import comparing
    from gematlas.atlas_data.analysis.comparison.rows import Verdict

    atlas = comparing.read_other(source)
    if not isinstance(atlas, Atlas):
        raise AtlasError(f"{source} is an MT4G result. Give an atlas first, and the MT4G file second.")
    found = comparing.compare(atlas, comparing.read_other(other))
    if as_json:
        print_json(comparing.as_document(found))
        return
    say(one_line(f"First:  {found.first.title}"), "bold")
    say(one_line(f"Second: {found.second.title}"), "bold")
    if warning := comparing.warning(found):
        say(warning, "yellow")
    rows = [row for row in found.rows if everything or row.verdict in (Verdict.DIFFERS, Verdict.UNLIKE)]
    if rows:
        _print_rows([comparing.cells(row) for row in rows])
    say("\n" + comparing.tally(found) + " --all lists every one." * (len(rows) < len(found.rows)))
    for note in found.notes:
        say(note, "dim")


def _print_rows(rows: list[list[str]]) -> None:
    """Prints the table with footnotes, since a column of notes would be too wide for a terminal."""
    notes = list(dict.fromkeys(row[-1] for row in rows if row[-1]))
    marked = [
        [*row, f"{verdict} [{notes.index(note) + 1}]" if note else verdict] for *row, verdict, note in rows
    ]
    say("")
    print_table(("Finding", "First", "Second", "Change", "Verdict"), marked)
    if notes:
        say("".join(f"\n[{number}] {note}" for number, note in enumerate(notes, 1)))
