"""The driver's virtual memory interface: its page size, and ranges that map one chunk many times."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from cuda.bindings import driver

from gematlas.atlas_data.util.units import PAGE, format_bytes
from gematlas.engine.devices.device import Buffer, UnsupportedError


def _device_memory(index: int) -> Any:
    properties = driver.CUmemAllocationProp()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = index
    return properties


def page_bytes(index: int) -> int:
    """Returns the granularity at which the driver maps memory, or 2 MiB if it lacks this interface."""
    minimum = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    status, size = driver.cuMemGetAllocationGranularity(_device_memory(index), minimum)
    return int(size) if status == 0 else PAGE


def alias(index: int, span: int, starts: Sequence[int], chunk: int) -> Buffer:
    """Maps one chunk at each start, for as long as the buffer lives. The card's context must be current."""

    def call(function: str, *arguments: Any) -> Any:
        status, *results = getattr(driver, function)(*arguments)
        if status != 0:
            raise UnsupportedError(
                f"the driver cannot map a virtual range of {format_bytes(span)} ({function}: {status.name})"
            )
        return results[0] if results else None

    access = driver.CUmemAccessDesc()
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    access.location.type, access.location.id = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, index
    with ExitStack() as undo:
        base = int(call("cuMemAddressReserve", span, chunk, 0, 0))
        undo.callback(driver.cuMemAddressFree, base, span)
        memory = call("cuMemCreate", chunk, _device_memory(index), 0)
        undo.callback(driver.cuMemRelease, memory)
        # Setting the access of many adjacent mappings takes little longer than that of one.
        ordered = np.sort(starts)
        for run in np.split(ordered, 1 + np.flatnonzero(np.diff(ordered) != chunk)):
            for start in run.tolist():
                call("cuMemMap", base + start, chunk, 0, memory, 0)
                undo.callback(driver.cuMemUnmap, base + start, chunk)
            call("cuMemSetAccess", base + int(run[0]), len(run) * chunk, [access], 1)
        buffer = Buffer(base, span, page_bytes=page_bytes(index))
        weakref.finalize(buffer, undo.pop_all().close)
    return buffer
