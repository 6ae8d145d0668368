"""The raw data behind a finding, as the probe stored it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QTransform

from gematlas.app.support.formatting import format_quantity
from gematlas.app.support.plain_words import in_words
from gematlas.app.views.axes import count_axis
from gematlas.app.views.blocks import ColourBar
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Bars, NamedRules, Rule, dashes
from gematlas.app.views.names import NothingToDrawError
from gematlas.app.views.raster import MAX_SAMPLES, add_raster
from gematlas.app.views.reading import missing, record_of
from gematlas.atlas_data import Atlas, Finding
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.array import Array

_BINS = 120
_TAILS = 0.001
"""The share at each end that the colours and bins leave out, so that one stall does not flatten the rest."""


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    backed = [key for key, finding in atlas.findings.items() if "/evidence/" in finding.evidence]
    if not backed:
        raise missing(atlas, schema.L1_LATENCY.probe, "raw data")
    key = choices.value("finding") or (schema.L1_LATENCY if schema.L1_LATENCY in backed else backed[0])
    label = schema.label_of(key)
    if key not in atlas.findings:
        raise NothingToDrawError(f"This atlas has no finding “{label}”.")
    finding, record = atlas.findings[key], record_of(atlas, key)
    if record is None or not record.evidence:
        why = finding.method or f"It is inconclusive: {finding.reason}."
        raise NothingToDrawError(f"“{label}” has no raw data. {why}")
    own = finding.evidence.rpartition("/evidence/")[2]
    titles = {name: in_words(name) + " (this finding's)" * (name == own) for name in record.evidence}
    name = choices.pick("Array", titles, own)
    array = record.evidence[name]
    figure.heading(f"the raw data of “{label if name == own else in_words(name)}”")
    values, axes, unit = _quantity(array, choices)
    if values.dtype.kind not in "biuf" or not np.isfinite(values).any():
        raise NothingToDrawError(f"This array holds no numbers to plot. {array.description}.")
    grid = values.astype(float).reshape(-1, values.shape[-1] if values.ndim else 1)
    finite = grid[np.isfinite(grid)]
    low, high = np.quantile(finite, _TAILS, method="lower"), np.quantile(finite, 1 - _TAILS, method="higher")
    # A map of equal values would be one block of colour.
    if finite.min() < finite.max() or finite.size < grid.size:
        _cells(figure, grid, values.shape, axes, unit, Scale(float(low), float(high)))
    _histogram(figure, finite, float(low), float(high), unit, finding if name == own else None)
    least, middle, most = (format_quantity(float(x), unit) for x in np.quantile(finite, [0, 0.5, 1]))
    beyond = int(((finite < low) | (finite > high)).sum())
    spread = f"are all {least}" if least == most else f"run from {least} to {most}, with a median of {middle}"
    count = f"the {finite.size:,} values {spread}" if finite.size > 1 else f"the value is {least}"
    figure.lead(f"In {figure.explanation.subject}, {count}.")
    figure.note(f"What was stored: {array.description.rstrip('.')}.", strong=True)
    outliers = f"{beyond:,} of the values lie beyond the histogram. " * bool(beyond)
    pooled = "A pixel of the map shows the largest value under it." * (max(grid.shape) > MAX_SAMPLES)
    figure.note((outliers + pooled).strip(), strong=True)


def _quantity(array: Array, choices: Choices) -> tuple[NDArray[Any], tuple[str, ...], str]:
    """Offers a choice if an array's last axis holds quantities with different units."""
    units = array.unit.split(", ")
    if len(units) == 1 or array.data.shape[-1:] != (len(units),):
        return array.data, array.axes, array.unit
    unit = choices.pick("Quantity", {unit: unit for unit in units}, "cycles")
    return array.data[..., units.index(unit)], array.axes[:-1], unit


def _cells(
    figure: Figure,
    grid: NDArray[np.float64],
    shape: tuple[int, ...],
    axes: tuple[str, ...],
    unit: str,
    scale: Scale,
) -> None:
    def painted(rows: NDArray[np.int64], columns: NDArray[np.int64]) -> NDArray[np.uint8]:
        # The maximum keeps a single outlier visible at any zoom.
        block = grid[rows.min() : _end(rows), columns.min() : _end(columns)]
        block = np.fmax.reduceat(block, rows.ravel() - rows.min(), axis=0)
        return scale.colours(
            np.fmax.reduceat(block, columns.ravel() - columns.min(), axis=1), figure.theme.unknown
        )

    def describe(row: int, column: int) -> str:
        indices = np.unravel_index(row * grid.shape[1] + column, shape)
        where = ", ".join(f"{axis} {index}" for axis, index in zip(axes, indices, strict=True))
        return f"{where or 'The value'}: {grid[row, column]:.12g} {unit}"

    titles = [in_words(axis) for axis in axes]
    plot = figure.plot(
        titles[-1] if axes else "",
        " × ".join(titles[:-1]),
        bottom=count_axis("bottom"),
        left=count_axis("left"),
    )
    if len(grid) == 1:
        plot.getAxis("left").setTicks([[]])
    add_raster(figure, plot, (len(grid), grid.shape[1]), painted, describe)
    figure.legend(ColourBar(scale, unit or "Value", "" if np.isfinite(grid).all() else "not measured"))


def _end(samples: NDArray[np.int64]) -> int:
    return int(samples.max() + np.diff(samples.ravel()).max(initial=1))


def _histogram(
    figure: Figure, values: NDArray[np.float64], low: float, high: float, unit: str, finding: Finding | None
) -> None:
    whole = bool((values == np.rint(values)).all())
    width = max(np.ceil((high - low) / _BINS), 1) if whole else (high - low) / _BINS or 1
    edges = low - 0.5 * (1 if whole else width) + width * np.arange(int((high - low) / width) + 3)
    counts = np.histogram(values, edges)[0]
    plot = figure.plot(unit or "Value", "Count", column=len(figure.plots))
    margin = 4 * width
    home = QRectF(edges[0] - margin, 0, np.ptp(edges) + 2 * margin, 1.18 * max(counts.max(), 1))
    from_bins = QTransform(width, 0, 0, 1, edges[0], 0)
    bars = Bars(counts, from_bins.inverted()[0].mapRect(home), figure.theme.accent)
    bars.setTransform(from_bins)
    plot.addItem(bars)
    if finding and finding.raw is not None and finding.unit == unit:
        plot.addItem(Rule(finding.raw, home, dashes(figure.theme.ink)))
        named = {f"as timed: {format_quantity(finding.raw, unit)}": finding.raw}
        plot.addItem(NamedRules(named, home, figure.theme.ink, at_foot=False))
    figure.frame(plot, home, home)

    def describe(x: float, _: float) -> str:
        at = int((x - edges[0]) // width)
        return f"{edges[at]:g} to {edges[at + 1]:g} {unit}: {counts[at]:,}" if 0 <= at < len(counts) else ""

    figure.read_out(plot, describe)
