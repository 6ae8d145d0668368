"""Runs a workload's case on a card, between clock stamps and with cold caches."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.units import PAGE
from gematlas.engine.devices.cuda.compiler import build
from gematlas.engine.devices.cuda.device import CudaDevice
from gematlas.engine.devices.cuda.launcher import address, upload, zeros
from gematlas.engine.workloads.case import Case, Values
from gematlas.engine.workloads.workload import read_source

_SWEEP_PER_L2 = 4
_SWEEP_THREADS = 1024
_VECTOR = 16
_STAMPS = 4
"""The first only brings the stamp's code in. Two have nothing between them, and two the workload."""


class CudaStopwatch:
    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        self._launcher, self._sms = device.launcher, device.card.sms
        self._modules: dict[str, Any] = {}
        self._swept = None

    def prepare(self, source: str) -> None:
        """Compiles ahead of time. Threads may call it."""
        build(source, self._launcher.architecture)

    def time(self, source: str, case: Case, runs: int) -> tuple[NDArray[np.int64], dict[str, Values]]:
        """Stamps by run, stamp, SM and (cycles, ns), and the outputs of the last run."""
        with self._launcher.active():
            arena, module = self._place(case), self._load(source, case)
            image, stamps = upload(case.arena(), np.uint8), zeros((runs, _STAMPS, self._sms, 2), np.int64)
            timing = self._load(read_source("timing"))
            swept = self._sweep_buffer()
            cupy.cuda.runtime.deviceSynchronize()
            # In a graph, the host has no part in when a launch starts.
            with cupy.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                for run in stamps:
                    arena.data.copy_from_device_async(image.data, image.nbytes, stream)
                    self._sweep(timing, swept)
                    for slots in run[:-1]:
                        self._stamp(timing, slots)
                    _launch(module, case, arena)
                    self._stamp(timing, run[-1])
                graph = stream.end_capture()
                graph.launch(stream)
                stream.synchronize()
            return np.asarray(stamps.get()[:, 1:]), case.outputs(arena.get())

    def run(self, source: str, case: Case, runs: int) -> None:
        """Launches nothing but the case's own kernels, for a profiler."""
        with self._launcher.active():
            arena, module, image = self._place(case), self._load(source, case), case.arena()
            for _ in range(runs):
                arena.set(image)
                _launch(module, case, arena)
            cupy.cuda.runtime.deviceSynchronize()

    def _place(self, case: Case) -> Any:
        """Straight from the driver, so that it starts on a page."""
        memory = cupy.cuda.Memory(case.arena_bytes + PAGE)
        return cupy.ndarray(case.arena_bytes, np.uint8, cupy.cuda.MemoryPointer(memory, -memory.ptr % PAGE))

    def _load(self, source: str, case: Case | None = None) -> Any:
        if source not in self._modules:
            self._modules[source] = cupy.cuda.function.Module()
            self._modules[source].load(build(source, self._launcher.architecture).cubin)
        module = self._modules[source]
        for symbol, values in case.constants.items() if case else ():
            host, runtime = np.ascontiguousarray(values), cupy.cuda.runtime
            runtime.memcpy(
                module.get_global_var(symbol), host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice
            )
        return module

    def _sweep_buffer(self) -> Any:
        if self._swept is None:
            self._swept = zeros(_SWEEP_PER_L2 * self._launcher.card.l2_bytes, np.uint8)
        return self._swept

    def _sweep(self, timing: Any, swept: Any) -> None:
        timing.get_function("sweep_code")((self._sms,), (1,), (swept, np.float32(0)))
        vectors = np.uint32(swept.nbytes // _VECTOR)
        timing.get_function("sweep_data")((2 * self._sms,), (_SWEEP_THREADS,), (swept, vectors))

    def _stamp(self, timing: Any, slots: Any) -> None:
        timing.get_function("stamp")((self._sms,), (1,), (slots,))


def _launch(module: Any, case: Case, arena: Any) -> None:
    for each in case.launches:
        arguments = tuple(
            address(arena, case.offsets[value]) if isinstance(value, str) else value
            for value in each.arguments
        )
        module.get_function(each.kernel)(each.grid, each.block, arguments, shared_mem=each.shared)
