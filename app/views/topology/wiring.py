"""What the topology view reads from an atlas: which units belong together, and the figures of their links."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.app.support.formatting import format_quantity
from gematlas.app.views.reading import Slices, Sms, stated
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema

_READ_RATES = {
    "sm": (schema.LINK_SM_BANDWIDTH, schema.SM_READ_RATE),
    "gpc": (schema.LINK_GPC_BANDWIDTH, schema.GPC_READ_RATE),
    "slice": (schema.LINK_SLICE_BANDWIDTH, schema.SLICE_READ_RATE),
}
LEVELS: dict[str, dict[str, str]] = {
    "Shared memory": {
        "up to": schema.CARD_SHARED_BYTES,
        "load": schema.SHARED_LATENCY,
        "read": schema.SHARED_READ_BANDWIDTH,
        "write": schema.SHARED_WRITE_BANDWIDTH,
        "SM to SM": schema.SM_TO_SM_LATENCY,
    },
    "L1": {
        "default size": schema.L1_CACHE.bytes,
        "hit": schema.L1_LATENCY,
        "read": schema.L1_READ_BANDWIDTH,
        "write": schema.L1_WRITE_BANDWIDTH,
    },
    "Crossbar links": {
        "per SM": schema.LINK_SM_BANDWIDTH,
        "per GPC": schema.LINK_GPC_BANDWIDTH,
        "per slice": schema.LINK_SLICE_BANDWIDTH,
    },
    "L2": {
        "size": schema.L2_CACHE.bytes,
        "near hit": schema.L2_LATENCY_NEAR,
        "read": schema.L2_READ_BANDWIDTH,
        "write": schema.L2_WRITE_BANDWIDTH,
    },
    "DRAM": {
        "size": schema.CARD_MEMORY_BYTES,
        "near": schema.DRAM_LATENCY_NEAR,
        "read": schema.DRAM_READ_BANDWIDTH,
        "write": schema.DRAM_WRITE_BANDWIDTH,
    },
}
"""The findings that hold for all units of a level, by their labels."""
CROSSING: dict[str, str] = {
    "far L2 hit": schema.L2_LATENCY_FAR,
    "hit on a copy": schema.L2_LATENCY_COPY,
    "far DRAM": schema.DRAM_LATENCY_FAR,
}


@dataclass(frozen=True)
class Wiring:
    atlas: Atlas
    sms: Sms
    slices: Slices | None

    @staticmethod
    def of(atlas: Atlas) -> "Wiring":
        return Wiring(atlas, Sms.of(atlas), Slices.of(atlas) if atlas.has_map(schema.SLICE_FBP) else None)

    @cached_property
    def knows_tpcs(self) -> bool:
        return bool((self.sms.tpc >= 0).all())

    @cached_property
    def tpcs(self) -> dict[tuple[int, int], list[list[int]]]:
        """The SMs of each TPC, by partition and GPC. If the TPCs are not known, each SM stands alone."""
        groups: dict[tuple[int, int], dict[int, list[int]]] = {}
        for sm in self.sms.order.tolist():
            gpc = groups.setdefault((int(self.sms.partition[sm]), int(self.sms.gpc[sm])), {})
            gpc.setdefault(int(self.sms.tpc[sm]) if self.knows_tpcs else sm, []).append(sm)
        return {gpc: list(tpcs.values()) for gpc, tpcs in groups.items()}

    @cached_property
    def max_tpcs(self) -> int:
        return max(map(len, self.tpcs.values()))

    @cached_property
    def max_slices(self) -> int:
        return int(np.bincount(self.slices.fbp).max()) if self.slices else self.max_tpcs

    @property
    def has_vacancies(self) -> bool:
        short_gpcs = any(len(tpcs) < self.max_tpcs for (_, gpc), tpcs in self.tpcs.items() if gpc >= 0)
        return short_gpcs or (
            self.slices is not None and np.bincount(self.slices.fbp).min() < self.max_slices
        )

    @cached_property
    def mirrors(self) -> list[tuple[int, int]]:
        mirror = self.atlas.map(schema.FBP_MIRROR).tolist() if self.atlas.has_map(schema.FBP_MIRROR) else []
        return sorted({(min(a, b), max(a, b)) for a, b in enumerate(map(int, mirror)) if b >= 0})

    @cached_property
    def detours(self) -> NDArray[np.float64] | None:
        """SM × slice: the cycles of a near hit beyond the mean. The timing overhead cancels out."""
        if self.slices is None or not self.atlas.has_map(schema.LOAD_LATENCY):
            return None
        near = self.sms.partition[:, None] == self.slices.partition
        cycles = np.where(near, self.atlas.map(schema.LOAD_LATENCY), np.nan)
        return cycles - np.nanmean(cycles) if np.isfinite(cycles).any() else None

    def figures(self, keys: dict[str, str]) -> list[str]:
        return [text for label, key in keys.items() for text in stated(self.atlas, label, key)]

    def read_rate(self, kind: str, index: int) -> str:
        """Returns what one unit reads from L2. It is empty if the probe found only a lower bound."""
        finding, rates = _READ_RATES[kind]
        if index < 0 or not (self.atlas.knows(finding) and self.atlas.has_map(rates)):
            return ""
        stored = self.atlas.records[rates.probe].maps[rates]
        return format_quantity(float(stored.data[index]), stored.unit)
