"""What a probe can ask of a card. The CUDA device and the twin both answer it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import KIB, PAGE, format_bytes
from gematlas.engine.devices.constant_walk import ConstantCaches
from gematlas.engine.devices.program import Program

STREAM_BLOCK = 16 * KIB
"""What one SM's threads move in one access each."""
STREAM_ROUND = 8 * STREAM_BLOCK
"""What they have in flight. A card rounds a stream up to whole rounds."""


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
    """CUDA has failed for good: this process can do no more with the card."""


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
    """Device memory. What `allocate` returns holds noise and starts on a page boundary."""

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
    """What a stream achieved, from the start of all its SMs to the end of the last."""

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
        """Driver, compiler, present clocks, sharing, and any throttling seen since the last call."""

    def disturbance(self) -> str:
        """What else has used the card since the last call, as a clause; empty if nothing has."""

    def take_sass(self) -> dict[str, str]:
        """The disassembly of each kernel launched since the last call."""

    def allocate(self, size: int) -> Buffer:
        """Raises MemoryShortError if so much is not free."""

    def clocks(self) -> NDArray[np.int64]:
        """Each SM's cycle counter, read just after a common barrier."""

    def latency_map(
        self, buffer: Buffer, offsets: NDArray[np.int64], sms: NDArray[np.int64], op: Op, repeats: int
    ) -> NDArray[np.float32]:
        """SM × offset: mean latency of a warm LOAD or ATOMIC, with outliers clipped. Changes no data."""

    def run(
        self, buffer: Buffer, programs: Sequence[Program], *, concurrent: bool = False
    ) -> list[NDArray[np.uint16]]:
        """Each program's timed latencies, in order.

        Programs run one after another. With `concurrent`, neighbours in the list that use different SMs
        may run at once, so they must not disturb each other's lines.
        """

    def contention(self, buffer: Buffer, pairs: NDArray[np.int64]) -> NDArray[np.int32]:
        """For each pair of offsets, the cycles that all SMs take to hammer both with atomics.

        Two lines of one slice take about twice as long as two of different slices. Changes no data.
        """

    def stream(self, buffer: Buffer, streams: Sequence[Stream]) -> list[Transfer]:
        """Runs the streams one after another."""

    def chain(self, op: Op, length: int) -> int:
        """Cycles for `length` SHARED or LOAD_L1 hits, each taking its address from the one before."""

    def lap(
        self, buffer: Buffer, basis: Sequence[int], counts: Sequence[int], carve_out: int | None
    ) -> NDArray[np.int32]:
        """For each count, how much longer a warm lap through L1 takes than as many hits on one line.

        A lap goes over the first XORs of up to 16 offsets in `basis`, in Gray-code order. With no carve-out,
        the kernel asks for no shared memory at all.
        """

    def alias(self, span: int, starts: Sequence[int], chunk: int) -> Buffer:
        """A virtual range in which only a `chunk` at each of `starts` may be touched: all the same memory."""

    def cluster_loads(self) -> NDArray[np.int32]:
        """Rows of a reading SM, the SM whose shared memory it read, and the cycles that this took."""

    def set_aside(self, size: int) -> AbstractContextManager[int]:
        """Reserves L2 for persisting lines while the context lasts; gives the bytes granted."""


def check_offsets(buffer: Buffer, offsets: ArrayLike) -> None:
    """A stray access would fault the card, or worse, not."""
    values = np.asarray(offsets)
    if values.size and not (0 <= values.min() <= values.max() < buffer.size):
        raise DeviceError(
            f"Offsets {values.min():#x} to {values.max():#x} leave a buffer of {buffer.size:#x} bytes."
        )


def check_programs(device: Device, buffer: Buffer, programs: Sequence[Program]) -> None:
    for table in {id(program.table): program.table for program in programs}.values():
        check_offsets(buffer, table)
    for program in programs:
        for op, sm, _, first, count, stride in program.steps:
            limit = buffer.size if stride else len(program.table)
            if not (0 <= first <= first + (count - 1) * (stride or 1) < limit and 0 <= sm < device.card.sms):
                raise DeviceError(f"A {op.name} step on SM {sm} leaves its table, the buffer or the card.")
    for op in {step.op for program in programs for step in program.steps}:
        if isinstance(op, Op) and not device.supports(op):
            raise UnsupportedError(f"this card has no {op.name.lower()} instruction")
