"""Reads a card's state from NVML, the driver's management library, which may be missing."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

import pynvml

from gematlas.atlas_data.model.record import Scalar
from gematlas.atlas_data.util.units import MIB

# Bits of NVML's reasons for a lowered clock. Idling and clocks that an administrator chose are no throttling.
_THROTTLES = {"the power limit": 0x4 | 0x80, "heat": 0x20 | 0x40, "a hardware slowdown": 0x8}
_UNLISTED_BYTES = 64 * MIB
"""More than the driver holds in no process's name, and less than a context takes."""
_IDLE_KB_PER_S = 1_000_000


class Nvml:
    """Each answer that the library cannot give is None, or left out."""

    def __init__(self, uuid: UUID) -> None:
        self._own = self._board = None
        self.mig = False
        _ask(pynvml.nvmlInit)
        # By UUID, since CUDA_VISIBLE_DEVICES renumbers the cards for CUDA alone.
        for kind in ("GPU", "MIG"):
            with suppress(pynvml.NVMLError):
                self._own = self._board = pynvml.nvmlDeviceGetHandleByUUID(f"{kind}-{uuid}")
                self.mig = kind == "MIG" or bool(_ask(pynvml.nvmlDeviceIsMigDeviceHandle, self._own))
                break
        if self.mig:
            # Clocks and power belong to the whole card.
            self._board = _ask(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, self._own)

    def versions_and_clocks(self) -> dict[str, Scalar]:
        found = {
            "driver": _ask(pynvml.nvmlSystemGetDriverVersion),
            "sm_clock_mhz": _ask(pynvml.nvmlDeviceGetClockInfo, self._board, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": _ask(pynvml.nvmlDeviceGetClockInfo, self._board, pynvml.NVML_CLOCK_MEM),
        }
        return {name: value for name, value in found.items() if value is not None}

    def throttles(self) -> set[str] | None:
        reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self._board)
        return None if reasons is None else {name for name, bits in _THROTTLES.items() if reasons & bits}

    def used_memory(self) -> int | None:
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self._own)
        return None if memory is None else int(memory.used)

    def processes(self) -> int | None:
        """Returns a lower bound on the processes that have the card open. A container may hide some."""
        listed = self._listed()
        return None if listed is None else len(listed) + bool(self._hides_some(listed))

    def alone(self) -> bool:
        """Returns whether just one process is listed, and holds all the memory that is in use."""
        if (
            _ask(pynvml.nvmlDeviceGetVirtualizationMode, self._board)
            == pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU
        ):
            return False  # NVML shows neither the processes nor the memory of other virtual machines.
        listed = self._listed() or []
        return len(listed) == 1 and self._hides_some(listed) is False

    def others_worked(self, since: float) -> bool:
        """Returns whether another process that still has the card open has used it since that Unix time."""
        present = {process.pid for process in self._listed() or []}
        samples = _ask(pynvml.nvmlDeviceGetProcessUtilization, self._own, int(1e6 * since)) or []
        working = {sample.pid for sample in samples if sample.smUtil} & present
        # If our own number is not among them, any one of them may be us.
        return len(working - {os.getpid()}) > (os.getpid() not in present)

    def host_copies(self) -> bool:
        """Returns whether data crosses PCIe. NVML samples for 40 ms, in which we must copy nothing."""
        ways = (pynvml.NVML_PCIE_UTIL_RX_BYTES, pynvml.NVML_PCIE_UTIL_TX_BYTES)
        rates = (_ask(pynvml.nvmlDeviceGetPcieThroughput, self._own, way) or 0 for way in ways)
        return any(rate > _IDLE_KB_PER_S for rate in rates)

    def _listed(self) -> list[Any] | None:
        computing = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self._own)
        if computing is None:
            return None
        drawing = _ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, self._own) or []
        both = {process.pid for process in computing}
        return [*computing, *(process for process in drawing if process.pid not in both)]

    def _hides_some(self, listed: list[Any]) -> bool | None:
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self._own, pynvml.nvmlMemory_v2)
        held = [process.usedGpuMemory for process in listed]
        return None if memory is None or None in held else bool(memory.used - sum(held) > _UNLISTED_BYTES)


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    if any(argument is None for argument in arguments):
        return None
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
