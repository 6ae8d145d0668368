"""Axes in the units of memory: hexadecimal addresses, binary sizes, and groups of units."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtGui import QPainter

from gematlas.app.views.reading import number
from gematlas.atlas_data.util.units import format_bytes

_MIN_DOUBLINGS = 3
"""An axis that spans fewer doublings has too few powers of two to label."""
_OVERHANG = 60
_DECADE_ROOM = 70
_DECADE_TICKS = {1400: range(1, 10), 450: (1, 1.5, 2, 3, 5, 7), 200: (1, 2, 5), 110: (1, 3)}
"""The ticks within a decade, by the number of pixels that the decade must exceed."""


class Axis(pg.AxisItem):  # type: ignore[misc]
    def paint(self, painter: QPainter, *rest: Any) -> None:
        # Without a clip of its own, Qt's SVG writer gives the axis that of the last label, which hides it.
        painter.setClipRect(self.boundingRect().adjusted(-_OVERHANG, -_OVERHANG, _OVERHANG, _OVERHANG))
        super().paint(painter, *rest)


class BinaryAxis(Axis):
    """Ticks at whole multiples of a power of two, at least `room` pixels apart."""

    def __init__(self, side: str, name: Callable[[int], str], room: int) -> None:
        super().__init__(side)
        self._name, self._room = name, room

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[Any]]]:
        low, high = sorted((low, high))
        step = 1 << math.ceil(math.log2(max((high - low) * self._room / max(pixels, 1), 1)))
        return [(step, list(range(math.ceil(low / step) * step, math.floor(high) + 1, step)))]

    def tickStrings(self, values: list[int], scale: float, spacing: float) -> list[str]:
        return [self._name(int(value)) for value in values]


def address(offset: int) -> str:
    return f"0x{offset:X}"


def address_axis(side: str, step: int, origin: int = 0) -> BinaryAxis:
    """For cells that are `step` bytes apart."""
    return BinaryAxis(side, lambda cell: address(origin + cell * step), 80 if side == "bottom" else 36)


def size_axis(side: str, step: int) -> BinaryAxis:
    """For cells that are `step` bytes apart, labelled as sizes."""
    return BinaryAxis(side, lambda cell: format_bytes(cell * step), 60 if side == "bottom" else 28)


def count_axis(side: str) -> BinaryAxis:
    return BinaryAxis(side, str, 48 if side == "bottom" else 28)


class SizeAxis(BinaryAxis):
    """For positions that are the base-2 logarithm of a number of bytes."""

    def __init__(self) -> None:
        super().__init__("bottom", str, 62)

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[Any]]]:
        if high - low > _MIN_DOUBLINGS:
            return super().tickValues(low, high, pixels)
        # Even steps in bytes lie closer together at the upper end, so they get twice the room.
        ((step, sizes),) = super().tickValues(2**low, 2**high, pixels / 2)
        return [(step, [math.log2(size) for size in sizes])]

    def tickStrings(self, values: list[Any], scale: float, spacing: float) -> list[str]:
        return [format_bytes(round(2.0**power)) for power in values]


class DecadeAxis(Axis):
    """For positions that are the base-10 logarithm of a count."""

    def tickValues(self, low: float, high: float, pixels: float) -> list[tuple[float, list[Any]]]:
        room = pixels / max(high - low, 1e-9)
        digits = next((some for least, some in _DECADE_TICKS.items() if room > least), [1])
        powers = range(math.floor(low), math.ceil(high) + 1, math.ceil(_DECADE_ROOM / max(room, 1)))
        ticks = (power + math.log10(digit) for power in powers for digit in digits)
        return [(1, [tick for tick in ticks if low <= tick <= high])]

    def tickStrings(self, values: list[Any], scale: float, spacing: float) -> list[str]:
        return [f"{10**power:,.0f}" for power in values]


def runs(labels: NDArray[Any]) -> list[tuple[int, int, int]]:
    """Returns the label, start and end of each run of equal labels."""
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
    return [(int(labels[start]), start, end) for start, end in pairwise(edges)]


def name_groups(axis: Any, labels: NDArray[Any], prefix: str = "") -> None:
    """Puts one tick in the middle of each group."""
    axis.setTicks([[((start + end) / 2, prefix + number(label)) for label, start, end in runs(labels)]])
