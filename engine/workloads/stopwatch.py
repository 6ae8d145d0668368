"""The interface through which workloads run on a card."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.devices.cuda.sass import Instruction
from gematlas.engine.devices.device import Device
from gematlas.engine.devices.opening import open_device
from gematlas.engine.workloads.case import Case, Values, WorkloadError


class Stopwatch(Protocol):
    @property
    def device(self) -> Device: ...

    def prepare(self, source: str) -> None:
        """Compiles a source ahead of time. It is thread-safe."""

    def disassemble(self, source: str) -> dict[str, list[Instruction]]:
        """Returns the machine code of each kernel. It is thread-safe."""

    def time(
        self, source: str, case: Case, runs: int, in_graph: bool
    ) -> tuple[NDArray[np.int64], dict[str, Values]]:
        """Returns the stamps that `gaps` takes, and the outputs of the last run."""

    def run(self, source: str, case: Case, runs: int) -> None:
        """Launches nothing but the case's own kernels, for a profiler."""


def open_stopwatch(name: str) -> Stopwatch:
    if name.strip().lower().startswith("twin"):
        raise WorkloadError("A twin cannot run workloads, and never stands in for a card. Give cuda:N.")
    device = open_device(name)
    from gematlas.engine.devices.cuda.device import CudaDevice
    from gematlas.engine.workloads.cuda_stopwatch import CudaStopwatch

    assert isinstance(device, CudaDevice)
    return CudaStopwatch(device)


def prepare(stopwatch: Stopwatch, sources: Iterable[str]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(stopwatch.prepare, dict.fromkeys(sources)))
