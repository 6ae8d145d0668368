"""The Device interface on a twin."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import L1Effect, Served
from gematlas.atlas_data.cache.gf2 import span
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.batches import BATCH, batches
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices import limits
from gematlas.engine.devices.batch import Batch, starts_of
from gematlas.engine.devices.cold_pairs import PairJob, PairTimes
from gematlas.engine.devices.device import (
    Buffer,
    Stream,
    Transfer,
    UnsupportedError,
    check_offsets,
    check_pair_jobs,
    checked_batch,
)
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.devices.twin import throughput
from gematlas.engine.devices.twin.blueprint import Blueprint, Ints
from gematlas.engine.devices.twin.caches import Caches, CacheShape
from gematlas.engine.devices.twin.constant_caches import TwinConstantCaches
from gematlas.engine.devices.twin.dram import time_pairs
from gematlas.engine.devices.twin.memory import Memory, physical
from gematlas.engine.devices.twin.timing import Timing
from gematlas.engine.devices.twin.translation import translation_cycles

_BARRIER_SKEW = 20
_GPC_CLOCK_GAP = 300_000
_CONTENTION_CYCLES = 20_000
_OUTLIER_CYCLES = 400


class _Accesses(NamedTuple):
    """Each array has one entry for each access of some programs."""

    ops: NDArray[np.int16]
    sms: NDArray[np.int16]
    offsets: Ints
    slices: NDArray[np.int16]
    served: NDArray[np.uint8]
    timed: NDArray[np.bool_]


def _peeked_values(accesses: _Accesses, start: int, memory: dict[int, int]) -> list[int]:
    """Returns the value that each PEEK read. An L1 hit gives the value that the SM saw last."""
    seen: dict[tuple[int, int], int] = {}
    values = []
    relevant = np.isin(accesses.ops, (Op.STORE, Operator.MARK, Operator.PEEK))
    columns = (accesses.ops, accesses.sms, start + accesses.offsets, accesses.served)
    for op, sm, address, served in zip(*(column[relevant].tolist() for column in columns), strict=True):
        if op != Operator.PEEK:
            memory[address] = int(op == Operator.MARK)
            continue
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
        if not programs:
            return []
        batch = checked_batch(self, buffer, programs)
        limits.check_batch(self.card, batch)
        shared_bytes, staged = limits.shared_use(self.card, batch)
        self.unstaged_programs += int((~staged).sum())
        # Without a request, the driver takes the smallest carve-out that the program fits in.
        needed = (shared_bytes + self.card.shared_bytes_per_sm - self.card.shared_bytes_per_block).tolist()
        carve_outs = [
            own if asked is None else asked for asked, own in zip(batch.carve_outs, needed, strict=True)
        ]
        cycles = self._run(buffer, batch, carve_outs)
        return np.split(cycles, np.cumsum(batch.timed_accesses)[:-1])

    def contention(self, buffer: Buffer, pairs: NDArray[np.int64]) -> NDArray[np.int32]:
        check_offsets(buffer, pairs)
        first, second = self._slices(buffer, np.ravel(pairs)).reshape(-1, 2).T
        copies = self.blueprint.l2.copy_table
        holds_copies = ((copies[:, first] == second) | (copies[:, second] == first)).any(axis=0)
        cycles = _CONTENTION_CYCLES * np.select([first == second, holds_copies], [1.9, 1.45], 1.0)
        return np.asarray(cycles * self._time_factors(len(cycles)), np.int32)

    def cold_pairs(self, buffer: Buffer, jobs: Sequence[PairJob], repeats: int) -> list[PairTimes]:
        check_pair_jobs(self, buffer, jobs)
        for job in jobs:
            limits.check_pair_job(self.card, job, repeats)
        if self.blueprint.dram is None:
            raise UnsupportedError("this twin has no DRAM banks, because its atlas does not know them")
        return [
            time_pairs(self.blueprint, job, physical(buffer, job.pairs), repeats, self._rng) for job in jobs
        ]

    def stream(self, buffer: Buffer, streams: Sequence[Stream]) -> list[Transfer]:
        transfers = []
        for stream, factor in zip(streams, self._time_factors(len(streams)), strict=True):
            check_offsets(buffer, [stream.footprint - 1] if stream.lines is None else stream.lines)
            limits.check_stream(self.card, stream)
            slices = None if stream.lines is None else np.unique(self._slices(buffer, stream.lines))
            moved = stream.footprint * stream.passes
            cycles = moved / throughput.bytes_per_cycle(self.blueprint, stream, slices) * factor
            transfers.append(Transfer(moved, round(cycles), round(1000 * cycles / self.card.sm_clock_mhz)))
            # Streams are not simulated line by line. One that overflows L2 empties it.
            if stream.op is not Op.SHARED and throughput.l2_load(self.blueprint, stream) > 1:
                self._live_caches = None
        return transfers

    def pointer_chase(self, op: Op, length: int) -> int:
        latencies = self.blueprint.latencies
        hit = (latencies.shared if op is Op.SHARED else latencies.l1) - latencies.overhead
        return round(latencies.overhead + length * hit)

    def working_set_excess(
        self, buffer: Buffer, basis: Sequence[int], lines: int, carve_out: int | None
    ) -> int:
        order = np.arange(lines)
        program = Program(span(basis[: int(lines).bit_length()])[order ^ order >> 1])
        program.over(Op.LOAD_L1, 0, Pace.SERIAL).over(Op.LOAD_L1, 0, Pace.TIMED)
        cycles = self._run(buffer, Batch([program]), [carve_out])
        return int(cycles.sum()) - lines * round(self.blueprint.latencies.l1)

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

    def _run(self, buffer: Buffer, batch: Batch, carve_outs: Sequence[int | None]) -> NDArray[np.uint16]:
        """Returns the timed latencies of all programs, joined."""
        l1, cycles = self.blueprint.l1, [np.empty(0, np.uint16)]
        capacities = {size: l1.data_bytes(size) // LINE // l1.slices for size in set(carve_outs)}
        for programs, capacity in self._groups(batch, [capacities[size] for size in carve_outs]):
            steps = slice(batch.step_starts[programs.start], batch.step_starts[programs.stop])
            accesses = self._simulate(buffer, batch, steps, capacity)
            if accesses.timed.any():
                lengths = np.bincount(batch.program[steps] - programs.start, batch.count[steps])
                cycles.append(self._time(buffer, accesses, starts_of(lengths.astype(np.int64))))
        return np.concatenate(cycles)

    def _groups(self, batch: Batch, capacities: Sequence[int]) -> Iterator[tuple[slice, int | None]]:
        """Yields runs of programs that cannot see each other's lines in L1, and so can be simulated as one.

        With each comes the capacity of an L1 slice, or None if no program of the run fills L1.
        """
        fills = batch.total(self._fills_l1[batch.op]).tolist()
        peeks = batch.total(batch.op == Operator.PEEK).tolist()
        lengths = batch.total(batch.count).tolist()
        start, length, capacity, filled = 0, 0, None, set[int]()
        for at, sms in enumerate(batch.sms_by_program()):
            resized = fills[at] and capacity not in (None, capacities[at])
            if at and (length >= BATCH or resized or peeks[at] or not filled.isdisjoint(sms)):
                yield slice(start, at), capacity
                start, length, capacity, filled = at, 0, None, set()
            length += lengths[at]
            if fills[at]:
                capacity = capacities[at]
                filled.update(sms)
        yield slice(start, len(batch)), capacity

    def _simulate(self, buffer: Buffer, batch: Batch, steps: slice, l1_capacity: int | None) -> _Accesses:
        l1, l2, caches = self.blueprint.l1, self.blueprint.l2, self._caches()
        counts, offsets = batch.count[steps], batch.offsets(steps)
        ops, sms = (column[steps].astype(np.int16).repeat(counts) for column in (batch.op, batch.sm))
        slices, served = np.empty(len(ops), np.int16), np.empty(len(ops), np.uint8)
        caches.start_launch(l1_capacity or 0)
        for part in batches(len(ops)):
            addresses = physical(buffer, offsets[part])
            homes = slices[part] = l2.route(addresses).astype(np.int64)
            sets = l2.set_index(addresses)
            copy_sets = l2.copy_set_index(addresses) if l2.copy_set_index else sets
            readers = self.blueprint.sm_partition.take(sms[part])
            served[part] = caches.access(
                ops[part],
                sms[part],
                addresses,
                0 if l1_capacity is None else l1.index(buffer.address + offsets[part]),
                homes * l2.sets + sets,
                np.maximum(l2.copy_table.take(readers * len(l2.slice_fbp) + homes) * l2.sets + copy_sets, -1),
                readers != l2.slice_partition.take(homes),
            )
        return _Accesses(ops, sms, offsets, slices, served, batch.timed[steps].repeat(counts))

    def _time(self, buffer: Buffer, accesses: _Accesses, program_starts: Ints) -> NDArray[np.uint16]:
        noise, timed = self.blueprint.noise, slice(None) if accesses.timed.all() else accesses.timed
        ops, sms, slices = accesses.ops[timed], accesses.sms[timed], accesses.slices[timed]
        delays = self._rng.normal(0, noise.cycles, len(ops))
        delays[self._rng.random(len(ops)) < noise.outliers] += _OUTLIER_CYCLES
        if tlbs := self.blueprint.tlbs:
            penalties, addresses = np.zeros(len(accesses.ops)), buffer.address + accesses.offsets
            for at in np.flatnonzero(np.diff(program_starts) > min(tlb.entries // tlb.sets for tlb in tlbs)):
                own = slice(program_starts[at], program_starts[at + 1])
                penalties[own] = translation_cycles(tlbs, addresses[own])
            delays += penalties[timed]
        cycles = self._timing.cycles(ops, sms, slices, accesses.served[timed], delays)
        if (peeks := ops == Operator.PEEK).any():
            values = np.array(_peeked_values(accesses, buffer.address, self._words))
            cycles[peeks] = values[accesses.timed[accesses.ops == Operator.PEEK]]
        return cycles

    @cached_property
    def _fills_l1(self) -> NDArray[np.bool_]:
        """For each operation, whether it brings its line into L1."""
        filling = [int(op) for op, effect in self.blueprint.rules.l1_effects if effect & L1Effect.FILLS]
        return np.isin(np.arange(max(Operator) + 1), filling)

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

    def _time_factors(self, count: int) -> NDArray[np.float64]:
        """Returns the factors by which noise changes the times of whole kernels. An outlier doubles one."""
        noise = self.blueprint.noise
        return self._rng.normal(1, noise.share, count) + (self._rng.random(count) < noise.outliers)
