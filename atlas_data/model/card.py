"""A card as its driver describes it."""

from dataclasses import dataclass

from gematlas.atlas_data.model.finding import Finding, Status
from gematlas.atlas_data.util.text import one_line


@dataclass(frozen=True)
class Card:
    name: str
    identity: str
    """A digest of the card's UUID: it tells cards apart without naming one."""
    simulated: bool
    compute_capability: tuple[int, int]
    sms: int
    l2_bytes: int
    memory_bytes: int
    memory_bus_bits: int
    sm_clock_mhz: int
    memory_clock_mhz: int
    shared_bytes_per_sm: int
    shared_bytes_per_block: int
    registers_per_sm: int
    threads_per_sm: int
    blocks_per_sm: int
    persisting_l2_bytes: int

    @property
    def title(self) -> str:
        """The name for every heading and export: it says when the card is a twin."""
        return one_line(self.name) + " (simulated)" * self.simulated

    def findings(self) -> dict[str, Finding]:
        reported = {
            "card.compute_capability": ("{}.{}".format(*self.compute_capability), ""),
            "card.l2_bytes": (self.l2_bytes, "B"),
            "card.memory_bytes": (self.memory_bytes, "B"),
            "card.memory_bus": (self.memory_bus_bits, "bit"),
            "card.sm_clock": (self.sm_clock_mhz, "MHz"),
            "card.memory_clock": (self.memory_clock_mhz, "MHz"),
            "card.shared_bytes": (self.shared_bytes_per_sm, "B"),
        }
        return {
            key: Finding(value, unit, Status.DRIVER, "Reported by the driver.", "/card")
            for key, (value, unit) in reported.items()
        }
