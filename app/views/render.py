"""Draws a view into a file without a window."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtWidgets import QApplication

from gematlas.app.views.canvas import Size, canvas_for, figure_suffix
from gematlas.app.views.choices import Choice, Choices
from gematlas.app.views.drawing import draw
from gematlas.app.views.figure import Figure
from gematlas.app.views.figure_files import encode, laid_out, write_figure
from gematlas.app.views.names import ViewError, view_named
from gematlas.app.views.theme import LIGHT
from gematlas.atlas_data import Atlas

_MAX_OPTIONS_LISTED = 12


def render(
    atlas: Atlas, view: str, output: Path, size: Size, *, title: bool = True, notes: bool = True
) -> None:
    """Writes the view `NAME[:WORD or KEY=TEXT...]` to a PDF, SVG or PNG file. `::` is a colon in a text."""
    write_figure(output, rendered(atlas, view, figure_suffix(output), size, title=title, notes=notes))


def rendered(
    atlas: Atlas, view: str, suffix: str, size: Size, *, title: bool = True, notes: bool = True
) -> bytes:
    """Returns the content of the file that `render` writes."""
    with figure_of(atlas, view, size, title=title, notes=notes) as figure:
        return encode(figure, suffix, size)


@contextmanager
def figure_of(atlas: Atlas, view: str, size: Size, *, title: bool, notes: bool) -> Iterator[Figure]:
    """Draws a view off the screen, and refuses a choice that it does not have."""
    name, *parts = (part.replace("::", ":") for part in re.split("(?<!:):(?!:)", view))
    entry, choices = view_named(name), Choices.parse(parts)
    canvas = canvas_for(size, title=title, notes=notes)
    start_drawing()
    with laid_out(draw(entry, atlas, choices, LIGHT, canvas)) as figure:
        if choices.unknown_words:
            lists = [choice for choice in choices.offered if choice.options and not choice.key]
            offered = "; ".join([*map(_describe, lists), *(f"{key}=" for key in choices.keys)]) or "none"
            raise ViewError(f"The {name} view has no choice {choices.unknown_words[0]!r}. It has: {offered}.")
        yield figure


def start_drawing() -> None:
    """Starts Qt without a display, unless it is running already."""
    if QApplication.instance() is None:
        QApplication(["gematlas", "-platform", "offscreen"])


def _describe(choice: Choice) -> str:
    words = list(choice.options)
    if len(words) > _MAX_OPTIONS_LISTED:
        words[_MAX_OPTIONS_LISTED - 2 : -1] = ["..."]
    return f"{', '.join(words)} ({choice.label.lower()})"
