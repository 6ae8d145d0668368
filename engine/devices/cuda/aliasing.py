"""Virtual ranges far larger than the card's memory, with one chunk of it mapped here and there."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from cuda.bindings import driver

from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.devices.device import Buffer, UnsupportedError


def alias(index: int, span: int, starts: Sequence[int], chunk: int) -> Buffer:
    """Needs the card's context to be current. The mappings last as long as the buffer."""

    def call(function: str, *arguments: Any) -> Any:
        status, *results = getattr(driver, function)(*arguments)
        if status != 0:
            raise UnsupportedError(
                f"the driver cannot map a virtual range of {format_bytes(span)} ({function}: {status.name})"
            )
        return results[0] if results else None

    properties, access = driver.CUmemAllocationProp(), driver.CUmemAccessDesc()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    for place in (properties.location, access.location):
        place.type, place.id = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, index
    with ExitStack() as undo:
        base = int(call("cuMemAddressReserve", span, chunk, 0, 0))
        undo.callback(driver.cuMemAddressFree, base, span)
        memory = call("cuMemCreate", chunk, properties, 0)
        undo.callback(driver.cuMemRelease, memory)
        for start in map(int, starts):
            call("cuMemMap", base + start, chunk, 0, memory, 0)
            undo.callback(driver.cuMemUnmap, base + start, chunk)
            call("cuMemSetAccess", base + start, chunk, [access], 1)
        buffer = Buffer(base, span)
        weakref.finalize(buffer, undo.pop_all().close)
    return buffer
