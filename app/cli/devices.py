"""The command `gematlas devices`, which lists the cards and twins that can be probed."""

from typing import Annotated

import typer

from gematlas.app.cli.cancelling import Cancellation, Cancelled
from gematlas.app.cli.options import JsonOption, remote_address
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.devices.listing import Listed, list_devices


def devices(
    server: Annotated[
        str | None, typer.Argument(metavar="[ssh://HOST]", help="Another machine to look in.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List this machine's cards or another's, and the twins of the bundled atlases."""
    found, problem = list_devices() if server is None else _on_server(server)
    if as_json:
        listed = [
            {key: getattr(row, key) for key in ("device", "name", "simulated", "cautions")} for row in found
        ]
        print_json({"devices": listed, "problem": problem})
        return
    print_table(
        ("Device", "Name", "SMs", "L2", "Memory"),
        [
            (
                row.device,
                f"{row.name} (simulated)" if row.simulated else row.name,
                str(row.sms),
                format_bytes(row.l2_bytes),
                format_bytes(row.memory_bytes),
            )
            for row in found
        ],
    )
    for row in found:
        for caution in row.cautions:
            say(f"{row.device}: {caution}", "yellow")
    if problem:
        say(f"\n{problem}", "yellow")


def _on_server(server: str) -> tuple[list[Listed], str]:
    from gematlas.engine.remote.client import list_remotely

    try:
        with Cancellation() as cancellation:
            return list_remotely(remote_address(server), cancellation.check)
    except Cancelled:
        raise typer.Exit(1) from None
