"""What a view lets the user choose. One declaration gives the window's fields and the words of `render`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.typed_numbers import parse_count

NOTHING_SELECTED = {"address": "", "unit": "", "flip": ""}
"""The values that clear the selected address, the selected SM, slice or FBP, and the flipped bits."""
SHARED_KEYS = (*NOTHING_SELECTED, "space", "finding")
"""The values that all views share. `space` says whether the address is physical, virtual or an offset."""


@dataclass(frozen=True)
class Choice:
    """A list of options, or a field for text or a whole number. One with a `key` sets that value."""

    label: str
    options: Mapping[str, str]
    """The title of each word."""
    picked: str
    key: str = ""
    hint: str = ""
    numbers: range | None = None


@dataclass
class Choices:
    """Collects the choices that a view offers while it draws."""

    words: Iterable[str] = ()
    values: Mapping[str, str] = field(default_factory=dict)
    """What was typed or clicked. `render` takes these as KEY=TEXT."""
    others: Mapping[str, Atlas] = field(default_factory=dict)
    """The window's other open atlases, by their labels."""

    def __post_init__(self) -> None:
        self._wanted = list(self.words)
        self._read: set[str] = set()
        self.offered: list[Choice] = []

    @staticmethod
    def parse(parts: Sequence[str]) -> "Choices":
        """Reads words and KEY=TEXT pairs, as `render` takes them after a view's name."""
        pairs = (part.partition("=") for part in parts if "=" in part)
        words = [part.strip().lower() for part in parts if "=" not in part]
        return Choices(words, {key.strip().lower(): text for key, _, text in pairs})

    def pick(self, label: str, options: Mapping[str, str], default: str = "") -> str:
        """Returns the option that was asked for last, or else the default, or else the first."""
        if not options:
            raise ValueError(f"there is nothing to choose from for {label}")
        picked = next(word for word in (*reversed(self._wanted), default, *options) if word in options)
        self.offered.append(Choice(label, options, picked))
        return picked

    def show_instead(self, label: str, word: str, title: str) -> None:
        """Makes a list show an extra entry, because another choice has overridden the one that was picked."""
        for index, choice in enumerate(self.offered):
            if choice.label == label:
                self.offered[index] = replace(choice, options={word: title, **choice.options}, picked=word)

    def value(self, key: str, default: str = "") -> str:
        """Returns a value that has no field in this view: a shared one, or one that a click sets."""
        self._read.add(key)
        return self.values.get(key, default).strip()

    def list_values(self, label: str, key: str, options: Mapping[str, str], current: str) -> None:
        """Offers a list that sets a value, for one that could otherwise only be clicked."""
        self.offered.append(
            Choice(label, options, current if current in options else next(iter(options)), key)
        )

    def text(self, label: str, key: str, default: str = "", hint: str = "") -> str:
        self.offered.append(Choice(label, {}, self.value(key, default), key, hint))
        return self.offered[-1].picked

    def number(self, label: str, key: str, numbers: range, default: int) -> int:
        """A number outside `numbers` gives the default: it may have been meant for another atlas."""
        typed = self.value(key)
        number = asked if typed and (asked := parse_count(typed)) in numbers else default
        self.offered.append(Choice(label, {}, str(number), key, numbers=numbers))
        return number

    @property
    def unknown_words(self) -> list[str]:
        lists = [choice for choice in self.offered if not choice.key]
        words = [word for word in self._wanted if not any(word in choice.options for choice in lists)]
        return words + [f"{key}=" for key in self.values if key not in self._read]

    @property
    def keys(self) -> list[str]:
        return sorted(self._read)
