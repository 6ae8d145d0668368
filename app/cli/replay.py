"""The command `gematlas replay`, which gives the hits and misses of a sequence in one cache set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.text import Text

from gematlas.app.cli.options import DEVICE_HELP, AtlasArgument, JsonOption, on_this_machine
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.atlas_data import Atlas, AtlasError, GemAtlasError, load
from gematlas.atlas_data.cache.policies import Policy, PolicyError, policy_named
from gematlas.atlas_data.cache.sequences import Access, SequenceError, parse
from gematlas.atlas_data.model import schema

_CACHES = {name: name for name in schema.CACHES} | {"const": schema.CONST_L1.name}

SequenceArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="SEQUENCE",
        help="Letters are lines of one set, and `?` reports an access: `A B A C A?`. There are also ranges "
        "`A..P`, repeats `(A B)*3` and, in L2, `store:A`, `atomic:A`, `evict_first:A` and `A@far`.",
    ),
]
CacheOption = Annotated[str, typer.Option("--cache", metavar="CACHE", help=f"One of: {', '.join(_CACHES)}.")]
PolicyOption = Annotated[
    str | None, typer.Option("--policy", metavar="NAME", help="Predict with this policy, not the atlas's.")
]
AlsoDeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device", "-d", metavar="DEVICE", help=f"Also run it: {DEVICE_HELP}", callback=on_this_machine
    ),
]


def replay(
    source: AtlasArgument,
    words: SequenceArgument,
    cache: CacheOption = "l2",
    device: AlsoDeviceOption = None,
    policy_name: PolicyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Predict the hits and misses of a sequence in one set. Exits with 1 if a device, + or - disagrees."""
    # The sequence is read first, so that a bad one is refused before the slow imports.
    with _as_wrong_usage():
        accesses = parse(" ".join(words))
    from gematlas.engine.devices.opening import open_device
    from gematlas.engine.measure.context import ProbeContext
    from gematlas.engine.measure.errors import InconclusiveError
    from gematlas.engine.run.replay import Replay

    if cache.lower() not in _CACHES:
        raise typer.BadParameter(f"{cache} is not one of: {', '.join(_CACHES)}.", param_hint="--cache")
    cache, atlas = _CACHES[cache.lower()], load(source)
    with _as_wrong_usage():
        played = Replay(atlas, cache, accesses)
    policy = _policy(atlas, cache, policy_name, needed=device is None)
    columns: dict[str, list[Any]] = {}
    document: dict[str, Any] = {"atlas": atlas.card.title, "cache": cache, "policy": policy and policy.name}
    if device is not None:
        context = ProbeContext(open_device(device), atlas)
        document |= {"device": context.device.card.title}
        try:
            columns["device"], columns["cycles"] = played.observe(context)
        except InconclusiveError as error:
            raise GemAtlasError(f"The sequence could not be run on {document['device']}: {error}.") from error
    if policy is not None:
        try:
            columns = {"model": played.predict(policy)} | columns
        except AtlasError as error:
            if device is None:
                raise
            say(f"No prediction. {error}", "yellow", stderr=True)
    rows = _rows(accesses, columns)
    if as_json:
        print_json(document | {"starts_empty": played.starts_empty, "accesses": rows})
    else:
        model = f"{policy.name}, {policy.ways} ways" if policy else "no policy that predicts"
        start = "an empty set" if played.starts_empty else "a set full of other lines"
        say(f"{atlas.card.title}, {cache}: {model}, from {start}", "bold")
        if device is not None:
            say(f"Run on {document['device']}")
        headings = ("#", "Access", *map(str.capitalize, columns), "")
        print_table(headings, [_cells(row, list(columns)) for row in rows])
    if not all(row["agrees"] for row in rows):
        raise typer.Exit(1)


@contextmanager
def _as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except SequenceError as error:
        raise typer.BadParameter(str(error), param_hint="SEQUENCE") from error


def _policy(atlas: Atlas, cache: str, name: str | None, *, needed: bool) -> Policy | None:
    """Returns the policy to predict with. Unless one is `needed`, it may be None."""
    keys = schema.CACHES[cache]
    if name is not None:
        try:
            return policy_named(name, atlas.value(keys.ways))
        except PolicyError as error:
            raise typer.BadParameter(str(error), param_hint="--policy") from error
    if not (needed or atlas.knows(keys.policy)):
        return None
    policy = atlas.caches[cache].policy_model()
    return policy if needed or policy.deterministic else None


def _rows(accesses: list[Access], columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Returns a row for each marked access, or for every access if none is marked."""
    everything = not any(access.timed for access in accesses)
    rows = []
    for at, access in enumerate(accesses):
        if everything or access.timed:
            row: dict[str, Any] = {
                n: column[at] if access.returns_data else None for n, column in columns.items()
            }
            results = {row[name] for name in ("model", "device") if row.get(name)}
            agrees = len(results) <= 1 and all(access.expected in (None, result.hit) for result in results)
            rows.append({"position": at + 1, "access": str(access), **row, "agrees": agrees})
    return rows


def _cells(row: dict[str, Any], columns: list[str]) -> list[str | Text]:
    cells = [str(row[name] or "") for name in ("position", "access", *columns)]
    return [*cells, Text("" if row["agrees"] else "differs", "bold red")]
