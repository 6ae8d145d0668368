"""The curves that an atlas holds.

A probe gives curves by leaving a map whose name ends in `footprints`, and others along the same axis. The
knees of the map NAME are the findings `knee.NAME.LEVEL`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import KIB

FOOTPRINT = "Footprint"


@dataclass(frozen=True)
class Curve:
    probe: str
    name: str
    title: str
    x: NDArray[Any]
    y: NDArray[Any]
    unit: str
    against: str = FOOTPRINT
    """The name of x. Footprints are bytes, and go on a logarithmic axis."""


def curves_of(atlas: Atlas) -> list[Curve]:
    curves = []
    for probe in filter(atlas.is_current, atlas.records):
        maps = atlas.records[probe].maps
        sizes = {x.axes: x.data for name, x in maps.items() if name.endswith("footprints") and x.data.size}
        found = [
            Curve(probe, name, y.description, sizes[y.axes], y.data, y.unit)
            for name, y in maps.items()
            if y.axes in sizes and not name.endswith("footprints")
        ]
        curves += sorted(found, key=lambda curve: (curve.unit != "cycles", curve.unit))
    return curves + _l1_capacity(atlas)


def _l1_capacity(atlas: Atlas) -> list[Curve]:
    probe, curves = schema.L1_DATA_BYTES.probe, []
    if atlas.knows(schema.L1_CARVE_OUTS, schema.L1_DATA_BYTES):
        x, y = (np.divide(atlas.value(key), KIB) for key in (schema.L1_CARVE_OUTS, schema.L1_DATA_BYTES))
        curves.append(
            Curve(probe, "carve_outs", "L1 data capacity", x, y, "KiB", "Shared-memory carve-out, KiB")
        )
    if atlas.has_map(schema.L1_VICTIM_SETS):
        counts, title = atlas.map(schema.L1_VICTIM_SETS), "Victims when an L1 slice is full"
        order = np.arange(len(counts))
        curves.append(Curve(probe, "victims", title, order, counts, "evictions", "Set, in the order filled"))
    return curves
