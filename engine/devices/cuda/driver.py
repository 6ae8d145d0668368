"""Asks the CUDA driver about its cards."""

import hashlib
import uuid
from collections.abc import Iterable
from functools import cache

import cupy
import cupy.cuda  # fails if two CuPys, one removed, have left an empty package

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.record import Scalar
from gematlas.engine.devices.cuda.nvml import Nvml
from gematlas.engine.devices.device import DeviceError

_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100


def cards() -> list[Card]:
    runtime = cupy.cuda.runtime
    try:
        return [describe(index) for index in range(runtime.getDeviceCount())]
    except runtime.CUDARuntimeError as error:
        raise DeviceError(_diagnosis(error.status, runtime.driverGetVersion(), str(error))) from error


def _diagnosis(status: int, driver_version: int, text: str) -> str:
    if driver_version == 0:
        return "No NVIDIA driver was found. Install one (580 or later), or check that `nvidia-smi` runs."
    if status == _INSUFFICIENT_DRIVER:
        return (
            f"The NVIDIA driver supports only CUDA {_dotted(driver_version)}. Update it to 580 or later, "
            "or install GemAtlas with the `cuda12` extra in place of `cuda13`."
        )
    if status == _NO_DEVICE:
        return "The NVIDIA driver sees no GPU. Check `nvidia-smi`, and that CUDA_VISIBLE_DEVICES hides none."
    return f"CUDA cannot start ({text}). Check that `nvidia-smi` runs."


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def describe(index: int) -> Card:
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    attributes = cupy.cuda.Device(index).attributes
    return Card(
        name=properties["name"].decode(),
        identity=hashlib.sha256(_uuid(index).bytes).hexdigest()[:12],
        simulated=False,
        compute_capability=(properties["major"], properties["minor"]),
        sms=properties["multiProcessorCount"],
        l2_bytes=properties["l2CacheSize"],
        memory_bytes=properties["totalGlobalMem"],
        memory_bus_bits=properties["memoryBusWidth"],
        sm_clock_mhz=attributes["ClockRate"] // 1000,
        memory_clock_mhz=attributes["MemoryClockRate"] // 1000,
        shared_bytes_per_sm=properties["sharedMemPerMultiprocessor"],
        shared_bytes_per_block=properties["sharedMemPerBlockOptin"],
        registers_per_sm=properties["regsPerMultiprocessor"],
        threads_per_sm=properties["maxThreadsPerMultiProcessor"],
        blocks_per_sm=properties["maxBlocksPerMultiProcessor"],
        persisting_l2_bytes=properties["persistingL2CacheMaxSize"],
    )


def _uuid(index: int) -> uuid.UUID:
    """Returns the UUID of the card, or of the MIG instance if the device is one."""
    from cuda.bindings import driver

    driver.cuInit(0)
    # Before CUDA 13, the plain call gives all instances of a card the card's own UUID.
    read = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    return uuid.UUID(bytes=bytes(read(driver.cuDeviceGet(index)[1])[1].bytes))


@cache
def nvml(index: int) -> Nvml:
    return Nvml(_uuid(index))


def under_mps(index: int) -> bool:
    from cuda.bindings import driver

    attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MPS_ENABLED
    status, enabled = driver.cuDeviceGetAttribute(attribute, driver.cuDeviceGet(index)[1])
    return status == 0 and bool(enabled)


def conditions(index: int, own_contexts: int = 0, throttles: Iterable[str] = ()) -> dict[str, Scalar]:
    """Returns the card's versions, clocks, sharing and throttling, without creating a context.

    `throttles` are causes that were seen earlier. If NVML is missing, what only it knows is left out.
    """
    library = nvml(index)
    found: dict[str, Scalar] = {
        "cuda": _dotted(cupy.cuda.runtime.driverGetVersion()),
        "cupy": cupy.__version__,
        **library.versions_and_clocks(),
        "mig": library.mig or "MIG" in cupy.cuda.runtime.getDeviceProperties(index)["name"].decode().split(),
        "mps": under_mps(index),
    }
    if (processes := library.processes()) is not None:
        found["other_processes"] = max(0, processes - own_contexts)
    if (present := library.throttles()) is not None:
        found["throttled"] = " and ".join(sorted(present.union(throttles)))
    return found
