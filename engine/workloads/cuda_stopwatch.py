"""Runs a workload's case on a card, between clock stamps and with cold caches."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.cuda.device import CudaDevice
from gematlas.engine.devices.cuda.launcher import address, upload, zeros
from gematlas.engine.devices.cuda.sass import Instruction
from gematlas.engine.workloads.case import Case, Values
from gematlas.engine.workloads.machine_code import listing, machine_code
from gematlas.engine.workloads.workload import TIMING_FILE, read_source

_SWEEP_PER_L2 = 4
_SWEEP_THREADS = 1024
_VECTOR = 16
_STAMPS = 4
"""The first stamp only loads its own code.

The second and third enclose nothing, and the last two the workload.
"""

_Launches = list[Callable[[], None]]


class CudaStopwatch:
    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        self._launcher, self._sms = device.launcher, device.card.sms
        self._modules: dict[str, Any] = {}

    def prepare(self, source: str) -> None:
        machine_code(source, self._launcher.architecture)

    def disassemble(self, source: str) -> dict[str, list[Instruction]]:
        return listing(source, self._launcher.architecture)

    def time(
        self, source: str, case: Case, runs: int, in_graph: bool
    ) -> tuple[NDArray[np.int64], dict[str, Values]]:
        with self._launcher.active():
            arena, image = _arena(case), upload(case.arena(), np.uint8)
            stamps = zeros((runs, _STAMPS, self._sms, 2), np.int64)
            stamp = partial(self._kernel(read_source(TIMING_FILE), "stamp"), (self._sms,), (1,))
            sweeps, launches = self._sweeps, self._launches(source, case, arena)
            cupy.cuda.runtime.deviceSynchronize()
            with cupy.cuda.Stream(non_blocking=True) as stream:
                if in_graph:
                    stream.begin_capture()
                for run in stamps:
                    arena.data.copy_from_device_async(image.data, image.nbytes, stream)
                    marks: _Launches = [partial(stamp, (slots,)) for slots in run]
                    for launch in sweeps + marks[:-1] + launches + marks[-1:]:
                        launch()
                if in_graph:
                    graph = stream.end_capture()
                    graph.launch(stream)
                stream.synchronize()
            return np.asarray(stamps.get()[:, 1:]), case.outputs(arena.get())

    def run(self, source: str, case: Case, runs: int) -> None:
        with self._launcher.active():
            arena, image = _arena(case), case.arena()
            launches = self._launches(source, case, arena)
            for _ in range(runs):
                arena.set(image)
                for launch in launches:
                    launch()
            cupy.cuda.runtime.deviceSynchronize()

    @cached_property
    def _sweeps(self) -> _Launches:
        code, data = (self._kernel(read_source(TIMING_FILE), name) for name in ("sweep_code", "sweep_data"))
        swept = zeros(_SWEEP_PER_L2 * self.device.card.l2_bytes, np.uint8)
        return [
            partial(code, (self._sms,), (1,), (swept, np.float32(0))),
            partial(data, (2 * self._sms,), (_SWEEP_THREADS,), (swept, np.uint32(swept.nbytes // _VECTOR))),
        ]

    def _launches(self, source: str, case: Case, arena: Any) -> _Launches:
        """Prepares the case's launches, and fills its constants."""
        runtime = cupy.cuda.runtime
        for symbol, values in case.constants.items():
            host, start = np.ascontiguousarray(values), self._module(source).get_global_var(symbol)
            runtime.memcpy(start, host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice)
        launches: _Launches = []
        for each in case.launches:
            arguments = tuple(
                address(arena, case.offsets[value]) if isinstance(value, str) else value
                for value in each.arguments
            )
            kernel = self._kernel(source, each.kernel)
            launches.append(partial(kernel, each.grid, each.block, arguments, shared_mem=each.shared))
        return launches

    def _kernel(self, source: str, name: str) -> Any:
        return self._module(source).get_function(name)

    def _module(self, source: str) -> Any:
        if source not in self._modules:
            self._modules[source] = cupy.cuda.function.Module()
            self._modules[source].load(machine_code(source, self._launcher.architecture))
        return self._modules[source]


def _arena(case: Case) -> Any:
    """Allocates from the driver and not from CuPy's pool, so that the arena starts on a page of its own."""
    memory = cupy.cuda.Memory(case.arena_bytes + PAGE)
    return cupy.ndarray(case.arena_bytes, np.uint8, cupy.cuda.MemoryPointer(memory, -memory.ptr % PAGE))
