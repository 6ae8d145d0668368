"""`gematlas probe`: measure a device into an atlas."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.assignments import probe_settings
from gematlas.app.cli.cancelling import Cancellation, Cancelled
from gematlas.app.cli.options import DEVICE_HELP, SeedOption, remote_address
from gematlas.app.cli.progress import EventLines, ProgressBars
from gematlas.app.cli.terminal import print_table, say
from gematlas.atlas_data import GemAtlasError
from gematlas.engine.events import Event, Kind
from gematlas.engine.remote.address import is_remote

_DEVICE_HELP = f"{DEVICE_HELP} `ssh://HOST/N` for a card in another machine."


def probe(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROBE", help="Default: all. Probes that these need run too."),
    ] = None,
    device: Annotated[str, typer.Option("--device", "-d", metavar="DEVICE", help=_DEVICE_HELP)] = "cuda:0",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The atlas to make or add to.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PROBE.PARAM=VALUE", help="Change a parameter. May be repeated."),
    ] = None,
    seed: SeedOption = 0,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start over, though the same command was cut off before its end.")
    ] = False,
    events: Annotated[bool, typer.Option("--events", help="Report in JSON lines instead of bars.")] = False,
    list_probes: Annotated[
        bool, typer.Option("--list", help="List the probes and their parameters, and run none.")
    ] = False,
) -> None:
    """Measure a device into an atlas. After Ctrl+C or a failure, the same command resumes."""
    if list_probes:
        _list_probes()
        return
    with Cancellation() as cancellation, EventLines() if events else ProgressBars() as display:

        def report(event: Event) -> None:
            display.show(event)
            # A finished probe is already saved, and may have been the last.
            if event.kind is not Kind.FINISHED:
                cancellation.check()

        try:
            if output is None:
                raise typer.BadParameter("Name the atlas to write: -o FILE.", param_hint="--output")
            settings = probe_settings(names or [], assignments or [])
            from gematlas.engine.devices.opening import open_device
            from gematlas.engine.remote.client import probe_remotely
            from gematlas.engine.runner import run_probes

            cancellation.check()
            path = output.expanduser()
            run = (
                partial(probe_remotely, remote_address(device), meanwhile=cancellation.check)
                if is_remote(device)
                else partial(run_probes, open_device(device))
            )
            run(names or [], path, settings=settings, seed=seed, report=report, fresh=fresh)
        except Cancelled:
            display.show(Event(Kind.CANCELLED, message=str(output)))
            raise typer.Exit(1) from None
        except (GemAtlasError, typer.BadParameter) as error:
            display.show(Event(Kind.FAILED, message=str(error)))
            raise
        except Exception as error:
            display.show(Event(Kind.FAILED, message=f"Unexpected {type(error).__name__}: {error}"))
            raise
        display.show(Event(Kind.DONE, message=str(output)))


def _list_probes() -> None:
    from gematlas.engine.probes.catalogue import PROBES, providers

    print_table(
        ("Probe", "Needs", "Finds"),
        [(name, ", ".join(sorted(providers(item.needs))), item.summary) for name, item in PROBES.items()],
    )
    say("")
    print_table(
        ("Parameter", "Default", "Range", "Meaning"),
        [
            (f"{name}.{setting.name}", str(setting.default), f"{setting.low} to {setting.high}", setting.help)
            for name, item in PROBES.items()
            for setting in item.parameters
        ],
    )
