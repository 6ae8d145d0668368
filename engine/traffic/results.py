"""What the traffic model reports. Sizes are in bytes, and rates are from 0 to 1."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

NSIGHT_COUNTERS = {
    "l1_hit_rate": "l1tex__t_sector_hit_rate.pct",
    "l1_fill_bytes": "l1tex__m_xbar2l1tex_read_sectors.sum",
    "l2_read_bytes": "lts__t_sectors_srcunit_tex_op_read.sum",
    "l2_write_bytes": "lts__t_sectors_srcunit_tex_op_write.sum",
    "l2_hit_rate": "lts__t_sector_hit_rate.pct",
    "far_bytes": "lts__t_sectors_srcunit_ltcfabric.sum",
    "dram_read_bytes": "dram__sectors_read.sum",
    "dram_write_bytes": "dram__sectors_write.sum",
}
"""The counter of Nsight Compute that each field predicts. Counters count 32 B sectors, or per cent."""


@dataclass(frozen=True)
class Limit:
    """The time that one part of the card needs for its traffic, at the bandwidth that the atlas measured."""

    part: str
    """Such as "DRAM", "L2", "L2 slice 17" or "the link between the partitions"."""
    bytes: int
    seconds: float


@dataclass(frozen=True)
class Causes:
    """Why bytes were read from DRAM. The first four add up to the DRAM reads."""

    compulsory_bytes: int = 0
    """The kernel touched them for the first time."""
    capacity_bytes: int = 0
    """A fully associative LRU cache of L2's whole size would have missed too."""
    copy_bytes: int = 0
    """That cache would have hit, but not if its partitions kept copies of each other's lines."""
    conflict_bytes: int = 0
    """Fully associative LRU partitions would have hit, so the set index or the policy caused the miss."""
    unused_bytes: int = 0
    """Of all those bytes, about this many were never read by the kernel."""


@dataclass(frozen=True)
class Share:
    """The traffic of one allocation, instruction or source line."""

    name: str
    index: int
    """Its place in `Kernel.allocations` or `Kernel.instructions`. It is -1 for anything else."""
    source: str
    """An instruction's `file:line`, if it is known."""
    estimated: bool
    requested_bytes: int
    l2_read_bytes: int
    l2_write_bytes: int
    far_bytes: int
    dram_read_bytes: int
    causes: Causes


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts:
    """The traffic of each level during one launch, which starts with empty caches."""

    name: str
    card: str
    """The atlas's title, which says whether the card is simulated or hypothetical."""
    hypothetical: bool
    simulated: bool
    estimated: bool
    """Whether the addresses of some instructions were worked out and not recorded."""
    notes: tuple[str, ...]
    """The kernel's own notes on what was estimated."""
    missing: tuple[str, ...]
    """Sentences on accesses that are absent. If there are any, the result is incomplete."""
    assumptions: tuple[str, ...]
    """Sentences on what the model assumed because the atlas or the kernel does not say."""
    requests: int
    """One for each line that a warp's instruction touches."""
    load_bytes: int
    """The sectors that the kernel's loads ask for."""
    store_bytes: int
    """The sectors of its stores and atomics."""
    l1_hit_rate: float
    l1_fill_bytes: int
    """What the SMs read from beyond L1. It exceeds `l2_read_bytes` by the reads that were merged."""
    l2_read_bytes: int
    l2_write_bytes: int
    l2_atomic_bytes: int
    l2_hit_rate: float
    """As Nsight Compute counts it: an access that crosses the link is looked up in both partitions."""
    far_bytes: int
    """What crosses the link between the partitions, in both directions together."""
    dram_read_bytes: int
    dram_write_bytes: int
    dirty_bytes: int
    """Written data that is still in L2 when the kernel ends, and reaches DRAM later."""
    l2_capacity_bytes: int
    l1_capacity_bytes: int
    """Of one SM, beside this kernel's shared memory."""
    slice_bytes: Numbers
    """What each L2 slice was asked for."""
    slice_partition: Numbers
    set_bytes: Numbers
    """The same, as slice × set."""
    set_dram_bytes: Numbers
    """The DRAM reads of each home set, as slice × set."""
    limits: tuple[Limit, ...]
    """The slowest part comes first. A part whose bandwidth the atlas lacks is left out."""

    @property
    def least_seconds(self) -> float | None:
        """The least time that the measured bandwidths allow, or None if the atlas has none."""
        return self.limits[0].seconds if self.limits else None

    @property
    def dram_bytes(self) -> int:
        """All DRAM traffic, with the writes that follow after the kernel's end."""
        return self.dram_read_bytes + self.dram_write_bytes + self.dirty_bytes

    @property
    def busiest_slice(self) -> int:
        return int(self.slice_bytes.argmax())

    @property
    def slice_imbalance(self) -> float:
        """The load on the busiest slice, divided by the mean."""
        return float(self.slice_bytes.max() / self.slice_bytes.mean()) if self.slice_bytes.any() else 1.0

    def to_json(self) -> dict[str, Any]:
        """Returns the fields as plain values, without the large tables of sets and banks."""
        names = [field.name for field in fields(self) if not field.name.startswith(("set_", "bank_"))]
        names += ["least_seconds", "busiest_slice", "slice_imbalance"]
        return {name: _plain(getattr(self, name)) for name in names}


@dataclass(frozen=True, eq=False, kw_only=True)
class Traffic(Counts):
    """The counts, and the causes of the DRAM reads. Shares are sorted with the most DRAM reads first."""

    causes: Causes
    by_allocation: tuple[Share, ...]
    by_instruction: tuple[Share, ...]
    by_source_line: tuple[Share, ...]
    """It is empty if the kernel has no line information."""
    set_conflict_bytes: Numbers
    """The conflict misses of each home set, as slice × set."""
    bank_bytes: Numbers
    """The DRAM reads of each bank, as slice × bank. It is empty if the atlas does not know their banks."""

    @property
    def bank_imbalance(self) -> float | None:
        """The reads of the busiest DRAM bank, divided by the mean."""
        return float(self.bank_bytes.max() / self.bank_bytes.mean()) if self.bank_bytes.any() else None

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"bank_imbalance": self.bank_imbalance}


@dataclass(frozen=True, eq=False, kw_only=True)
class SetHistory:
    """A stretch of the accesses to one L2 set. Each array has an entry for each access."""

    slice: int
    set: int
    start: int
    """How many accesses to the set came before these."""
    total: int
    """How many the whole launch makes."""
    addresses: Numbers
    """The virtual address of the line."""
    sms: Numbers
    instructions: Numbers
    allocations: Numbers
    """-1 is outside every allocation."""
    stores: NDArray[np.bool_]
    copies: NDArray[np.bool_]
    """Whether the set is asked for a copy of a line whose home is in another partition."""
    hits: NDArray[np.bool_]
    """Whether the set held the line and every sector that a load wanted."""
    ways: Numbers
    """The way that holds the line afterwards, or -1."""
    evicted: Numbers
    """The address of the line that had to go, or -1."""
    contents: Numbers
    """The address in each way afterwards, or -1, as access × way."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Limit | Causes | Share):
        return asdict(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value
