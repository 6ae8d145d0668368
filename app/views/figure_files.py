"""Lays a figure out off the screen, and writes it as PDF, SVG or PNG."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QBuffer, QCoreApplication, QEvent, QMarginsF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QImage, QPageSize, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from gematlas.app.views.canvas import POINTS_PER_INCH, PrintSize, Size
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import ViewError
from gematlas.atlas_data.util.files import replace_file

_PRINT_DPI = 600
"""What publishers ask of line art."""
_SCREEN_DPI = 96
_INCHES_PER_METRE = 1 / 0.0254
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
"""Characters that XML forbids. Qt escapes markup in an atlas's texts, but lets these through."""


@contextmanager
def laid_out(figure: Figure) -> Iterator[Figure]:
    """Gives a figure the size of its canvas, and deletes it afterwards."""
    try:
        figure.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        figure.resize(figure.canvas.width, figure.needed_height())
        figure.show()
        # An axis learns how wide its labels are only by painting them.
        for _ in range(2):
            figure.grab()
            QCoreApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        yield figure
    finally:
        figure.deleteLater()
        QCoreApplication.sendPostedEvents(figure, QEvent.Type.DeferredDelete)


def inches(figure: Figure, size: Size) -> QSizeF:
    """Returns the physical size of the file."""
    if isinstance(size, PrintSize):
        return QSizeF(size.width, size.height or size.width * figure.height() / figure.width())
    return QSizeF(*size) / _SCREEN_DPI


def image_of(figure: Figure, pixels: QSize) -> QImage:
    image = QImage(pixels, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        figure.paint_onto(painter, QRectF(image.rect()))
    return image


def encode(figure: Figure, suffix: str, size: Size) -> bytes:
    """Returns the content of a file with this extension."""
    content = QBuffer()
    content.open(QBuffer.OpenModeFlag.WriteOnly)
    {".pdf": _write_pdf, ".svg": _write_svg, ".png": _write_png}[suffix](figure, size, content)
    encoded = bytes(content.data().data())
    return _finish_svg(encoded, figure, size) if suffix == ".svg" else encoded


def write_figure(output: Path, content: bytes) -> None:
    """Replaces a file. If that fails, an earlier file stays whole."""
    if not output.parent.is_dir():
        raise ViewError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    try:
        replace_file(output, content)
    except OSError as error:
        raise ViewError(f"Cannot write {output}: {error.strerror}.") from error


def _write_png(figure: Figure, size: Size, content: QBuffer) -> None:
    dpi = _PRINT_DPI if isinstance(size, PrintSize) else _SCREEN_DPI
    image = image_of(figure, (inches(figure, size) * dpi).toSize())
    image.setDotsPerMeterX(round(dpi * _INCHES_PER_METRE))
    image.setDotsPerMeterY(round(dpi * _INCHES_PER_METRE))
    image.save(content, "PNG")  # type: ignore[call-overload]


def _write_pdf(figure: Figure, size: Size, content: QBuffer) -> None:
    # Qt keeps a page's size in whole points.
    points = (inches(figure, size) * POINTS_PER_INCH).toSize()
    document = QPdfWriter(content)
    document.setPageSize(QPageSize(points, "", QPageSize.SizeMatchPolicy.ExactMatch))
    document.setPageMargins(QMarginsF())
    # pyqtgraph records its axes at the screen's resolution, and they replay unscaled only at the same one.
    document.setResolution(figure.logicalDpiX())
    document.setTitle(figure.title)
    document.setCreator("GemAtlas")
    page = QSizeF(points) * figure.logicalDpiX() / POINTS_PER_INCH
    with QPainter(document) as painter:
        painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)
        figure.paint_onto(painter, QRectF(0, 0, page.width(), page.height()))


def _write_svg(figure: Figure, size: Size, content: QBuffer) -> None:
    pixels = figure.size() if isinstance(size, PrintSize) else QSize(*size)
    # The default version has no clipping, so plots would spill over their axes.
    drawing = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    drawing.setOutputDevice(content)
    drawing.setResolution(figure.logicalDpiX())
    drawing.setSize(pixels)
    drawing.setViewBox(QRectF(0, 0, pixels.width(), pixels.height()))
    drawing.setTitle(figure.title)
    drawing.setDescription("Drawn by GemAtlas")
    with QPainter(drawing) as painter:
        figure.paint_onto(painter, QRectF(drawing.viewBox()))


def _finish_svg(svg: bytes, figure: Figure, size: Size) -> bytes:
    """States the exact size, which Qt can give only in whole pixels, and removes what XML forbids."""
    width, height = inches(figure, size).width(), inches(figure, size).height()
    stated = f'<svg width="{width:g}in" height="{height:g}in"'.encode()
    return _NOT_XML.sub(b" ", re.sub(rb'<svg width="[^"]*" height="[^"]*"', stated, svg, count=1))
