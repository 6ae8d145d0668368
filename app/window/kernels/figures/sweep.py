"""A kernel's traffic for each value of one parameter."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor

from gematlas.app.support.traffic_text import format_seconds
from gematlas.app.views.choices import Choices
from gematlas.app.views.diagram import BLEED, LEFT, RIGHT, Diagram, text_width
from gematlas.app.views.figure import Figure
from gematlas.app.window.kernels.analysis import Explained, Points
from gematlas.app.window.kernels.figures.common import caption
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.traffic.advice.change import Change
from gematlas.engine.traffic.advice.search import MIN_SAVING

_COLUMNS = {
    "dram_bytes": "DRAM traffic",
    "least_seconds": "Least time",
    "l2_read_bytes": "L2 reads",
    "far_bytes": "Between partitions",
}
"""As many as fit are drawn, from the first on."""
_SAVED_FIELDS = (
    "dram_read_bytes",
    "dram_write_bytes",
    "dirty_bytes",
    "l2_read_bytes",
    "far_bytes",
    "l1_hit_rate",
    "l2_hit_rate",
    "least_seconds",
)
_MAX_WIDTH, _MIN_COLUMN_WIDTH = 1100, 135
_ROW, _PRINTED_ROW = 30, 20
_GAP = 12
_TIE = 1.01
"""A value up to this multiple of the lowest is marked too."""


def _position_of_current(change: Change, points: Points) -> int:
    return [variant for variant, _ in points].index(change.variants[change.current])


def _clearly_lowest(values: Sequence[float], now: int) -> int | None:
    """Returns the position of the lowest value, if it is clearly lower than the one at `now`."""
    return int(np.argmin(values)) if min(values) < (1 - MIN_SAVING) * values[now] else None


def _summary(change: Change, points: Points) -> str:
    """Names the value with the least DRAM traffic, and the one with the least time."""
    now, sentences = _position_of_current(change, points), []
    for field, name, write in (
        ("dram_bytes", "DRAM traffic", format_bytes),
        ("least_seconds", "time", format_seconds),
    ):
        values = [getattr(counts, field) for _, counts in points]
        if None not in values and (best := _clearly_lowest(values, now)) is not None:
            sentences.append(
                f"{change.title} “{points[best][0].value}” gives the least {name}: {write(values[best])}, "
                f"against {write(values[now])} now."
            )
    return (
        " ".join(sentences)
        or f"No other value cuts the DRAM traffic or the time by {MIN_SAVING:.0%} or more."
    )


def draw_sweep(result: Explained, change: Change, points: Points, figure: Figure, choices: Choices) -> None:
    """Draws a row for each value, with a bar for each quantity."""
    caption(figure, result, f"Sweep of the {change.title[0].lower()}{change.title[1:]}")
    figure.lead(_summary(change, points))
    sheet, theme, now = Diagram(figure), figure.theme, _position_of_current(change, points)
    current, row = change.variants[change.current], _PRINTED_ROW if figure.canvas.printed else _ROW
    names = [variant.value + " (now)" * (variant is current) for variant, _ in points]
    width = min(figure.room, _MAX_WIDTH) - 2 * BLEED
    left = min(max(text_width(name, bold=True) for name in (change.title, *names)) + 2 * _GAP, width / 2)
    known = [field for field in _COLUMNS if all(getattr(counts, field) is not None for _, counts in points)]
    fields = known[: max(int((width - left) // _MIN_COLUMN_WIDTH), 1)]
    pitch = (width - left) / len(fields)
    sheet.text(QRectF(0, 0, left - _GAP, row), change.title, bold=True, align=RIGHT)
    sheet.wire(QPointF(0, row), QPointF(width, row), colour=theme.rule, width=1)
    for number, ((variant, _), name) in enumerate(zip(points, names, strict=True)):
        band = QRectF(0, (number + 1) * row + 3, width, row)
        usable = bool(variant.pattern) and variant is not current
        fill = QColor(theme.panel if variant is current else theme.paper)
        tip = f"{change.title} {variant.value}." + " Click to explain the pattern with this value." * usable
        sheet.cell(band, fill, "", tip, {"pattern": variant.pattern} if usable else None)
        label = QRectF(0, band.top(), left - _GAP, row)
        sheet.text(label, name, bold=variant is current, align=RIGHT)
    for column, field in enumerate(fields):
        values, x = [getattr(counts, field) for _, counts in points], left + column * pitch
        lowest = _clearly_lowest(values, now)
        texts = list(map(format_seconds if field == "least_seconds" else format_bytes, values))
        room = pitch - max(text_width(text, 11) for text in texts) - _GAP - 5
        sheet.text(QRectF(x, 0, pitch - _GAP, row), _COLUMNS[field], bold=True, align=LEFT)
        for number, (value, text) in enumerate(zip(values, texts, strict=True)):
            bar = QRectF(x, (number + 1.2) * row + 3, max(room * value / (max(values) or 1), 1), 0.6 * row)
            is_lowest = lowest is not None and value <= _TIE * values[lowest]
            sheet.box(bar, theme.accent if is_lowest else theme.rule, radius=0)
            sheet.text(QRectF(bar.right() + 5, bar.top(), text_width(text, 11), bar.height()), text, 11)
    if not figure.canvas.exported:
        # This keeps the rows at the top of a tall page.
        sheet.wire(QPointF(0, 0), QPointF(0, figure.free_height * width / figure.room), colour=theme.paper)
    sheet.present()
    figure.note(
        f"Blue marks a column's lowest value, if it saves {MIN_SAVING:.0%} or more. DRAM traffic includes "
        "the writes after the kernel's end. The least time is what the measured bandwidths allow."
        + " Click a row to use its value."
        * (bool(current.pattern) and not figure.canvas.exported),
        strong=True,
    )
    figure.table = lambda: Table(
        f"sweep-{change.name}",
        (change.name, *_SAVED_FIELDS),
        [(variant.value, *(getattr(counts, name) for name in _SAVED_FIELDS)) for variant, counts in points],
    )
