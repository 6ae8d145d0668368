"""Opens an allocation that another process has shared through a CUDA IPC handle."""

from collections.abc import Iterator
from contextlib import contextmanager

import cupy

from gematlas.engine.devices.device import Buffer, DeviceError


@contextmanager
def opened_allocation(index: int, handle: bytes, size: int) -> Iterator[Buffer]:
    runtime = cupy.cuda.runtime
    with cupy.cuda.Device(index):
        try:
            address = runtime.ipcOpenMemHandle(handle)
        except runtime.CUDARuntimeError as error:
            raise DeviceError(f"the program's memory could not be opened ({error})") from error
        try:
            yield Buffer(address, size)
        finally:
            runtime.ipcCloseMemHandle(address)
