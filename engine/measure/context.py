"""The context that probes work in. It owns warm-up, repeats, outliers and the timing overhead."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, LINE, PAGE
from gematlas.engine.devices.device import (
    STREAM_BLOCK,
    Buffer,
    Device,
    LaunchError,
    MemoryShortError,
    Stream,
    UnsupportedError,
)
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.guard import Guard

T = TypeVar("T")

_BUFFER_PER_L2 = 16
"""A buffer this many times the size of L2 has enough lines of every set for several eviction sets."""
_MIN_BUFFER_PER_L2 = 8
"""If memory is short, this is still enough to sort a slice, which takes five times its capacity."""
_FLUSH_PER_L2 = 3
"""Reading this many times the size of L2 overflows every set, even under an uneven hash."""
_OVERHEAD_SAMPLES = 256
_WARM_UP_SAMPLES = 8
_MAX_WARM_UP_ROUNDS = 50
"""The limit ends the warm-up on a card whose clock never settles, such as one that is throttled."""
_SUSTAINED_BLOCKS = 1024
"""Each SM moves this many stream blocks, so that the start and the end take under 1% of the time."""
_MAX_CLOCK_DRIFT = 0.005
"""The clock is steady once it changes by less than this share, which is under one step of its frequency."""


@dataclass
class ProbeContext:
    """Holds one device during one run. All probes of the run share its buffer."""

    device: Device
    atlas: Atlas
    """The findings so far."""
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    progress: Callable[[float, str], None] = lambda fraction, doing: None
    """Reports how far the present probe is. A cancelled run stops here, so call it often."""
    allocation: str = field(default_factory=lambda: secrets.token_hex(8))
    """Names this run's buffer: offsets from runs with different names are unrelated."""
    _kept: dict[str, Any] = field(default_factory=dict)
    _rested: bool = False
    """Whether the card has been idle since its warm-up."""

    @cached_property
    def buffer(self) -> Buffer:
        size, least = (
            max(min(GIB, times * self.device.card.l2_bytes), 8 * PAGE)
            for times in (_BUFFER_PER_L2, _MIN_BUFFER_PER_L2)
        )
        return self.allocate(size, least)

    @cached_property
    def guard(self) -> Guard:
        return Guard(self.device)

    def allocate(self, size: int, least: int) -> Buffer:
        """Allocates `size` in whole pages. If that is not free, it is halved, down to `least`."""
        while size > least:
            try:
                return self.device.allocate(size // PAGE * PAGE)
            except MemoryShortError:
                size = max(size // 2, least)
        return self.device.allocate(size // PAGE * PAGE)

    def undisturbed(self, work: Callable[[], T]) -> T:
        """Runs `work` under the guard. Whatever a disturbed attempt found is discarded."""
        atlas, progress = self.atlas, self.progress

        def progress_and_poll(fraction: float, doing: str) -> None:
            progress(fraction, doing)
            self.guard.poll()

        def attempt() -> T:
            if self._rested:
                self.warm_up()
            self.progress = progress_and_poll
            return work()

        def undo() -> None:
            self.atlas, self._rested = atlas, True
            self._kept.clear()

        try:
            return self.guard.run(attempt, undo)
        finally:
            self.progress = progress

    def release(self) -> None:
        """Frees the buffer, and discards what was found about it."""
        del self.buffer
        self._kept.clear()
        self.allocation = secrets.token_hex(8)

    @property
    def sms(self) -> NDArray[np.int64]:
        return np.arange(self.device.card.sms)

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """Returns something about this run's buffer, which `make` finds once for all probes."""
        if name not in self._kept:
            self._kept[name] = make()
        value: T = self._kept[name]
        return value

    def warm_up(self) -> None:
        """Loads the card until its clock is steady, since an idle card runs several times slower."""
        work = Stream(Op.LOAD, self.sms, self._flush_bytes, 8)
        earlier, self._rested = 0.0, False
        for _ in range(_MAX_WARM_UP_ROUNDS):
            try:
                transfer = self.device.stream(self.buffer, [work] * 4)[-1]
            except (LaunchError, UnsupportedError):
                return  # The probes that need streams report this, and the others can run.
            rate = transfer.cycles / transfer.nanoseconds
            if abs(rate - earlier) < _MAX_CLOCK_DRIFT * rate:
                return
            earlier = rate

    def flush_l2(self) -> None:
        """Evicts everything else from L2, by reading the start of the buffer."""
        self.device.stream(self.buffer, [Stream(Op.LOAD, self.sms, self._flush_bytes, 1)])

    @property
    def cold_offset(self) -> int:
        """The first page that `flush_l2` does not read."""
        return -(-self._flush_bytes // PAGE) * PAGE

    @property
    def _flush_bytes(self) -> int:
        return min(_FLUSH_PER_L2 * self.device.card.l2_bytes, self.buffer.size // 2) // LINE * LINE

    def sample(self, op: Op, count: int, sm: int = 0) -> NDArray[np.uint16]:
        """Returns the latencies of one warm access, repeated."""
        program = Program(np.zeros(_WARM_UP_SAMPLES + count, np.int64)).over(op, sm, Pace.TIMED)
        return self.device.run(self.buffer, [program])[0][_WARM_UP_SAMPLES:]

    def overhead(self) -> Array:
        """Measures the cost of timing itself, as evidence for `samples.corrected`.

        An empty window would miss most of it, because the dependent store waits only behind a load.
        """
        one, two = (self.sample(op, _OVERHEAD_SAMPLES).astype(np.int32) for op in (Op.SHARED, Op.CONTROL))
        description = "A window with one shared-memory load, less what a second, dependent one adds"
        return Array(one - (two - one), ("repeat",), "cycles", description)

    def sustained(self, op: Op, sms: NDArray[np.int64], footprint: int, *, exact: bool = False) -> Stream:
        """Returns a long stream. Unless it is `exact` or tiny, it is cut so that SMs share no line."""
        block = STREAM_BLOCK * len(sms)
        footprint = int(footprint if exact or footprint < block else footprint // block * block)
        return Stream(op, sms, footprint, max(2, _SUSTAINED_BLOCKS * block // footprint))

    def transfers(self, streams: Sequence[Stream], repeats: int, description: str) -> Array:
        """Runs each stream several times, as evidence for `samples.rates`."""
        done = self.device.stream(self.buffer, [stream for stream in streams for _ in range(repeats)])
        return transfer_table(np.reshape(done, (len(streams), repeats, 3)), description)


def transfer_table(transfers: ArrayLike, description: str) -> Array:
    axes = ("stream", "repeat", "quantity")
    return Array(np.array(transfers, np.int64), axes, "bytes, cycles, ns", description)
