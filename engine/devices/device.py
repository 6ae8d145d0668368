"""The interface between probes and a card. The CUDA device and the twin both implement it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import KIB, PAGE, format_bytes
from gematlas.engine.devices.batch import Batch
from gematlas.engine.devices.cold_pairs import PairJob, PairTimes
from gematlas.engine.devices.constant_walk import ConstantCaches
from gematlas.engine.devices.program import Program

STREAM_BLOCK = 16 * KIB
"""The bytes that one SM moves when each of its threads makes one access."""
STREAM_ROUND = 8 * STREAM_BLOCK
"""The bytes that one SM has in flight. A card extends a stream to a multiple of this for each SM."""

_OPERATIONS: dict[int, Op | Operator] = {int(op): op for kind in (Op, Operator) for op in kind}


class DeviceError(GemAtlasError):
    """A device cannot be opened, or failed at its work."""


class UnsupportedError(DeviceError):
    """The device lacks a feature. A probe that needs it is skipped with this reason."""


class LaunchError(DeviceError):
    """One kernel cannot be compiled, trusted or launched. Probes that do not use it can still run."""

    @property
    def reason(self) -> str:
        """The first line of the message, without the compiler's log or the disassembly."""
        return str(self).partition("\n")[0].rstrip(".:")


class FaultError(DeviceError):
    """CUDA has failed permanently, and this process can do no more with the card."""


class MemoryShortError(DeviceError):
    """Too little of the card's memory is free."""

    def __init__(self, needed: int | None = None, free: int = 0) -> None:
        self.reason = "the card's memory is full, and a whole atlas needs up to 4 GiB"
        if needed is not None:
            wanted, left = format_bytes(needed), format_bytes(free)
            self.reason = f"{wanted} more of the card's memory are needed, and {left} are free"
        super().__init__(f"Too little free memory: {self.reason}. `nvidia-smi` shows who holds the rest.")


@dataclass(frozen=True, eq=False)
class Buffer:
    """Device memory. A new allocation holds random data and starts on a page boundary."""

    address: int
    """Virtual address of offset 0."""
    size: int
    owner: Any = field(default=None, repr=False)
    """Keeps the memory alive."""
    page_bytes: int = PAGE


@dataclass(frozen=True, eq=False)
class Stream:
    """Some SMs moving data with all their threads, as fast as they can."""

    op: Op
    """LOAD, LOAD_L1, STORE, or SHARED for shared memory."""
    sms: NDArray[np.int64]
    footprint: int
    """Bytes from offset 0, in whole lines. If each SM gets whole STREAM_BLOCKs, it keeps to its own."""
    passes: int
    """Timed passes."""
    writes_shared: bool = False
    lines: NDArray[np.int64] | None = None
    """Byte offsets of the lines to use instead of a plain range; `footprint` is then their total size."""
    carve_out: int | None = None
    warm: bool = True
    """Whether an untimed pass comes first."""


class Transfer(NamedTuple):
    """The bytes and the time of a stream, from the start of all its SMs to the end of the last."""

    moved_bytes: int
    cycles: int
    nanoseconds: int


class Device(Protocol):
    """All timings are raw SM cycles, overhead included. Offsets are bytes from the buffer's start."""

    @property
    def card(self) -> Card: ...

    @property
    def page_bytes(self) -> int:
        """The driver's page size. Virtual and physical addresses agree in the bits below it."""

    @property
    def constant_caches(self) -> ConstantCaches:
        """Raises UnsupportedError on a twin that does not model them."""

    def supports(self, op: Op) -> bool: ...

    def conditions(self) -> dict[str, Scalar]:
        """Returns the versions, clocks and sharing of the card, and any throttling since the last call."""

    def disturbance(self) -> str:
        """Says, as a clause, what else has used the card since the last call. It is empty if nothing has."""

    def take_sass(self) -> dict[str, str]:
        """Returns the disassembly of each kernel launched since the last call."""

    def allocate(self, size: int) -> Buffer:
        """Raises MemoryShortError if that much memory is not free."""

    def clocks(self) -> NDArray[np.int64]:
        """Returns each SM's cycle counter, read just after a common barrier."""

    def latency_map(
        self, buffer: Buffer, offsets: NDArray[np.int64], sms: NDArray[np.int64], op: Op, repeats: int
    ) -> NDArray[np.float32]:
        """Returns, as SM × offset, the mean latency of a warm LOAD or ATOMIC, with outliers clipped."""

    def run(
        self, buffer: Buffer, programs: Sequence[Program], *, concurrent: bool = False
    ) -> list[NDArray[np.uint16]]:
        """Returns each program's timed latencies, in order.

        Programs run one after another. With `concurrent`, neighbours in the list that use different SMs
        may run at once, so they must not disturb each other's lines.
        """

    def contention(self, buffer: Buffer, pairs: NDArray[np.int64]) -> NDArray[np.int32]:
        """Returns, for each pair of offsets, the cycles that all SMs take for a burst of atomics on both.

        Two lines of one slice take about twice as long as two of different slices. No data changes.
        """

    def cold_pairs(self, buffer: Buffer, jobs: Sequence[PairJob], repeats: int) -> list[PairTimes]:
        """Times each pair of loads `repeats` times in a row. The jobs run at once, each on its own SM."""

    def stream(self, buffer: Buffer, streams: Sequence[Stream]) -> list[Transfer]:
        """Runs the streams one after another."""

    def pointer_chase(self, op: Op, length: int) -> int:
        """Returns the cycles for `length` SHARED or LOAD_L1 hits, each at the address that the last gave."""

    def working_set_excess(
        self, buffer: Buffer, basis: Sequence[int], lines: int, carve_out: int | None
    ) -> int:
        """Returns how much longer a warm pass over some lines in L1 takes than as many hits on one line.

        The lines are the first XORs of up to 16 offsets in `basis`, in Gray-code order. With no carve-out,
        the kernel asks for no shared memory at all.
        """

    def alias(self, span: int, starts: Sequence[int], chunk: int) -> Buffer:
        """Reserves a virtual range, and maps the same `chunk` bytes of memory at each of `starts`."""

    def cluster_loads(self) -> NDArray[np.int32]:
        """Returns rows of a reading SM, the SM whose shared memory it read, and the cycles taken."""

    def set_aside(self, size: int) -> AbstractContextManager[int]:
        """Reserves L2 for persisting lines during the context, and yields the bytes granted."""


def check_offsets(buffer: Buffer, offsets: ArrayLike) -> None:
    """Refuses offsets outside the buffer, which would fault the card or silently read other memory."""
    values = np.asarray(offsets)
    if values.size and not (0 <= values.min() <= values.max() < buffer.size):
        raise DeviceError(
            f"Offsets {values.min():#x} to {values.max():#x} leave a buffer of {buffer.size:#x} bytes."
        )


def checked_batch(device: Device, buffer: Buffer, programs: Sequence[Program]) -> Batch:
    """Returns the programs as a batch, after checking their offsets, SMs and operations."""
    batch = Batch(programs)
    check_offsets(buffer, batch.entries)
    table_lengths = np.diff(batch.table_starts)[batch.table[batch.program]]
    last = batch.first + (batch.count - 1) * np.where(batch.stride, batch.stride, 1)
    valid = (batch.first >= 0) & (last >= batch.first) & (batch.sm >= 0) & (batch.sm < device.card.sms)
    for at in np.flatnonzero(~valid | (last >= np.where(batch.stride, buffer.size, table_lengths))):
        name = _OPERATIONS[batch.op[at]].name
        raise DeviceError(f"A {name} step on SM {batch.sm[at]} leaves its table, the buffer or the card.")
    for code in np.flatnonzero(np.bincount(batch.op)):
        if isinstance(op := _OPERATIONS[code], Op) and not device.supports(op):
            raise UnsupportedError(f"this card has no {op.name.lower()} instruction")
    return batch


def check_pair_jobs(device: Device, buffer: Buffer, jobs: Sequence[PairJob]) -> None:
    if not device.supports(Op.DISCARD):
        raise UnsupportedError("this card has no discard instruction")
    sms = {job.sm for job in jobs if len(job.pairs) and 0 <= job.sm < device.card.sms}
    if len(sms) < max(len(jobs), 1):
        raise DeviceError("Each job needs an SM of its own and at least one pair.")
    for job in jobs:
        check_offsets(buffer, job.pairs)
