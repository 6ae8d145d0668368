"""Pictures as PNG and SVG files."""

import re
from pathlib import Path

from PySide6.QtCore import QBuffer, QCoreApplication, QEvent, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QFontDatabase, QImage, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication

from gematlas.app.views.choices import Choice, Choices
from gematlas.app.views.drawing import draw
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import PICTURE_SUFFIXES, ViewError, view_named
from gematlas.app.views.theme import LIGHT
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.files import replace_file

_SIDES = range(200, 8001)
_SMALLEST_PAGE = (900, 640)
_LARGEST_PAGE = (1400, 900)
_OPTIONS_NAMED = 12
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
"""Qt escapes markup in an atlas's texts, but passes these on."""


def render(atlas: Atlas, view: str, output: Path, size: tuple[int, int]) -> None:
    """Writes the view `NAME[:WORD or KEY=TEXT...]` to a PNG or SVG file. `::` is a colon in a text."""
    name, *parts = (part.replace("::", ":") for part in re.split("(?<!:):(?!:)", view))
    typed = (part.partition("=") for part in parts if "=" in part)
    entry = view_named(name)
    if not all(side in _SIDES for side in size):
        raise ViewError(
            f"A picture's sides are from {_SIDES[0]} to {_SIDES[-1]} pixels, not {size[0]}x{size[1]}."
        )
    start_drawing()
    choices = Choices(
        [part.strip().lower() for part in parts if "=" not in part],
        {key.strip().lower(): text for key, _, text in typed},
    )
    figure = draw(entry, atlas, choices, LIGHT)
    try:
        if choices.unknown_words:
            lists = [choice for choice in choices.offered if choice.options]
            offered = "; ".join([*map(_describe, lists), *(f"{key}=" for key in choices.keys)]) or "none"
            raise ViewError(f"The {name} view has no choice {choices.unknown_words[0]!r}. It has: {offered}.")
        _lay_out(figure, size)
        save_picture(figure, output, size)
    finally:
        figure.deleteLater()
        QCoreApplication.sendPostedEvents(figure, QEvent.Type.DeferredDelete)


def start_drawing() -> None:
    if QApplication.instance() is None:
        QApplication(["gematlas", "-platform", "offscreen"])
    if not QFontDatabase.families():
        raise ViewError("There is no font to draw with. Install one: apt install fonts-dejavu-core")


def _describe(choice: Choice) -> str:
    words = list(choice.options)
    named = words if len(words) <= _OPTIONS_NAMED else [*words[: _OPTIONS_NAMED - 2], "...", words[-1]]
    return f"{', '.join(named)} ({choice.label.lower()})"


def _lay_out(figure: Figure, size: tuple[int, int]) -> None:
    """Beyond the usual sizes a picture is scaled whole, so that its text keeps in proportion."""
    smallest, largest = (min(size[0] / w, size[1] / h) for w, h in (_SMALLEST_PAGE, _LARGEST_PAGE))
    scale = max(min(smallest, 1), largest)
    figure.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    figure.resize(round(size[0] / scale), round(size[1] / scale))
    figure.show()
    # An axis learns how wide its labels are only by painting them.
    for _ in range(2):
        figure.grab()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)


def save_picture(figure: Figure, output: Path, size: tuple[int, int]) -> None:
    """Writes a figure as it stands. A failure leaves an earlier file whole."""
    suffix = output.suffix.lower()
    if suffix not in PICTURE_SUFFIXES:
        raise ViewError(f"Cannot write {output}: a picture's name ends in {' or '.join(PICTURE_SUFFIXES)}.")
    if not output.parent.is_dir():
        raise ViewError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    content = QBuffer()
    content.open(QBuffer.OpenModeFlag.WriteOnly)
    (_write_svg if suffix == ".svg" else _write_png)(figure, QSize(*size), content)
    written = bytes(content.data().data())
    try:
        replace_file(output.resolve(), _NOT_XML.sub(b" ", written) if suffix == ".svg" else written)
    except OSError as error:
        raise ViewError(f"Cannot write {output}: {error.strerror}.") from error


def _write_png(figure: Figure, size: QSize, content: QBuffer) -> None:
    image = QImage(size, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        figure.paint_onto(painter, QRectF(image.rect()))
    image.save(content, "PNG")  # type: ignore[call-overload]


def _write_svg(figure: Figure, size: QSize, content: QBuffer) -> None:
    # Version 1.1, because the default has no clipping, and plots would spill over their axes.
    drawing = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    drawing.setOutputDevice(content)
    drawing.setResolution(figure.logicalDpiX())
    drawing.setSize(size)
    drawing.setViewBox(QRect(0, 0, size.width(), size.height()))
    drawing.setTitle(figure.text.partition("\n")[0])
    drawing.setDescription("Drawn by GemAtlas")
    with QPainter(drawing) as painter:
        figure.paint_onto(painter, QRectF(drawing.viewBox()))
