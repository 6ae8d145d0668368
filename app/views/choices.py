"""What a view lets its reader choose. The same declaration gives the window's lists and `render`'s words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    label: str
    options: Mapping[str, str]
    """The title of each word."""
    picked: str


class Choices:
    """Collects the choices that a view offers while it draws."""

    def __init__(self, wanted: Iterable[str] = ()) -> None:
        self._wanted = list(wanted)
        self.offered: list[Choice] = []

    def pick(self, label: str, options: Mapping[str, str], default: str = "") -> str:
        """The option that was asked for last, or else the default, or else the first."""
        if not options:
            raise ValueError(f"there is nothing to choose from for {label}")
        picked = next(word for word in (*reversed(self._wanted), default, *options) if word in options)
        self.offered.append(Choice(label, options, picked))
        return picked

    @property
    def unknown_words(self) -> list[str]:
        return [word for word in self._wanted if not any(word in choice.options for choice in self.offered)]
