"""The text, tables and equations that go with a figure.

The window shows them as widgets. A saved figure has the title, notes and listings painted into it, if they
are asked for.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gematlas.atlas_data.model.card import Card

Values = Mapping[str, str]
"""What a click sets, under the keys that `Choices.value` reads."""


class Lead(NamedTuple):
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Listing:
    """Lines in a fixed-width font, such as equations."""

    title: str
    lines: Sequence[str]
    formats: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    """Other forms to copy it in, by the name of the language."""
    saved: bool = True
    """Whether it is among the notes of a saved figure."""


@dataclass(frozen=True)
class DetailTable:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    actions: Sequence[Values | None] = ()
    """For each row, what a click on it sets."""
    highlighted: Collection[tuple[int, int]] = ()
    """The row and column of each cell that stands out."""
    tips: Sequence[str] = ()
    """For each row, its tool tip."""
    current: int | None = None
    """A row to select and to scroll to."""


class Scroll(NamedTuple):
    """The figure shows `shown` of `total` items, from `first`. The value `key` moves it, counting from 1."""

    key: str
    first: int
    shown: int
    total: int


@dataclass
class Explanation:
    subject: str = ""
    marks: list[str] = field(default_factory=list)
    """Warnings that the data were not measured on a card. No figure is saved without them."""
    leads: list[Lead] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    """Notes about what is selected, or others that must not be overlooked."""
    notes: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    """How to use the view in the window."""
    panels: list[Listing | DetailTable] = field(default_factory=list)
    missing_probe: str = ""
    """A probe that would add to the view."""

    @property
    def listings(self) -> list[Listing]:
        return [panel for panel in self.panels if isinstance(panel, Listing)]


def card_marks(card: Card) -> list[str]:
    """Returns the warnings that every figure of this card carries."""
    marks = {
        "SIMULATED: from a software twin, not from a card.": card.simulated,
        "HYPOTHETICAL: an edited atlas of a card that does not exist.": card.hypothetical,
    }
    return [mark for mark, applies in marks.items() if applies]
