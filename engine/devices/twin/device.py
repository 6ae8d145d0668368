"""The Device that a twin answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.gf2 import span
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.batches import batches
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices import limits
from gematlas.engine.devices.device import (
    Buffer,
    Stream,
    Transfer,
    UnsupportedError,
    check_offsets,
    check_programs,
)
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.devices.twin import throughput
from gematlas.engine.devices.twin.blueprint import Blueprint, Ints
from gematlas.engine.devices.twin.caches import Caches, CacheShape
from gematlas.engine.devices.twin.constant_caches import TwinConstantCaches
from gematlas.engine.devices.twin.memory import Memory, physical
from gematlas.engine.devices.twin.timing import Timing
from gematlas.engine.devices.twin.translation import translation_cycles

_BARRIER_SKEW = 20
_GPC_CLOCK_GAP = 300_000
_HAMMERING_CYCLES = 20_000
_OUTLIER_CYCLES = 400


class _Played(NamedTuple):
    """One entry for each access of a program."""

    ops: NDArray[np.int16]
    sms: NDArray[np.int16]
    offsets: Ints
    slices: NDArray[np.int16]
    served: NDArray[np.uint8]
    timed: NDArray[np.bool_]


def _peeked(played: _Played, start: int, memory: dict[int, int]) -> list[int]:
    """The value that each PEEK read: an L1 hit gives what that SM last saw."""
    seen: dict[tuple[int, int], int] = {}
    values = []
    addresses = start + played.offsets
    for op, sm, address, served in zip(played.ops, played.sms, addresses, played.served, strict=True):
        if op in (Op.STORE, Operator.MARK):
            memory[address] = int(op == Operator.MARK)
        if op == Operator.PEEK:
            if served != Served.L1 or (sm, address) not in seen:
                seen[sm, address] = memory.get(address, 0)
            values.append(seen[sm, address])
    return values


class Twin:
    def __init__(self, blueprint: Blueprint, seed: int = 0) -> None:
        self.blueprint = blueprint
        self.card = replace(blueprint.card, simulated=True)
        self.page_bytes = blueprint.page_bytes
        self.unstaged_programs = 0
        """Counts the programs whose tables a card would read through the L2 that is being measured."""
        self._rng = np.random.default_rng(seed)
        self._memory = Memory(blueprint, self._rng)
        self._gpc_clocks = _GPC_CLOCK_GAP * self._rng.permutation(blueprint.sm_gpc.max() + 1)
        self._live_caches: Caches | None = None
        self._words: dict[int, int] = {}
        self._set_aside: float | None = None

    @cached_property
    def constant_caches(self) -> TwinConstantCaches:
        return TwinConstantCaches(self.blueprint, self._rng)

    def supports(self, op: Op) -> bool:
        return self.blueprint.cache_control or not op.controls_cache

    def conditions(self) -> dict[str, Scalar]:
        return {
            "driver": "simulated",
            "assumed": ",".join(self.blueprint.assumed),
            "sm_clock_mhz": self.card.sm_clock_mhz,
            "page_bytes": self.page_bytes,
        }

    def disturbance(self) -> str:
        return ""

    def take_sass(self) -> dict[str, str]:
        return {}

    def allocate(self, size: int) -> Buffer:
        return self._memory.allocate(size)

    def clocks(self) -> NDArray[np.int64]:
        skew = self._rng.exponential(_BARRIER_SKEW, self.card.sms).astype(np.int64)
        return np.asarray(self._gpc_clocks[self.blueprint.sm_gpc] + skew)

    def latency_map(
        self, buffer: Buffer, offsets: NDArray[np.int64], sms: NDArray[np.int64], op: Op, repeats: int
    ) -> NDArray[np.float32]:
        check_offsets(buffer, offsets)
        latencies = self.blueprint.latencies
        table = (latencies.atomic if op is Op.ATOMIC else latencies.load).astype(np.float32)
        mean = table[sms][:, self._slices(buffer, offsets)]
        spread = np.float32(self.blueprint.noise.cycles / np.sqrt(repeats))
        return np.asarray(mean + spread * self._rng.standard_normal(mean.shape, np.float32))

    def run(
        self, buffer: Buffer, programs: Sequence[Program], *, concurrent: bool = False
    ) -> list[NDArray[np.uint16]]:
        check_programs(self, buffer, programs)
        for program in programs:
            limits.check_program(self.card, program)
            self.unstaged_programs += not limits.table_fits(self.card, program)
        return [self._run(buffer, program) for program in programs]

    def contention(self, buffer: Buffer, pairs: NDArray[np.int64]) -> NDArray[np.int32]:
        check_offsets(buffer, pairs)
        slices = self._slices(buffer, np.ravel(pairs)).reshape(-1, 2)
        cycles = _HAMMERING_CYCLES * np.where(slices[:, 0] == slices[:, 1], 1.9, 1.0)
        return np.asarray(cycles * self._stretch(len(cycles)), np.int32)

    def stream(self, buffer: Buffer, streams: Sequence[Stream]) -> list[Transfer]:
        transfers = []
        for stream, stretch in zip(streams, self._stretch(len(streams)), strict=True):
            check_offsets(buffer, [stream.footprint - 1] if stream.lines is None else stream.lines)
            limits.check_stream(self.card, stream)
            slices = None if stream.lines is None else np.unique(self._slices(buffer, stream.lines))
            moved = stream.footprint * stream.passes
            cycles = moved / throughput.bytes_per_cycle(self.blueprint, stream, slices) * stretch
            transfers.append(Transfer(moved, round(cycles), round(1000 * cycles / self.card.sm_clock_mhz)))
            # Streams are not played line by line: one that overflows L2 just empties it.
            if stream.op is not Op.SHARED and throughput.l2_load(self.blueprint, stream) > 1:
                self._live_caches = None
        return transfers

    def chain(self, op: Op, length: int) -> int:
        latencies = self.blueprint.latencies
        link = (latencies.shared if op is Op.SHARED else latencies.l1) - latencies.overhead
        return round(latencies.overhead + length * link)

    def lap(
        self, buffer: Buffer, basis: Sequence[int], counts: Sequence[int], carve_out: int | None
    ) -> NDArray[np.int32]:
        excess = []
        for count in counts:
            order = np.arange(count)
            program = Program(span(basis)[order ^ order >> 1], carve_out=carve_out)
            program.over(Op.LOAD_L1, 0, Pace.SERIAL).over(Op.LOAD_L1, 0, Pace.TIMED)
            excess.append((self._run(buffer, program) - round(self.blueprint.latencies.l1)).sum())
        return np.array(excess, np.int32)

    def alias(self, span: int, starts: Sequence[int], chunk: int) -> Buffer:
        return self._memory.alias(span, starts, chunk)

    def cluster_loads(self) -> NDArray[np.int32]:
        latency, gpc = self.blueprint.latencies.remote_shared, self.blueprint.sm_gpc
        if latency is None:
            raise UnsupportedError("this card has no distributed shared memory")
        readers, owners = np.nonzero(gpc[:, None] == gpc)
        return np.stack([readers, owners, np.rint(latency[readers, owners])], axis=1).astype(np.int32)

    @contextmanager
    def set_aside(self, size: int) -> Iterator[int]:
        if not self.card.persisting_l2_bytes:
            raise UnsupportedError("this card cannot set L2 aside for persisting lines")
        granted = min(size, self.card.persisting_l2_bytes)
        self._set_aside = granted / self.card.l2_bytes
        try:
            yield granted
        finally:
            self._set_aside = None

    def _run(self, buffer: Buffer, program: Program) -> NDArray[np.uint16]:
        played, noise = self._play(buffer, program), self.blueprint.noise
        if not played.timed.any():
            return np.empty(0, np.uint16)
        timed = slice(None) if played.timed.all() else played.timed
        ops, sms, slices = played.ops[timed], played.sms[timed], played.slices[timed]
        delays = self._rng.normal(0, noise.cycles, len(ops))
        delays[self._rng.random(len(ops)) < noise.outliers] += _OUTLIER_CYCLES
        delays += translation_cycles(self.blueprint.tlbs, buffer.address, played.offsets)[timed]
        cycles = self._timing.cycles(ops, sms, slices, played.served[timed], delays)
        if (peeks := ops == Operator.PEEK).any():
            values = np.array(_peeked(played, buffer.address, self._words))
            cycles[peeks] = values[played.timed[played.ops == Operator.PEEK]]
        return cycles

    def _play(self, buffer: Buffer, program: Program) -> _Played:
        l1, l2, caches = self.blueprint.l1, self.blueprint.l2, self._caches()
        steps = np.array([(s.op, s.sm, s.timed, s.count) for s in program.steps], np.int64).reshape(-1, 4)
        ops, sms, timed = np.repeat(steps[:, :3].T.astype(np.int16), steps[:, 3], axis=1)
        offsets = np.concatenate([program.table[:0], *map(program.offsets, program.steps)])
        slices, served = np.empty(len(ops), np.int16), np.empty(len(ops), np.uint8)
        uses_l1 = any(step.op in (Op.LOAD_L1, Operator.PEEK) for step in program.steps)
        caches.start_launch(l1.data_bytes(program.carve_out) // LINE // l1.slices)
        for batch in batches(len(ops)):
            addresses = physical(buffer, offsets[batch])
            homes = slices[batch] = l2.route(addresses).astype(np.int64)
            sets = l2.set_index(addresses)
            copy_sets = l2.copy_set_index(addresses) if l2.copy_set_index else sets
            readers = self.blueprint.sm_partition.take(sms[batch])
            served[batch] = caches.access(
                ops[batch],
                sms[batch],
                addresses,
                l1.index(buffer.address + offsets[batch]) if uses_l1 else 0,
                homes * l2.sets + sets,
                np.maximum(l2.copy_table.take(readers * len(l2.slice_fbp) + homes) * l2.sets + copy_sets, -1),
                readers != l2.slice_partition.take(homes),
            )
        return _Played(ops, sms, offsets, slices, served, timed.astype(bool))

    @cached_property
    def _timing(self) -> Timing:
        return Timing(self.blueprint)

    def _caches(self) -> Caches:
        if self._live_caches is None:
            l1, l2 = self.blueprint.l1, self.blueprint.l2
            self._live_caches = Caches(
                self.card.sms,
                CacheShape(l1.slices * l1.sets, l1.policy.ways, l1.policy),
                CacheShape(len(l2.slice_fbp) * l2.sets, l2.policy.ways, l2.policy),
                l1.slices,
                self.blueprint.rules,
                int(self._rng.integers(1 << 30)),
            )
        self._live_caches.set_aside(self._set_aside)
        return self._live_caches

    def _slices(self, buffer: Buffer, offsets: Ints) -> NDArray[np.integer]:
        return self.blueprint.l2.route(physical(buffer, offsets))

    def _stretch(self, count: int) -> NDArray[np.float64]:
        """What noise makes of whole kernels' times: an outlier doubles one."""
        noise = self.blueprint.noise
        return self._rng.normal(1, noise.share, count) + (self._rng.random(count) < noise.outliers)
