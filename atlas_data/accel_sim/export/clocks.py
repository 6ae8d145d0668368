"""Chooses the clocks. A slice and a DRAM channel move one sector a cycle, so these set the bandwidths."""

from dataclasses import dataclass

from gematlas.atlas_data.accel_sim.export.calibration import Clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source, assumed, calibrated
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import KIB, SECTOR, format_bytes

_DEFAULT_SLICE_BYTES = 512 * KIB
_CROSSBAR_SPEED_UP = 4
"""The crossbar queues at its inputs, and carries only part of its peak. At this clock it is not the limit."""


@dataclass(frozen=True)
class Channels:
    """The simulator's slices come in channels, each with a power of two of them and one DRAM bus."""

    slices: int
    source: Source

    @staticmethod
    def of(facts: Facts) -> "Channels":
        if facts.knows(schema.L2_SLICES):
            return Channels(facts.count(schema.L2_SLICES), facts.cite(schema.L2_SLICES))
        default = f"slices of {format_bytes(_DEFAULT_SLICE_BYTES)}"
        return Channels(
            max(facts.card.l2_bytes // _DEFAULT_SLICE_BYTES, 1), facts.fallback(default, schema.L2_SLICES)
        )

    @property
    def slices_each(self) -> int:
        return 1 if self.slices % 2 else 2

    @property
    def count(self) -> int:
        return self.slices // self.slices_each


def clocks(facts: Facts) -> Clocks:
    return cited_clocks(facts)[0]


def cited_clocks(facts: Facts) -> tuple[Clocks, list[Source]]:
    """Returns the clocks together with the source of each."""
    channels, sm = Channels.of(facts), round(facts.number(schema.CARD_SM_CLOCK))
    sources = [facts.cite(schema.CARD_SM_CLOCK)]

    def fitted(level: str, key: schema.Key[float], ports: int) -> float:
        share = facts.calibration.efficiency.get(level, 1.0)
        sources.extend([facts.cite(key), calibrated(f"{level.upper()} sustains {share:.0%} of its peak")])
        return 1000 * facts.number(key) / (ports * SECTOR * share)

    l2: float = sm
    if facts.knows(schema.L2_READ_BANDWIDTH):
        l2 = fitted("l2", schema.L2_READ_BANDWIDTH, channels.slices)
    else:
        sources.append(facts.fallback("L2 runs at the SM clock", schema.L2_READ_BANDWIDTH))
    if facts.knows(schema.DRAM_READ_BANDWIDTH):
        dram = fitted("dram", schema.DRAM_READ_BANDWIDTH, channels.count)
    else:
        peak_mb_per_s = 2 * facts.number(schema.CARD_MEMORY_CLOCK) * facts.number(schema.CARD_MEMORY_BUS) / 8
        dram = peak_mb_per_s / (channels.count * SECTOR)
        sources.append(facts.cite(schema.CARD_MEMORY_CLOCK, schema.CARD_MEMORY_BUS))
        sources.append(facts.fallback("DRAM reaches the bus's peak", schema.DRAM_READ_BANDWIDTH))
    crossbar = _CROSSBAR_SPEED_UP * max(l2, min(sm, l2 * channels.slices / facts.sms))
    sources.append(assumed("a crossbar that is not the limit"))
    return Clocks(sm, *(max(round(mhz), 1) for mhz in (crossbar, l2, dram))), sources
