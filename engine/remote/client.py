"""The client of a remote run. It sends the request, relays the events and writes the atlas."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gematlas.atlas_data.store import atlas_files
from gematlas.engine.devices.listing import Listed
from gematlas.engine.remote.address import Address
from gematlas.engine.remote.ssh import Session
from gematlas.engine.run.events import Event


def list_remotely(address: Address, poll: Callable[[], None]) -> tuple[list[Listed], str]:
    """Returns the server's devices under their `ssh://` names, and the reason if it has no card."""
    with Session(address, poll) as session:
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
    poll: Callable[[], None],
    fresh: bool = False,
) -> None:
    """Works like `run_probes`. Each record is in `output` before its probe is reported as finished."""
    from gematlas.engine.run.journal import open_journal

    atlas_files.AtlasFile(output).check_writable()
    if output.exists():
        atlas_files.load(output)  # A bad file is refused before ssh asks for a password.
    with Session(address, poll) as session:
        sent = f"What {address.login} sent"
        session.channel.send("open", address.device.encode(errors="surrogateescape"))
        card = atlas_files.from_bytes(session.expect("card"), sent).card
        with open_journal(output, card, names, settings, seed, fresh=fresh) as journal:
            session.channel.send_json("probe", {"names": journal.to_do, "settings": settings, "seed": seed})
            session.channel.send("atlas", atlas_files.to_bytes(journal.atlas))
            while (message := session.receive())[0] != "done":
                kind, content = message
                if kind == "keep":
                    for record in atlas_files.from_bytes(session.expect("record"), sent).records.values():
                        journal.keep(record, json.loads(content))
                else:
                    report(journal.annotated(Event.from_json(content.decode())))
