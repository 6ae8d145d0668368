"""This machine's half of a remote run: it asks, passes the events on, and keeps the atlas."""

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gematlas.atlas_data import store
from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.errors import AtlasError
from gematlas.engine.devices.listing import Listed
from gematlas.engine.events import Event, Kind
from gematlas.engine.remote.address import Address
from gematlas.engine.remote.ssh import Session


def list_remotely(address: Address, meanwhile: Callable[[], None]) -> tuple[list[Listed], str]:
    """That machine's devices under their names here, and why it has no card."""
    with Session(address, meanwhile) as session:
        session.channel.send("list")
        rows, problem = json.loads(session.expect("devices"))
    listed = [Listed(address.naming(device), *rest) for device, *rest in rows]
    return listed, problem and f"On {address.login}: {problem}"


def probe_remotely(
    address: Address,
    names: Iterable[str],
    output: Path,
    *,
    settings: Mapping[str, Mapping[str, int]],
    seed: int,
    report: Callable[[Event], None],
    meanwhile: Callable[[], None],
) -> None:
    """As `run_probes`. Each record is in `output` before its probe is reported as finished."""
    if not output.parent.is_dir():
        raise AtlasError(f"Cannot write {output}: there is no folder {output.parent}.")
    atlas = store.load(output) if output.exists() else None
    with Session(address, meanwhile) as session:
        request = {"device": address.device, "names": list(names), "settings": settings, "seed": seed}
        session.channel.send_json("probe", request)
        card = _unpacked(session.expect("card")).card
        if atlas is not None and atlas.card.identity != card.identity:
            raise AtlasError(
                f"{output} is the atlas of another card ({atlas.card.title}, {atlas.card.identity}) than the "
                f"{card.title} ({card.identity}) on {address.login}. Choose a new file."
            )
        session.channel.send("atlas", b"" if atlas is None else output.read_bytes())
        atlas = atlas or Atlas(card)
        while (message := session.receive())[0] != "done":
            event = Event.from_json(message[1].decode())
            if event.kind is Kind.FINISHED:
                atlas = atlas.with_record(_unpacked(session.expect("record")).records[event.probe])
                store.save(atlas, output)
            report(event)


def _unpacked(content: bytes) -> Atlas:
    with tempfile.TemporaryDirectory(prefix="gematlas-") as folder:
        path = Path(folder) / "received.h5"
        path.write_bytes(content)
        return store.load(path)
