"""The clocks. A slice and a DRAM channel move one sector a cycle, so their clocks set the bandwidths."""

from dataclasses import dataclass

from gematlas.atlas_data.accel_sim.export.calibration import Clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source, assumed, calibrated
from gematlas.atlas_data.util.units import KIB, SECTOR, format_bytes

_USUAL_SLICE_BYTES = 512 * KIB
_CROSSBAR_SPEED_UP = 4
"""The crossbar queues at its inputs, and carries only part of its peak. At this clock it is not the limit."""


@dataclass(frozen=True)
class Channels:
    """The simulator's slices come in channels, each with a power of two of them and one DRAM bus."""

    slices: int
    source: Source

    @staticmethod
    def of(facts: Facts) -> "Channels":
        if facts.knows("l2.slices"):
            return Channels(facts.count("l2.slices"), facts.cite("l2.slices"))
        usual = f"slices of {format_bytes(_USUAL_SLICE_BYTES)}"
        return Channels(max(facts.card.l2_bytes // _USUAL_SLICE_BYTES, 1), facts.lacking(usual, "l2.slices"))

    @property
    def slices_each(self) -> int:
        return 1 if self.slices % 2 else 2

    @property
    def count(self) -> int:
        return self.slices // self.slices_each


def clocks(facts: Facts) -> Clocks:
    return cited_clocks(facts)[0]


def cited_clocks(facts: Facts) -> tuple[Clocks, list[Source]]:
    channels, sm = Channels.of(facts), round(facts.number("card.sm_clock"))
    sources = [facts.cite("card.sm_clock")]

    def fitted(level: str, ports: int) -> float:
        key, share = f"{level}.bandwidth.read", facts.calibration.efficiency.get(level, 1.0)
        sources.extend([facts.cite(key), calibrated(f"{level.upper()} sustains {share:.0%} of its peak")])
        return 1000 * facts.number(key) / (ports * SECTOR * share)

    l2: float = sm
    if facts.knows("l2.bandwidth.read"):
        l2 = fitted("l2", channels.slices)
    else:
        sources.append(facts.lacking("L2 runs at the SM clock", "l2.bandwidth.read"))
    if facts.knows("dram.bandwidth.read"):
        dram = fitted("dram", channels.count)
    else:
        peak_mb_per_s = 2 * facts.number("card.memory_clock") * facts.number("card.memory_bus") / 8
        dram = peak_mb_per_s / (channels.count * SECTOR)
        sources.append(facts.cite("card.memory_clock", "card.memory_bus"))
        sources.append(facts.lacking("DRAM reaches the bus's peak", "dram.bandwidth.read"))
    crossbar = _CROSSBAR_SPEED_UP * max(l2, min(sm, l2 * channels.slices / facts.sms))
    sources.append(assumed("a crossbar that is not the limit"))
    return Clocks(sm, *(max(round(mhz), 1) for mhz in (crossbar, l2, dram))), sources
