"""The command `gematlas probe`, which measures a device and writes an atlas."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.assignments import probe_request
from gematlas.app.cli.options import DEVICE_HELP, SeedOption, remote_address
from gematlas.app.cli.reporting import EventsOption, reporting
from gematlas.app.cli.terminal import print_table, say
from gematlas.atlas_data.store.atlas_files import AtlasFile
from gematlas.atlas_data.util.paths import expanded
from gematlas.engine.remote.address import is_remote

_DEVICE_HELP = f"{DEVICE_HELP} `ssh://HOST/N` for a card in another machine."


def probe(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="PROBE", help="Default: those of the preset. Probes that these need run too."),
    ] = None,
    device: Annotated[str, typer.Option("--device", "-d", metavar="DEVICE", help=_DEVICE_HELP)] = "cuda:0",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The atlas to make or add to.")
    ] = None,
    preset: Annotated[
        str, typer.Option("--preset", metavar="quick|default|full", help="A choice of probes and parameters.")
    ] = "default",
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PROBE.PARAM=VALUE", help="Change a parameter. May be repeated."),
    ] = None,
    seed: SeedOption = 0,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start over, even if the same command was cut off earlier.")
    ] = False,
    events: EventsOption = False,
    list_probes: Annotated[
        bool, typer.Option("--list", help="List the probes, parameters and presets, and run none.")
    ] = False,
) -> None:
    """Measure a device into an atlas. After Ctrl+C or a failure, the same command resumes."""
    if list_probes:
        _list_probes()
        return
    with reporting(events, str(output)) as reporter:
        if output is None:
            raise typer.BadParameter("Name the atlas to write: -o FILE.", param_hint="--output")
        from gematlas.engine.devices.cuda.head_start import head_start

        head_start(device)
        names, settings = probe_request(preset, names or [], assignments or [])
        AtlasFile(output).check_writable()
        from gematlas.engine.devices.opening import open_device
        from gematlas.engine.remote.client import probe_remotely
        from gematlas.engine.run.runner import run_probes

        reporter.cancellation.check()
        run = (
            partial(probe_remotely, remote_address(device), poll=reporter.cancellation.check)
            if is_remote(device)
            else partial(run_probes, open_device(device))
        )
        run(
            names,
            expanded(output),
            settings=settings,
            seed=seed,
            report=reporter.report,
            fresh=fresh,
        )


def _list_probes() -> None:
    from gematlas.engine.probes.catalogue import PROBES, providers
    from gematlas.engine.run.presets import PRESETS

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
    say("")
    print_table(("Preset", "Runs"), [(name, preset.summary) for name, preset in PRESETS.items()])
