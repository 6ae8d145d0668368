"""A run's reads in L1, L2 and DRAM, which have one definition for the card and for the simulator."""

import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass

from gematlas.atlas_data.util.units import SECTOR, format_bytes


@dataclass(frozen=True)
class Traffic:
    dram_read_bytes: float
    l1_hit_sectors: float
    """Of global and local loads, as is the next. A load that waits for a pending fill is a hit."""
    l1_miss_sectors: float
    """A load that bypasses L1 is a miss. A TMA load is neither."""
    l2_read_sectors: float
    """Those that reach L2 from the SMs, after the reads of a GPC are merged."""

    def __post_init__(self) -> None:
        if not all(0 <= count < 2**63 for count in astuple(self)):
            raise ValueError("a count of sectors or bytes is negative or endless")

    @staticmethod
    def total(parts: Iterable["Traffic"]) -> "Traffic":
        return Traffic(*map(math.fsum, zip(*map(astuple, parts), strict=True)))

    @property
    def l1_hit_rate(self) -> float | None:
        """In per cent, or None without loads."""
        sectors = self.l1_hit_sectors + self.l1_miss_sectors
        return 100 * self.l1_hit_sectors / sectors if sectors >= 1 else None

    @property
    def l2_hit_rate(self) -> float | None:
        """In per cent, or None without reads. It is 0 if DRAM gave more sectors than the SMs asked for."""
        if self.l2_read_sectors < 1:
            return None
        return 100 * max(1 - self.dram_read_bytes / SECTOR / self.l2_read_sectors, 0)


@dataclass(frozen=True)
class Quantity:
    title: str
    unit: str
    error_unit: str
    of: Callable[[Traffic], float | None]

    def text(self, traffic: Traffic) -> str:
        if (value := self.of(traffic)) is None:
            return "no reads"
        return f"{value:.1f}%" if self.unit == "%" else format_bytes(value)

    def amount(self, error: float) -> str:
        return f"{error:.1f}%" if self.error_unit == "%" else f"{error:.1f} {self.error_unit}"

    def error(self, simulated: Traffic, counted: Traffic) -> float | None:
        """Returns a difference of rates in points, or of bytes in per cent of the card's."""
        ours, theirs = self.of(simulated) or 0.0, self.of(counted)
        if theirs is None:
            return None
        if self.unit == "%":
            return ours - theirs
        return 100 * (ours / theirs - 1) if theirs >= 1 else None


QUANTITIES = {
    "dram_read": Quantity("DRAM reads", "B", "%", lambda traffic: traffic.dram_read_bytes),
    "l2_read": Quantity("L2 reads", "B", "%", lambda traffic: traffic.l2_read_sectors * SECTOR),
    "l1_hit_rate": Quantity("L1 hit rate", "%", "points", lambda traffic: traffic.l1_hit_rate),
    "l2_hit_rate": Quantity("L2 hit rate", "%", "points", lambda traffic: traffic.l2_hit_rate),
}
