"""The devices that can be probed: local and remote cards, and a twin of every bundled or open atlas."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.child import Child
from gematlas.app.window.state.library import Library, Opened
from gematlas.atlas_data.store.atlas_files import bundled_names
from gematlas.atlas_data.util.text import one_line
from gematlas.engine.remote.address import parse_address


@dataclass(frozen=True)
class Target:
    """One device in the window's lists."""

    device: str
    """The name that `--device` takes."""
    label: str
    file_stem: str
    """The suggested name of its atlas file."""
    simulated: bool
    remote: bool = False
    """Whether it is in another machine, where it can be probed but cannot replay a sequence."""
    note: str = ""
    card_name: str = ""
    """The name of the card, or of the card that a twin imitates. It is empty while unknown."""


class Devices(QObject):
    changed = Signal()

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.searching = False
        self.problem = ""
        """Why no card was found, and what to do about it."""
        self.child = Child(self)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._library = library
        self._cards: list[Target] = []
        self._servers: dict[str, list[Target]] = {}
        self._bundled_card_names: dict[str, str] = {}
        self._answer = ""
        library.changed.connect(self.changed)

    @property
    def targets(self) -> list[Target]:
        twins = {twin.device: twin for twin in map(twin_of, self._library.opened)}
        for name in bundled_names():
            twin = _twin(name, name, self._bundled_card_names.get(f"twin:{name}", ""))
            twins.setdefault(twin.device, twin)
        remote = [target for targets in self._servers.values() for target in targets]
        return [*self._cards, *remote, *twins.values()]

    def source_of(self, opened: Opened) -> Target | None:
        """Returns the device that an atlas was measured on, if exactly one has its card's name."""
        card = opened.atlas.card
        candidates = [
            target
            for target in self.targets
            if (target.card_name, target.simulated) == (card.name, card.simulated)
            and target.device != f"twin:{opened.path}"
        ]
        return candidates[0] if len(candidates) == 1 else None

    def search(self) -> None:
        """Looks for cards in a child process, so that the window itself never loads the CUDA driver."""
        if not self.searching:
            self.searching, self._answer = True, ""
            self.changed.emit()
            self.child.start(["devices", "--json"])

    def add_server(self, login: str, answer: str) -> str:
        """Adds the devices that `devices --json` listed on a server, and returns the first."""
        listed = json.loads(answer)
        # A server without a card offers its twins, with which the connection can be tried.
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
            self._cards = [_local(**card) for card in answer["devices"] if not card["simulated"]]
            self._bundled_card_names = {row["device"]: row["name"] for row in answer["devices"]}
            self.problem = answer["problem"]
        except (ValueError, KeyError, TypeError):
            self._cards = []
            self.problem = f"The search for cards failed. {cause or 'Its answer could not be read.'}"
        self.searching = False
        self.changed.emit()


def twin_of(opened: Opened) -> Target:
    source, name = (opened.path.stem,) * 2 if opened.bundled else (str(opened.path), opened.path.name)
    return _twin(source, name, opened.atlas.card.name)


def _twin(source: str, name: str, card_name: str) -> Target:
    label = one_line(f"Twin of {name} (simulated)")
    return Target(f"twin:{source}", label, f"{_stem(name)}-twin", True, card_name=card_name)


def _local(device: str, name: str, simulated: bool, cautions: Sequence[str] = ()) -> Target:
    return Target(
        device, f"{name} ({device})", _stem(name), simulated, note=" ".join(cautions), card_name=name
    )


def _on_server(
    login: str, problem: str, device: str, name: str, simulated: bool, cautions: Sequence[str] = ()
) -> Target:
    there = parse_address(device).device
    if simulated:
        source = there.removeprefix("twin:")
        label, stem = f"Twin of {source} on {login} (simulated)", f"{_stem(source)}-twin"
    else:
        label, stem = f"{name} on {login} ({there})", _stem(name)
    note = problem or " ".join(cautions)
    return Target(device, one_line(label), stem, simulated, remote=True, note=note, card_name=name)


def _stem(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower().removesuffix(".h5")).strip("-")
