"""The server of a remote run, `gematlas --serve`, which answers one request and ends."""

import json
import os
import threading
from contextlib import suppress
from io import FileIO

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.version import code_digest, installed_version
from gematlas.engine.devices.listing import list_devices
from gematlas.engine.remote.channel import PROTOCOL, Channel, LinkClosedError
from gematlas.engine.run.events import Event, Kind


def serve() -> None:
    channel = Channel(FileIO(os.dup(0), "r"), FileIO(os.dup(1), "w"))
    channel.send_json("hello", {"version": installed_version(), "protocol": PROTOCOL, "code": code_digest()})
    try:
        kind, request = channel.receive()
        if kind == "open":
            _probe(channel, request.decode(errors="surrogateescape"))
        else:
            channel.send_json("devices", list_devices())
    except LinkClosedError:
        return
    except (GemAtlasError, OSError) as error:
        channel.send("failed", str(error).encode(errors="replace"))
    channel.flush()


def _probe(channel: Channel, name: str) -> None:
    from gematlas.engine.devices.opening import open_device

    device = open_device(name)

    def keep(record: Record, remaining: list[str]) -> None:
        channel.send_json("keep", remaining)
        channel.send("record", atlas_files.to_bytes(Atlas(device.card).with_record(record)))

    def report(event: Event) -> None:
        channel.send("event", event.to_json().encode())
        if event.kind is Kind.FINISHED:
            channel.flush()  # The next probe may crash.

    channel.send("card", atlas_files.to_bytes(Atlas(device.card)))
    request = json.loads(channel.receive()[1])
    atlas = atlas_files.from_bytes(channel.receive()[1], "The atlas that was sent")
    threading.Thread(target=_end_with_the_link, args=(channel,), daemon=True).start()
    from gematlas.engine.run.runner import run_plan

    run_plan(device, request["names"], atlas, request["settings"], request["seed"], report, keep)
    channel.send("done")


def _end_with_the_link(channel: Channel) -> None:
    """Exits as soon as the connection closes, even in the middle of a probe.

    Finished probes have already been sent, and the shell that started this process removes its files.
    """
    with suppress(LinkClosedError):
        channel.receive()
    os._exit(1)
