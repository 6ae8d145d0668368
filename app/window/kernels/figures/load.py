"""A kernel's load on each slice and each set of L2."""

from typing import Any

import numpy as np
from PySide6.QtCore import QRectF

from gematlas.app.support.traffic_text import bank_load, slice_load
from gematlas.app.views.axes import BinaryAxis, count_axis
from gematlas.app.views.blocks import ColourBar, Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale, partition_colours, qcolor, rgb
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Bars, Rule, dashes
from gematlas.app.views.raster import add_raster
from gematlas.app.window.kernels.analysis import Explained
from gematlas.app.window.kernels.figures.common import caption
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.util.units import GIB, KIB, MIB, format_bytes
from gematlas.engine.traffic.results import Traffic

SET_QUANTITIES = {
    "set_bytes": "Requested bytes",
    "set_dram_bytes": "DRAM reads",
    "set_conflict_bytes": "Conflict misses",
}
_HEADROOM = 1.1
_AXIS_WIDTH = 54
_SLICE_PLOT_HEIGHT, _SET_PLOT_HEIGHT = 140, 270


def byte_unit(largest: float) -> tuple[int, str]:
    """Returns the unit in which an axis that reaches this many bytes is labelled."""
    units = (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")
    return next((unit for unit in units if largest >= 2 * unit[0]), (1, "B"))


def worst_set(traffic: Traffic) -> tuple[int, int]:
    """Returns the slice and the set with the most conflict misses, then DRAM reads, then requested bytes."""
    tables = traffic.set_bytes, traffic.set_dram_bytes, traffic.set_conflict_bytes
    last = np.lexsort([table.ravel() for table in tables])[-1]
    return divmod(int(last), len(traffic.set_bytes[0]))


def _summary(traffic: Traffic) -> str:
    sets = traffic.set_bytes
    if not sets.any():
        return "No request of this kernel reaches L2."
    return (
        f"{slice_load(traffic)} The kernel uses {np.count_nonzero(sets):,} of {sets.size:,} sets, and the "
        f"busiest has {sets.max() / sets.mean():.2f} times the mean. {bank_load(traffic)}"
    ).rstrip()


def draw_load(result: Explained, figure: Figure, choices: Choices) -> None:
    traffic = result.traffic
    field = choices.pick("Colour the sets by", SET_QUANTITIES)
    caption(figure, result, "Load on L2's slices and sets")
    figure.lead(_summary(traffic))
    _plot_slices(figure, traffic)
    _plot_sets(figure, traffic, field)
    if not figure.canvas.exported:
        figure.note("The dashed line is the mean. Click a set to see its evictions.", strong=True)
    figure.table = lambda: _table(traffic)


def _plot_slices(figure: Figure, traffic: Traffic) -> None:
    sizes, partition = traffic.slice_bytes, traffic.slice_partition
    scale, unit = byte_unit(sizes.max())
    plot = figure.plot(
        "L2 slice", f"{unit} requested", height=_SLICE_PLOT_HEIGHT, bottom=count_axis("bottom")
    )
    plot.getAxis("left").setWidth(_AXIS_WIDTH)
    home = QRectF(0, 0, len(sizes), _HEADROOM * max(sizes.max(), 1) / scale)
    keys = []
    for number in np.unique(partition).tolist():
        colour = qcolor(partition_colours(number))
        plot.addItem(Bars(sizes * (partition == number) / scale, home, colour.name()))
        keys.append((f"Partition {number}", [colour]))
    plot.addItem(Rule(sizes.mean() / scale, home, dashes(figure.theme.ink), upright=False))
    plot.setMouseEnabled(y=False)
    plot.setLimits(minXRange=min(4, len(sizes)))
    figure.frame(plot, home, home)
    figure.legend(Swatches(keys))
    if figure.canvas.exported:
        figure.note("The dashed line is the mean load of the slices.")

    def describe(x: float, _: float) -> str:
        if not 0 <= x < len(sizes):
            return ""
        return f"Slice {int(x)} of partition {partition[int(x)]}: {format_bytes(sizes[int(x)])} requested"

    figure.read_out(plot, describe)


def _plot_sets(figure: Figure, traffic: Traffic, field: str) -> None:
    sizes = getattr(traffic, field)
    scale, unit = byte_unit(sizes.max())
    colours = Scale(0, max(int(sizes.max()), 1) / scale)
    pixels = colours.colours(sizes / scale, figure.theme.unknown)
    pixels[sizes == 0] = rgb(figure.theme.paper)
    axes: dict[str, Any] = {"bottom": count_axis("bottom"), "left": BinaryAxis("left", str, 24)}
    plot = figure.plot("Set", "L2 slice", row=1, height=_SET_PLOT_HEIGHT, **axes)
    plot.getAxis("left").setWidth(_AXIS_WIDTH)

    def describe(slice_: int, set_: int) -> str:
        told = (
            f"{title}: {format_bytes(getattr(traffic, name)[slice_, set_])}."
            for name, title in SET_QUANTITIES.items()
        )
        return f"Set {set_} of slice {slice_}. {' '.join(told)}"

    def click(x: float, y: float) -> dict[str, str] | None:
        inside = 0 <= y < sizes.shape[0] and 0 <= x < sizes.shape[1]
        return {"slice": str(int(y)), "set": str(int(x))} if inside else None

    add_raster(figure, plot, sizes.shape, lambda y, x: pixels[y, x], describe)
    figure.on_click(plot, click)
    figure.legend(ColourBar(colours, f"{SET_QUANTITIES[field]} of a set in {unit}, if any"))


def _table(traffic: Traffic) -> Table:
    tables = [getattr(traffic, field).tolist() for field in SET_QUANTITIES]
    rows = [
        (slice_, set_, *(table[slice_][set_] for table in tables))
        for slice_, set_ in np.ndindex(traffic.set_bytes.shape)
    ]
    return Table("sets", ("slice", "set", "requested_bytes", "dram_read_bytes", "conflict_bytes"), rows)
