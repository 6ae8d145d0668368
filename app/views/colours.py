"""Colours for data, as rows of red, green and blue bytes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtGui import QColor

Colours = NDArray[np.uint8]

HIGHLIGHT = "#d55e00"
"""Marks what was flipped, has changed or disagrees. It is the same in both themes."""

# Blue against orange first: that pair survives every common colour blindness.
_PARTITION_HUES = (245.0, 55.0, 150.0, 325.0)
_FBP_HUE_SPREAD = 120.0
_GOLDEN_ANGLE = 137.508
_OKLAB_TO_CONES = np.array([[1, 0.39634, 0.21580], [1, -0.10556, -0.06385], [1, -0.08948, -1.29149]])
_CONES_TO_RGB = np.array(
    [[4.07674, -3.30771, 0.23097], [-1.26844, 2.60976, -0.34132], [-0.00420, -0.70342, 1.70761]]
)


def _oklch(lightness: ArrayLike, chroma: float, hue: ArrayLike) -> Colours:
    """Returns colours from a space in which equal steps look equal."""
    angle = np.radians(hue)
    lab = np.stack(np.broadcast_arrays(lightness, chroma * np.cos(angle), chroma * np.sin(angle)), axis=-1)
    linear = np.clip((lab @ _OKLAB_TO_CONES.T) ** 3 @ _CONES_TO_RGB.T, 0, 1)
    encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return np.asarray(np.rint(255 * encoded), np.uint8)


def qcolor(colour: Colours) -> QColor:
    return QColor(*map(int, colour))


def rgb(name: str) -> Colours:
    colour = QColor(name)
    return np.array([colour.red(), colour.green(), colour.blue()], np.uint8)


def faded(colours: Colours, paper: str, share: float) -> Colours:
    """Returns the colours, moved this share of the way to the background."""
    return np.asarray(np.rint(colours + share * (rgb(paper).astype(float) - colours)), np.uint8)


def ink_on(fill: QColor) -> QColor:
    brightness = 0.3 * fill.redF() + 0.59 * fill.greenF() + 0.11 * fill.blueF()
    return QColor("#11161b" if brightness > 0.52 else "#ffffff")


def _place_in_group(group: NDArray[Any]) -> NDArray[np.float64]:
    """Returns each member's position within its group, from -0.5 to 0.5."""
    place = np.zeros(len(group))
    for label in np.unique(group):
        members = np.flatnonzero(group == label)
        place[members] = (np.arange(len(members)) - (len(members) - 1) / 2) / max(len(members) - 1, 1)
    return place


def partition_colours(partitions: ArrayLike, lightness: ArrayLike = (0.52, 0.76)) -> Colours:
    index = np.asarray(partitions)
    return _oklch(np.take(lightness, index, mode="wrap"), 0.13, np.take(_PARTITION_HUES, index, mode="wrap"))


def _fbp_hues(fbp_partition: NDArray[Any]) -> NDArray[np.float64]:
    spread = _FBP_HUE_SPREAD if len(np.unique(fbp_partition)) > 1 else 300.0
    centres = np.take(_PARTITION_HUES, fbp_partition, mode="wrap")
    return np.asarray(centres + spread * _place_in_group(fbp_partition))


def fbp_colours(fbp_partition: NDArray[Any], contrast: float = 0.36) -> Colours:
    """Returns cool hues for one partition and warm ones for the other, each from light to dark."""
    return _oklch(0.66 - contrast * _place_in_group(fbp_partition), 0.13, _fbp_hues(fbp_partition))


def slice_colours(slice_fbp: NDArray[Any], fbp_partition: NDArray[Any]) -> Colours:
    """Gives each slice the hue of its FBP and a lightness of its own."""
    return _oklch(0.66 + 0.42 * _place_in_group(slice_fbp), 0.125, _fbp_hues(fbp_partition)[slice_fbp])


@cache
def pale_colour(number: int) -> QColor:
    """Returns a background for a lettered cell. Consecutive numbers get very different hues."""
    return qcolor(_oklch(0.89 - 0.05 * (number % 3), 0.08, 245 + _GOLDEN_ANGLE * number / 2))


@cache
def ramp() -> Colours:
    return np.asarray(pg.colormap.get("viridis").getLookupTable(nPts=256, alpha=False), np.uint8)


@dataclass(frozen=True)
class Scale:
    """Maps a range of numbers to colours."""

    low: float
    high: float

    @staticmethod
    def over(values: NDArray[Any]) -> "Scale":
        finite = values[np.isfinite(values)]
        return Scale(float(finite.min()), float(finite.max())) if finite.size else Scale(0, 1)

    def colours(self, values: NDArray[Any], unknown: str) -> Colours:
        share = (np.nan_to_num(values.astype(float)) - self.low) / ((self.high - self.low) or 1)
        steps = np.rint(255 * np.clip(share, 0, 1)).astype(int)
        return np.asarray(with_unknown(ramp(), unknown)[np.where(np.isfinite(values), steps, -1)])


def with_unknown(table: Colours, unknown: str) -> Colours:
    """Appends the colour for what was not measured, so that index -1 gives it."""
    return np.vstack([table, rgb(unknown)])
