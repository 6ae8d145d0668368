"""The colours of SMs and slices: by where they belong or, once one is selected, by their latency from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor

from gematlas.app.views.blocks import ColourBar
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import Scale, qcolor
from gematlas.app.views.figure import Figure
from gematlas.app.views.selection import selected_unit
from gematlas.atlas_data import Atlas

KINDS = ("sm", "slice")


@dataclass(frozen=True)
class Tint:
    kind: str
    index: int
    cycles: dict[str, NDArray[np.float64]]
    """To each SM and each slice, as timed; NaN where no probe times that path."""
    scale: Scale

    @staticmethod
    def of(atlas: Atlas, choices: Choices) -> "Tint | None":
        matrix = (
            atlas.map("slices", "slice_latency")
            if atlas.has_map("slices", "slice_latency")
            else np.empty((0, 0))
        )
        kind, index = selected_unit(choices, *matrix.shape)
        if not kind:
            return None
        cycles = {name: np.full(count, np.nan) for name, count in zip(KINDS, matrix.shape, strict=True)}
        if kind == "slice":
            cycles["sm"][:] = matrix[:, index]
        else:
            cycles["slice"][:] = matrix[index]
            if atlas.is_current("links") and "sm_to_sm" in atlas.records["links"].evidence:
                loads = atlas.records["links"].evidence["sm_to_sm"].data[index]
                cycles["sm"][:] = np.where(loads > 0, loads, np.nan)
                cycles["sm"][index] = np.nan
        return Tint(kind, index, cycles, Scale.over(np.concatenate(list(cycles.values()))))

    @property
    def name(self) -> str:
        return f"{'SM' if self.kind == 'sm' else 'slice'} {self.index}"

    def colour(self, kind: str, index: int, unknown: str) -> QColor:
        return qcolor(self.scale.colours(self.cycles[kind][index : index + 1], unknown)[0])

    def remark(self, kind: str, index: int) -> str:
        cycles = self.cycles[kind][index]
        return f"; {cycles:.1f} cycles from {self.name}" if np.isfinite(cycles) else ""

    def add_legend(self, figure: Figure) -> None:
        figure.legend(ColourBar(self.scale, f"Cycles from {self.name}, with overhead", "not measured"))
        between_sms = self.kind == "sm" and np.isfinite(self.cycles["sm"]).any()
        figure.note(
            "Between an SM and a slice the colour is the time of an atomic"
            + "; between two SMs, of a load from the other's shared memory" * bool(between_sms)
            + "."
        )
