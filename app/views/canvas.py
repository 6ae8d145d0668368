"""The surface that a figure is laid out for: a page of the window, or a file of a given size."""

import re
from dataclasses import dataclass
from pathlib import Path

from gematlas.app.views.names import ViewError
from gematlas.atlas_data.util.text import as_typed
from gematlas.atlas_data.util.typed_numbers import parse_real

FIGURE_SUFFIXES = (".pdf", ".svg", ".png")
POINTS_PER_INCH = 72
POINTS_PER_PIXEL = 0.625
"""The printed size of one pixel of a layout. With it, the smallest font comes to 6.25 pt."""
MIN_FONT_PIXELS = 10

_INCHES_PER_UNIT = {"in": 1.0, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / POINTS_PER_INCH}
_MIN_WIDTH_INCHES, _MIN_HEIGHT_INCHES = 2.5, 1.0
"""In less room, the axes and their labels leave nothing for the data."""
_MAX_INCHES = 13.0
"""At the resolution of a printed PNG this is just under the largest side in pixels."""
_PIXEL_SIDES = range(200, 8001)
_SMALLEST_LAYOUT, _LARGEST_LAYOUT = (900, 640), (1400, 900)
"""A picture outside these sizes is laid out at the nearer one and scaled, text included."""


@dataclass(frozen=True)
class Canvas:
    """Sizes are in the pixels of the layout, which a file may scale."""

    width: int = 1200
    height: int | None = 800
    """None lets the content decide."""
    exported: bool = False
    """A figure in a file has no cursor or hint. In the window, widgets show the text around the plots."""
    title: bool = True
    notes: bool = True
    printed: bool = False
    """The figure has a physical size, so nothing in it may be scaled down."""


@dataclass(frozen=True)
class PrintSize:
    """A physical size in inches. Without a height, the content decides it."""

    width: float
    height: float | None = None

    def __post_init__(self) -> None:
        sides = ("width", self.width, _MIN_WIDTH_INCHES), ("height", self.height, _MIN_HEIGHT_INCHES)
        for name, inches, least in sides:
            if inches is not None and not least <= inches <= _MAX_INCHES:
                raise ViewError(
                    f"A figure's {name} is from {least:g} to {_MAX_INCHES:g} in, not {inches:.3g} in."
                )


Size = PrintSize | tuple[int, int]
"""A physical size, or a width and a height in pixels."""


def parse_length(text: str) -> float:
    """Reads a length such as `3.33in`, `8.5 cm`, `85mm` or `240pt`, and returns it in inches."""
    parts = re.fullmatch(r"(.+?) ?(in|cm|mm|pt)", as_typed(text).lower())
    if parts is None:
        raise ViewError(f"{text!r} is not a length. Write a number with in, cm, mm or pt, such as 3.33in.")
    return parse_real(parts[1]) * _INCHES_PER_UNIT[parts[2]]


def inches_of(pixels: float) -> float:
    return pixels * POINTS_PER_PIXEL / POINTS_PER_INCH


def canvas_for(size: Size, *, title: bool = True, notes: bool = True) -> Canvas:
    """Returns the layout for a file of this size."""
    if isinstance(size, PrintSize):
        height = None if size.height is None else int(size.height / inches_of(1))
        return Canvas(int(size.width / inches_of(1)), height, True, title, notes, printed=True)
    if not all(side in _PIXEL_SIDES for side in size):
        limits = f"from {_PIXEL_SIDES[0]} to {_PIXEL_SIDES[-1]} pixels"
        raise ViewError(f"A picture's sides are {limits}, not {size[0]}x{size[1]}.")
    smallest, largest = (min(size[0] / w, size[1] / h) for w, h in (_SMALLEST_LAYOUT, _LARGEST_LAYOUT))
    scale = max(min(smallest, 1), largest)
    return Canvas(round(size[0] / scale), round(size[1] / scale), True, title, notes)


def figure_suffix(path: Path) -> str:
    """Returns the extension that selects a file's format, and refuses any other."""
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise ViewError(f"Cannot write {path}: a figure's name ends in .pdf, .svg or .png.")
    return path.suffix.lower()
