"""`gematlas edit`: a hypothetical atlas."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.options import AtlasArgument
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import print_table, say
from gematlas.app.support.formatting import format_value
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.text import as_typed, one_line


def edit(
    source: AtlasArgument,
    assignments: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE...", help="The changes, such as l2.ways=8.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The new atlas file.")] = None,
    list_: Annotated[bool, typer.Option("--list", help="List what can be edited in this atlas.")] = False,
    force: ForceOption = False,
) -> None:
    """Make a hypothetical atlas with other ways, sets, slices, policies, hashes, copies or latencies."""
    from gematlas.atlas_data.analysis import what_if

    atlas = load(source)
    if list_:
        rows = [(one.key, f"{one.current} {one.unit}".strip(), one.help) for one in what_if.editable(atlas)]
        print_table(("Setting", "Value", "Meaning"), rows)
        return
    values = _values(assignments or [])
    if output is None:
        raise typer.BadParameter("Name the new atlas with -o FILE.")
    edited = what_if.edit(atlas, values)
    if output.exists() and output.samefile(atlas_files.resolve(source)) and not atlas.card.hypothetical:
        raise what_if.EditError(
            f"{output} holds the measurements that are being edited. Write to another file."
        )
    confirm_overwrite([output], force)
    atlas_files.save(edited, output)
    say(one_line(f"Wrote {output}: {edited.card.title}") + "\n")
    _print_differences(atlas, edited)


def _values(words: list[str]) -> dict[str, str]:
    """The shell may have split an assignment at its spaces, as in `l2.slice_hash = xor:4 KiB`."""
    assignments: list[str] = []
    for word in map(as_typed, words):
        joins = assignments and ("=" not in assignments[-1] or ("=" not in word and not _is_key(word)))
        assignments += [f"{assignments.pop()} {word}" if joins else word]
    values: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals and value):
            raise typer.BadParameter(f"{one_line(assignment)} is not KEY=VALUE. `--list` names the keys.")
        if key in values:
            raise typer.BadParameter(f"{one_line(key)} is given twice.")
        values[key] = value
    return values


def _is_key(word: str) -> bool:
    return word[:1].isalpha() and "." in word


def _print_differences(before: Atlas, after: Atlas) -> None:
    rows = []
    for key, finding in after.findings.items():
        old = before.findings.get(key)
        if old is None or old.value != finding.value:
            rows.append((key, format_value(old) if old else "", format_value(finding)))
    print_table(("Finding", "Before", "After"), rows)
    if gone := before.findings.keys() - after.findings.keys():
        say(f"\nScores, curves and timings that no longer hold were left out: {len(gone)} findings.")
