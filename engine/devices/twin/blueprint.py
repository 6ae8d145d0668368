"""A blueprint decides how a twin behaves. An atlas gives one, and tests build their own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.twin.constant_blueprint import ConstantBlueprint

Ints = NDArray[np.int64]
AddressFunction = Callable[[Ints], NDArray[np.integer]]


def scrambled(count: int) -> AddressFunction:
    """Returns a stand-in index that spreads lines evenly over `count` places, with no structure to find."""

    def index(addresses: Ints) -> Ints:
        mixed = (addresses // LINE).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
        return np.asarray(mixed >> np.uint64(33), np.int64) % count

    return index


@dataclass(frozen=True, eq=False)
class L1Blueprint:
    slices: int
    sets: int
    """Per slice."""
    policy: Policy
    index: AddressFunction
    """Virtual address to slice × sets + set."""
    unified_bytes: int
    """L1's data and shared memory together."""
    carve_outs: tuple[int, ...]
    default_carve_out: int

    def data_bytes(self, carve_out: int | None) -> int:
        wanted = self.default_carve_out if carve_out is None else carve_out
        granted = min((size for size in self.carve_outs if size >= wanted), default=max(self.carve_outs))
        return self.unified_bytes - granted


@dataclass(frozen=True, eq=False)
class L2Blueprint:
    slice_partition: Ints
    slice_fbp: Ints
    copy_slice: Ints
    """For each slice, the slice that holds the far partition's copies of its lines, or -1 if none does.

    With more than two partitions, this has a row for each reading partition.
    """
    sets: int
    """Per slice."""
    policy: Policy
    route: AddressFunction
    """Physical address to slice."""
    set_index: AddressFunction
    """Physical address to set."""
    copy_set_index: AddressFunction | None = None
    """Physical address to the set of its copy, if that is not `set_index`."""

    @property
    def partitions(self) -> int:
        return int(self.slice_partition.max()) + 1

    @cached_property
    def copy_table(self) -> Ints:
        """`copy_slice` as reading partition × slice."""
        return np.broadcast_to(self.copy_slice, (self.partitions, len(self.slice_partition))).copy()


@dataclass(frozen=True, eq=False)
class DramBlueprint:
    bank: AddressFunction
    """Physical address to the bank behind its slice."""
    row: AddressFunction
    conflict_cycles: float
    refresh_period_ns: float = 0
    """0 means that there is no refresh."""
    refresh_ns: float = 0


@dataclass(frozen=True, eq=False)
class Latencies:
    """Cycles as the clock shows them, `overhead` included."""

    overhead: float
    shared: float
    l1: float
    atomic: NDArray[np.floating]
    """SM × slice."""
    load: NDArray[np.floating]
    """SM × slice: a hit in the reader's partition, on the home line or its copy."""
    far_load_extra: float
    """How much longer a far load that finds no copy takes than a far atomic."""
    near_miss_extra: float
    far_miss_extra: float
    remote_shared: NDArray[np.floating] | None = None
    """SM × SM: a load from another's shared memory, on a card that allows it."""


@dataclass(frozen=True)
class Rates:
    """Bytes a cycle that each part of the card can carry."""

    shared_read: float
    shared_write: float
    l1_read: float
    sm_read: float
    sm_write: float
    l2_read: float
    l2_write: float
    dram_read: float
    dram_write: float
    gpc_read: float = np.inf
    slice_read: float = np.inf
    partition_read: float = np.inf
    """The rate in one direction over the link between the partitions."""
    l2_stream_bytes: float | None = None
    """The largest footprint that all SMs read at L2's rate. By default the geometry decides."""
    sm_dram_read: float | None = None
    """The rate at which one SM reads DRAM. By default it falls below `sm_read` as the latency rises."""


@dataclass(frozen=True)
class Tlb:
    entries: int
    entry_bytes: int
    miss_cycles: float
    sets: int = 1
    """Consecutive entries go to the sets in turn."""


@dataclass(frozen=True)
class Noise:
    cycles: float = 3.0
    """Standard deviation of one access that leaves the SM."""
    outliers: float = 0.0
    """Share of samples that something else delays."""
    share: float = 0.01
    """Standard deviation of a whole kernel's time, relative to it."""


@dataclass(frozen=True, eq=False)
class Blueprint:
    card: Card
    sm_tpc: Ints
    sm_gpc: Ints
    sm_partition: Ints
    l1: L1Blueprint
    l2: L2Blueprint
    latencies: Latencies
    rates: Rates
    rules: Rules = field(default_factory=Rules)
    noise: Noise = field(default_factory=Noise)
    tlbs: tuple[Tlb, ...] = ()
    page_bytes: int = PAGE
    first_frame: int = 0
    """The physical page at which allocations start."""
    shuffled_pages: bool = False
    """Whether an allocation's pages lie scattered in physical memory."""
    constants: ConstantBlueprint | None = None
    dram: DramBlueprint | None = None
    assumed: tuple[str, ...] = ()
    """The findings for which the twin has a stand-in that probes could take for a result."""
    cache_control: bool = True
    """Whether the card has `discard` and eviction hints."""
