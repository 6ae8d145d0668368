"""What can be probed: this machine's cards, and a twin of every bundled or open atlas."""

import json
import re
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.child import Child
from gematlas.app.window.library import Library
from gematlas.atlas_data.store import bundled_names
from gematlas.atlas_data.text import one_line


@dataclass(frozen=True)
class Target:
    device: str
    """As `--device` takes it."""
    label: str
    file_stem: str
    """A name for its atlas."""
    simulated: bool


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
        self._answer = ""
        library.changed.connect(self.changed)

    @property
    def targets(self) -> list[Target]:
        twins = dict(
            (item.path.stem, item.path.stem) if item.bundled else (str(item.path), item.path.name)
            for item in self._library.opened
        )
        twins |= {name: name for name in bundled_names()}
        return self._cards + [
            Target(f"twin:{source}", one_line(f"Twin of {name} (simulated)"), _stem(name) + "-twin", True)
            for source, name in twins.items()
        ]

    def search(self) -> None:
        """Asks a child, so that the window's own process never loads the CUDA driver."""
        if not self.searching:
            self.searching, self._answer = True, ""
            self.changed.emit()
            self.child.start(["devices", "--json"])

    def _on_line(self, line: str) -> None:
        self._answer += line

    def _on_end(self, cause: str) -> None:
        try:
            answer = json.loads(self._answer)
            self._cards = [
                Target(card["device"], f"{card['name']} ({card['device']})", _stem(card["name"]), False)
                for card in answer["devices"]
                if not card["simulated"]
            ]
            self.problem = answer["problem"]
        except (ValueError, KeyError, TypeError):
            self._cards = []
            self.problem = f"The search for cards failed. {cause or 'Its answer could not be read.'}"
        self.searching = False
        self.changed.emit()


def _stem(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower().removesuffix(".h5")).strip("-")
