"""Colours the SMs and slices by their latency from the selected one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor

from gematlas.app.views.blocks import ColourBar
from gematlas.app.views.colours import Scale, qcolor
from gematlas.app.views.figure import Figure
from gematlas.app.views.selection import Unit
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema


@dataclass(frozen=True)
class Tint:
    unit: Unit
    cycles: dict[str, NDArray[np.float64]]
    """The time to each SM and to each slice, with overhead. It is NaN for a path that no probe times."""
    scale: Scale

    @staticmethod
    def of(atlas: Atlas, unit: Unit) -> "Tint":
        matrix, links = atlas.map(schema.SLICE_LATENCY), schema.SM_TO_SM_LATENCY.probe
        cycles = {"sm": np.full(matrix.shape[0], np.nan), "slice": np.full(matrix.shape[1], np.nan)}
        if unit.kind == "slice":
            cycles["sm"][:] = matrix[:, unit.number]
        else:
            cycles["slice"][:] = matrix[unit.number]
            if atlas.is_current(links) and "sm_to_sm" in atlas.records[links].evidence:
                loads = atlas.records[links].evidence["sm_to_sm"].data[unit.number]
                cycles["sm"][:] = np.where(loads > 0, loads, np.nan)
                cycles["sm"][unit.number] = np.nan
        return Tint(unit, cycles, Scale.over(np.concatenate(list(cycles.values()))))

    def colour(self, other: Unit, unknown: str) -> QColor:
        return qcolor(self.scale.colours(self.cycles[other.kind][[other.number]], unknown)[0])

    def remark(self, other: Unit) -> str:
        cycles = self.cycles[other.kind][other.number]
        return f"; {cycles:.1f} cycles from {self.unit}" if np.isfinite(cycles) else ""

    def add_legend(self, figure: Figure) -> None:
        figure.legend(ColourBar(self.scale, f"Cycles from {self.unit}, with overhead", "not measured"))
        note = f"Orange is {self.unit}. Between an SM and a slice, the colour is the time of an atomic."
        if self.unit.kind == "sm" and np.isfinite(self.cycles["sm"]).any():
            note += " Between two SMs, it is the time of a load from the other's shared memory."
        figure.note(note)
