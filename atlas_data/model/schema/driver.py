"""What the driver reports about a card."""

from gematlas.atlas_data.model.schema.domains import MAX_MEMORY_BYTES, TEXT, whole
from gematlas.atlas_data.model.schema.keys import Group, Section
from gematlas.atlas_data.util.units import GIB, KIB, LINE, MIB, PAGE

_driver = Section("", Group.CARD)
_CLOCK_OR_WIDTH = whole(0, 1 << 20)

CARD_COMPUTE_CAPABILITY = _driver.key(
    "card.compute_capability", TEXT, "", "Compute capability", "The version of the card's architecture."
)
CARD_L2_BYTES = _driver.key(
    "card.l2_bytes", whole(LINE, GIB), "B", "Reported L2 size", "The size of L2 according to the driver."
)
CARD_MEMORY_BYTES = _driver.key(
    "card.memory_bytes", whole(PAGE, MAX_MEMORY_BYTES), "B", "Memory size", "The size of device memory."
)
CARD_MEMORY_BUS = _driver.key(
    "card.memory_bus",
    _CLOCK_OR_WIDTH,
    "bit",
    "Memory bus width",
    "The width of all memory channels together.",
)
CARD_SM_CLOCK = _driver.key(
    "card.sm_clock", _CLOCK_OR_WIDTH, "MHz", "SM clock", "The peak clock rate of the SMs."
)
CARD_MEMORY_CLOCK = _driver.key(
    "card.memory_clock", _CLOCK_OR_WIDTH, "MHz", "Memory clock", "The peak clock rate of device memory."
)
CARD_SHARED_BYTES = _driver.key(
    "card.shared_bytes", whole(KIB, 2 * MIB), "B", "Shared memory per SM", "The largest carve-out of an SM."
)
