"""The other machine's half of a remote run: `gematlas --serve`, which answers one request and ends."""

import json
import os
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path

from gematlas.atlas_data import store
from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.errors import GemAtlasError
from gematlas.atlas_data.version import installed_version
from gematlas.engine.devices.listing import list_devices
from gematlas.engine.events import Event, Kind
from gematlas.engine.remote.channel import PROTOCOL, Channel, LinkClosedError


def serve() -> None:
    channel = Channel(FileIO(os.dup(0), "r"), FileIO(os.dup(1), "w"))
    channel.send_json("hello", {"version": installed_version(), "protocol": PROTOCOL})
    try:
        kind, request = channel.receive()
        if kind == "probe":
            _probe(channel, **json.loads(request))
        else:
            channel.send_json("devices", list_devices())
    except LinkClosedError:
        return
    except (GemAtlasError, OSError) as error:
        channel.send("failed", str(error).encode(errors="replace"))
    channel.flush()


def _probe(
    channel: Channel, device: str, names: list[str], settings: Mapping[str, Mapping[str, int]], seed: int
) -> None:
    from gematlas.engine.devices.opening import open_device

    opened = open_device(device)
    with tempfile.TemporaryDirectory() as folder:
        whole, part = Path(folder) / "atlas.h5", Path(folder) / "part.h5"

        def send(kind: str, atlas: Atlas) -> None:
            store.save(atlas, part)
            channel.send(kind, part.read_bytes())

        def report(event: Event) -> None:
            channel.send("event", event.to_json().encode())
            if event.kind is Kind.FINISHED:
                send("record", Atlas(opened.card, {event.probe: store.load(whole).records[event.probe]}))
                channel.flush()  # The next probe may crash.

        send("card", Atlas(opened.card))
        if earlier := channel.receive()[1]:
            whole.write_bytes(earlier)
        threading.Thread(target=_end_with_the_link, args=(channel,), daemon=True).start()
        from gematlas.engine.runner import run_probes

        run_probes(opened, names, whole, settings=settings, seed=seed, report=report)
    channel.send("done")


def _end_with_the_link(channel: Channel) -> None:
    """At once, in mid-probe: finished probes are already sent, and the starting shell removes our files."""
    with suppress(LinkClosedError):
        channel.receive()
    os._exit(1)
