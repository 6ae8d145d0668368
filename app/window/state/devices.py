"""What can be probed: cards here and in servers, and a twin of every bundled or open atlas."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.child import Child
from gematlas.app.window.state.library import Library
from gematlas.atlas_data.store.atlas_files import bundled_names
from gematlas.atlas_data.util.text import one_line
from gematlas.engine.remote.address import parse_address


@dataclass(frozen=True)
class Target:
    device: str
    """As `--device` takes it."""
    label: str
    file_stem: str
    """A name for its atlas."""
    simulated: bool
    remote: bool = False
    """It is in another machine, so it can be probed but runs no sequence."""
    note: str = ""


class Devices(QObject):
    changed = Signal()

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.searching = False
        self.problem = ""
        """Why there is no card, with the cure."""
        self.child = Child(self)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._library = library
        self._cards: list[Target] = []
        self._servers: dict[str, list[Target]] = {}
        self._answer = ""
        library.changed.connect(self.changed)

    @property
    def targets(self) -> list[Target]:
        twins = dict(
            (item.path.stem, item.path.stem) if item.bundled else (str(item.path), item.path.name)
            for item in self._library.opened
        )
        twins |= {name: name for name in bundled_names()}
        cards = self._cards + [target for targets in self._servers.values() for target in targets]
        return cards + [
            Target(f"twin:{source}", one_line(f"Twin of {name} (simulated)"), _stem(name) + "-twin", True)
            for source, name in twins.items()
        ]

    def search(self) -> None:
        """Asks a child, so that the window's own process never loads the CUDA driver."""
        if not self.searching:
            self.searching, self._answer = True, ""
            self.changed.emit()
            self.child.start(["devices", "--json"])

    def add_server(self, login: str, answer: str) -> str:
        """Takes what `devices --json` printed of a server, and returns its first device."""
        listed = json.loads(answer)
        # The twins of a server without a card still let the link be tried.
        rows = [row for row in listed["devices"] if not row["simulated"]] or listed["devices"]
        targets = [_on_server(login, listed["problem"], **row) for row in rows]
        self._servers[login] = targets
        self.changed.emit()
        return targets[0].device

    def _on_line(self, line: str) -> None:
        self._answer += line

    def _on_end(self, cause: str) -> None:
        try:
            answer = json.loads(self._answer)
            self._cards = [_here(**card) for card in answer["devices"] if not card["simulated"]]
            self.problem = answer["problem"]
        except (ValueError, KeyError, TypeError):
            self._cards = []
            self.problem = f"The search for cards failed. {cause or 'Its answer could not be read.'}"
        self.searching = False
        self.changed.emit()


def _here(device: str, name: str, simulated: bool, cautions: Sequence[str] = ()) -> Target:
    return Target(device, f"{name} ({device})", _stem(name), simulated, note=" ".join(cautions))


def _on_server(
    login: str, problem: str, device: str, name: str, simulated: bool, cautions: Sequence[str] = ()
) -> Target:
    there = parse_address(device).device
    if simulated:
        name = there.removeprefix("twin:")
        label, stem = f"Twin of {name} on {login} (simulated)", _stem(name) + "-twin"
    else:
        label, stem = f"{name} on {login} ({there})", _stem(name)
    return Target(device, one_line(label), stem, simulated, remote=True, note=problem or " ".join(cautions))


def _stem(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower().removesuffix(".h5")).strip("-")
