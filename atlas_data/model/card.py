"""A card as its driver describes it."""

from dataclasses import dataclass
from typing import Any

from gematlas.atlas_data.model import schema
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
    hypothetical: bool = False
    """True for a what-if atlas, which describes a card that does not exist."""

    @property
    def title(self) -> str:
        """The name for every heading and export. It says when the card is simulated or hypothetical."""
        marks = ["simulated"] * self.simulated + ["hypothetical"] * self.hypothetical
        return one_line(self.name) + (f" ({', '.join(marks)})" if marks else "")

    def findings(self) -> dict[str, Finding]:
        reported: dict[schema.Key[Any], int | str] = {
            schema.CARD_COMPUTE_CAPABILITY: "{}.{}".format(*self.compute_capability),
            schema.CARD_L2_BYTES: self.l2_bytes,
            schema.CARD_MEMORY_BYTES: self.memory_bytes,
            schema.CARD_MEMORY_BUS: self.memory_bus_bits,
            schema.CARD_SM_CLOCK: self.sm_clock_mhz,
            schema.CARD_MEMORY_CLOCK: self.memory_clock_mhz,
            schema.CARD_SHARED_BYTES: self.shared_bytes_per_sm,
        }
        return {
            key: Finding(value, key.unit, Status.DRIVER, "Reported by the driver.", "/card")
            for key, value in reported.items()
        }
