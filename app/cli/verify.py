"""The command `gematlas verify`, which tests an atlas's predictions on a device."""

import secrets
from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from gematlas.app.cli.options import AtlasArgument, DeviceOption, JsonOption, read_seed
from gematlas.app.cli.terminal import print_json, say
from gematlas.atlas_data import GemAtlasError, load
from gematlas.atlas_data.store.atlas_files import resolve

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim"}

ChecksArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CHECK]...", help="Checks or groups, as in `l2.policy` or `l1`. By default all."),
]
FreshSeedOption = Annotated[
    int | None,
    typer.Option("--seed", parser=read_seed, metavar="N", help="Repeat a run. By default a new seed."),
]


def verify(
    source: AtlasArgument,
    names: ChecksArgument = None,
    device: DeviceOption = "cuda:0",
    seed: FreshSeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test an atlas's predictions on fresh addresses and sequences. Exits with 1 if one fails."""
    from gematlas.engine.devices.opening import open_device
    from gematlas.engine.measure.check import Outcome, Subject
    from gematlas.engine.measure.context import ProbeContext
    from gematlas.engine.run.other_card import is_own_card
    from gematlas.engine.run.verify import CheckError, checks_named, run_checks

    try:
        checks = checks_named(names or ())
    except CheckError as error:
        raise typer.BadParameter(str(error), param_hint="CHECK") from error
    atlas, seed = load(source), secrets.randbits(32) if seed is None else seed
    context = ProbeContext(open_device(device), atlas)
    card = context.device.card
    if not as_json:
        say(f"Atlas of {atlas.card.title}, tested on {card.title} with seed {seed}", "bold")
        if card.simulated:
            say("The device is a twin: nothing below is a result from hardware.", "yellow")
        if not is_own_card(atlas, card):
            say("The atlas is of another card, so this one's SMs and slices are mapped first.", "yellow")
    verdicts, width = {}, max(len(check.name) for check in checks)
    for name, verdict in run_checks(Subject(context, resolve(source), device), checks, seed):
        verdicts[name] = verdict
        if not as_json:
            say(f"{verdict.outcome:7}  {name:{width}}  {verdict.detail}", _STYLES[verdict.outcome])
    counts = Counter(verdict.outcome for verdict in verdicts.values())
    if as_json:
        print_json(
            {
                "atlas": atlas.card.title,
                "device": card.title,
                "simulated": card.simulated,
                "same_card": is_own_card(atlas, card),
                "seed": seed,
                "passed": counts[Outcome.PASSED] > 0 and not counts[Outcome.FAILED],
                "checks": {name: asdict(verdict) for name, verdict in verdicts.items()},
            }
        )
    else:
        say(", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome))
    if counts[Outcome.FAILED]:
        raise typer.Exit(1)
    if not counts[Outcome.PASSED]:
        raise GemAtlasError("Nothing was verified, since every check was skipped.")
