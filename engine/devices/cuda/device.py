"""The Device interface on a real card."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import cupy
import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.units import GIB, KIB, LINE, PAGE, SECTOR
from gematlas.engine.devices import limits
from gematlas.engine.devices.cold_pairs import PairJob, PairTimes
from gematlas.engine.devices.cuda import aliasing, driver
from gematlas.engine.devices.cuda.cold_pairs import time_pairs
from gematlas.engine.devices.cuda.compiler import nvrtc_version
from gematlas.engine.devices.cuda.constant_caches import CudaConstantCaches
from gematlas.engine.devices.cuda.kernels import (
    BASIS_VECTORS,
    CACHE_CONTROL_FROM,
    CHASE_UNROLL,
    CLUSTER_MEMBERS,
    CLUSTERS_FROM,
    require_supported,
)
from gematlas.engine.devices.cuda.launcher import Launcher, address, upload, zeros
from gematlas.engine.devices.cuda.packing import pack
from gematlas.engine.devices.cuda.watch import Watch
from gematlas.engine.devices.device import (
    STREAM_BLOCK,
    STREAM_ROUND,
    Buffer,
    Stream,
    Transfer,
    UnsupportedError,
    check_offsets,
    check_pair_jobs,
    checked_batch,
)
from gematlas.engine.devices.program import Program

_THREADS = 1024
_VECTOR = 16
_WARP_PAIR = 64
_CONTENDING_WARP_PAIRS = 256
"""This counts the whole card. So many atomics take ten times as long as one, which shows contention."""
_STREAM_SHARED_BYTES = 32 * KIB
# These keep a launch near a tenth of a second, far from a display watchdog's limit.
_ACCESSES_PER_LAUNCH = 300_000
_PAIRS_PER_LAUNCH = 2048
_CLUSTERS = 2048
_PERSISTING_L2_LIMIT = 6


class CudaDevice:
    def __init__(self, index: int) -> None:
        self.card = driver.describe(index)
        require_supported(self.card)
        self.launcher = Launcher(index, self.card)
        self._watch = Watch(self.launcher)

    @cached_property
    def page_bytes(self) -> int:
        return aliasing.page_bytes(self.launcher.index)

    @cached_property
    def constant_caches(self) -> CudaConstantCaches:
        return CudaConstantCaches(self.launcher)

    def supports(self, op: Op) -> bool:
        return not op.controls_cache or self.launcher.architecture >= CACHE_CONTROL_FROM

    def conditions(self) -> dict[str, Scalar]:
        return {**self._watch.conditions(), "nvrtc": nvrtc_version(), "page_bytes": self.page_bytes}

    def disturbance(self) -> str:
        return self._watch.disturbance()

    def take_sass(self) -> dict[str, str]:
        ran, self.launcher.ran = self.launcher.ran, {}
        return ran

    def allocate(self, size: int) -> Buffer:
        with self.launcher.active():
            if size > GIB:
                # Idle blocks of CuPy's pool would push a long run higher up in physical memory.
                cupy.get_default_memory_pool().free_all_blocks()
            alignment = max(PAGE, self.page_bytes)
            memory = self.launcher.allocate(size + alignment)
            start = memory.ptr + -memory.ptr % alignment
            self.launcher.fill(start, size)
        return Buffer(start, size, memory, self.page_bytes)

    def clocks(self) -> NDArray[np.int64]:
        with self.launcher.active(), self.launcher.controls(1) as (control,):
            out = zeros(self.card.sms, np.int64)
            self._launch_alone("clocks", 1, (control, out))
            return np.asarray(out.get())

    def latency_map(
        self, buffer: Buffer, offsets: NDArray[np.int64], sms: NDArray[np.int64], op: Op, repeats: int
    ) -> NDArray[np.float32]:
        check_offsets(buffer, offsets)
        latencies = np.empty((len(sms), len(offsets)), np.float32)
        step = max(1, _ACCESSES_PER_LAUNCH // (repeats + 2))
        with self.launcher.active():
            rows = upload(self._ranks(sms), np.int32)
            for start in range(0, len(offsets), step):
                part = upload(offsets[start : start + step], np.uint64)
                out = zeros((len(sms), len(part)), np.float32)
                with self.launcher.controls(1) as (control,):
                    arguments = (control, np.uint64(buffer.address), part, np.uint32(len(part)), rows)
                    self._launch_alone("latency_map", 1, (*arguments, *_words(len(sms), op, repeats), out))
                latencies[:, start : start + step] = out.get()
        return latencies

    def run(
        self, buffer: Buffer, programs: Sequence[Program], *, concurrent: bool = False
    ) -> list[NDArray[np.uint16]]:
        if not programs:
            return []
        batch = checked_batch(self, buffer, programs)
        limits.check_batch(self.card, batch)
        packed = pack(batch, self.card, concurrent)
        with self.launcher.active():
            kernel = self.launcher.kernel("program")
            words = upload(packed.words, np.uint32)
            jobs = upload([wave.jobs for wave in packed.waves], np.uint32)
            out = zeros(int(packed.result_ends[-1]) + 1, np.uint16)
            with self.launcher.controls(len(packed.waves)) as controls:
                for row, (wave, control) in enumerate(zip(packed.waves, controls, strict=True)):
                    arguments = (
                        control,
                        np.uint64(buffer.address),
                        words,
                        address(jobs, row * self.card.sms),
                        out,
                    )
                    kernel.launch(self.card.sms, _THREADS, arguments, wave.shared_bytes, wave.carve_out)
            return np.split(out.get(), packed.result_ends)[:-1]

    def contention(self, buffer: Buffer, pairs: NDArray[np.int64]) -> NDArray[np.int32]:
        check_offsets(buffer, pairs)
        starts = range(0, len(pairs), _PAIRS_PER_LAUNCH)
        threads = min(_THREADS, _WARP_PAIR * -(-_CONTENDING_WARP_PAIRS // self.card.sms))
        with self.launcher.active(), self.launcher.controls(len(starts)) as controls:
            offsets, out = upload(pairs, np.uint64), zeros(len(pairs), np.int32)
            for start, control in zip(starts, controls, strict=True):
                count = min(_PAIRS_PER_LAUNCH, len(pairs) - start)
                arguments = (
                    control,
                    np.uint64(buffer.address),
                    address(offsets, 2 * start),
                    *_words(count, 0),
                )
                self._launch_alone("contention", threads, (*arguments, address(out, start)))
            return np.asarray(out.get())

    def cold_pairs(self, buffer: Buffer, jobs: Sequence[PairJob], repeats: int) -> list[PairTimes]:
        check_pair_jobs(self, buffer, jobs)
        for job in jobs:
            limits.check_pair_job(self.card, job, repeats)
        return time_pairs(self.launcher, buffer, jobs, repeats)

    def stream(self, buffer: Buffer, streams: Sequence[Stream]) -> list[Transfer]:
        if self._watch.sealing and len(streams) > 1:
            # Repeats follow each other, so one burst inside a call could disturb most of them unseen.
            return [done for stream in streams for done in self.stream(buffer, [stream])]
        moved = []
        with self.launcher.active(), self.launcher.controls(len(streams)) as controls:
            ranks = upload([self._ranks(stream.sms) for stream in streams], np.int32)
            out = zeros((len(streams), self.card.sms, 2), np.int64)
            listed = {
                stream: upload(stream.lines // LINE, np.uint32)
                for stream in streams
                if stream.lines is not None
            }
            for row, (stream, control) in enumerate(zip(streams, controls, strict=True)):
                check_offsets(buffer, [stream.footprint - SECTOR] if stream.lines is None else stream.lines)
                limits.check_stream(self.card, stream)
                block = STREAM_BLOCK * len(stream.sms)
                round_bytes = STREAM_ROUND * len(stream.sms)
                warm, rounds = (-(-n * stream.footprint // round_bytes) for n in (stream.warm, stream.passes))
                moved.append(rounds * round_bytes)
                arguments = (
                    control,
                    np.uint64(buffer.address),
                    listed.get(stream, np.uint64(0)),
                    address(ranks, row * self.card.sms),
                    *_words(stream.footprint // _VECTOR, block % stream.footprint // _VECTOR, warm, rounds),
                    address(out, row * self.card.sms * 2),
                )
                shared = _STREAM_SHARED_BYTES if stream.op is Op.SHARED else _VECTOR
                kernel = self.launcher.kernel(_stream_kernel(stream))
                kernel.launch(self.card.sms, _THREADS, arguments, shared, stream.carve_out)
            slowest = out.get().max(axis=1).tolist()
        return [Transfer(count, *times) for count, times in zip(moved, slowest, strict=True)]

    def pointer_chase(self, op: Op, length: int) -> int:
        if length % CHASE_UNROLL:
            raise ValueError(f"the length of a pointer chase must be a multiple of {CHASE_UNROLL}")
        with self.launcher.active():
            pointer, out = zeros(1, np.uint64), zeros(1, np.uint32)
            pointer.set(np.array([address(pointer)]))
            arguments = (pointer, *_words(op, length // CHASE_UNROLL), out)
            self.launcher.kernel("pointer_chase").launch(1, 1, arguments, _VECTOR)
            return int(out.get()[0])

    def working_set_excess(
        self, buffer: Buffer, basis: Sequence[int], lines: int, carve_out: int | None
    ) -> int:
        check_offsets(buffer, np.bitwise_or.reduce(basis))
        vectors = np.zeros(1, [("vectors", np.uint32, BASIS_VECTORS)])
        vectors["vectors"][0, : len(basis)] = basis
        with self.launcher.active():
            out = zeros(1, np.int32)
            arguments = (np.uint64(buffer.address), vectors, *_words(lines, 0), out)
            self.launcher.kernel("working_set").launch(1, 1, arguments, 0, carve_out)
            return int(out.get()[0])

    def alias(self, span: int, starts: Sequence[int], chunk: int) -> Buffer:
        with self.launcher.active():
            cupy.cuda.runtime.deviceSynchronize()  # also makes the context current
            buffer = aliasing.alias(self.launcher.index, span, starts, chunk)
            self.launcher.fill(buffer.address + int(starts[0]), chunk)
        return buffer

    def cluster_loads(self) -> NDArray[np.int32]:
        if self.launcher.architecture < CLUSTERS_FROM:
            raise UnsupportedError("this card has no distributed shared memory")
        shape = (_CLUSTERS, CLUSTER_MEMBERS)
        with self.launcher.active():
            sms, out = zeros(shape, np.int32), zeros((*shape, CLUSTER_MEMBERS), np.int32)
            self.launcher.kernel("cluster").launch(sms.size, 1, (sms, out), self.card.shared_bytes_per_block)
            members, cycles = sms.get(), out.get()
        return np.stack(np.broadcast_arrays(members[:, :, None], members[:, None], cycles), -1).reshape(-1, 3)

    @contextmanager
    def set_aside(self, size: int) -> Iterator[int]:
        if not self.card.persisting_l2_bytes:
            raise UnsupportedError("this card cannot set L2 aside for persisting lines")
        from cuda.bindings.driver import cuCtxResetPersistingL2Cache

        runtime = cupy.cuda.runtime
        with self.launcher.active():
            before = runtime.deviceGetLimit(_PERSISTING_L2_LIMIT)
            runtime.deviceSetLimit(_PERSISTING_L2_LIMIT, min(size, self.card.persisting_l2_bytes))
            try:
                yield runtime.deviceGetLimit(_PERSISTING_L2_LIMIT)
            finally:
                cuCtxResetPersistingL2Cache()
                runtime.deviceSetLimit(_PERSISTING_L2_LIMIT, before)

    def _ranks(self, sms: NDArray[np.int64]) -> NDArray[np.int32]:
        ranks = np.full(self.card.sms, -1, np.int32)
        ranks[sms] = np.arange(len(sms))
        return ranks

    def _launch_alone(self, name: str, threads: int, arguments: Sequence[object]) -> None:
        """Launches with so much shared memory that no SM can take two blocks."""
        self.launcher.kernel(name).launch(self.card.sms, threads, arguments, self.card.shared_bytes_per_block)


def _words(*values: int) -> tuple[np.uint32, ...]:
    return tuple(np.uint32(value) for value in values)


def _stream_kernel(stream: Stream) -> str:
    if stream.op is Op.SHARED:
        return "stream_store_shared" if stream.writes_shared else "stream_load_shared"
    if stream.lines is not None:
        return {Op.LOAD: "stream_load_lines"}[stream.op]
    return {Op.LOAD: "stream_load", Op.LOAD_L1: "stream_load_l1", Op.STORE: "stream_store"}[stream.op]
