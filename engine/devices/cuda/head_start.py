"""Creates the CUDA context and compiles the first kernels, while Python is still loading the probes."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from gematlas.engine.devices.cuda import kernels

FIRST_FILES = ("fill", "stream", "watch", "clocks", "latency_map", "contention", "program", "pointer_chase")
"""These are files of kernels/, in the order in which a run needs them."""


def head_start(device: str) -> None:
    """This only saves time. Whatever fails here fails again, and is reported, when the device is opened."""
    if card := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", device):
        threading.Thread(target=_prepare, args=[int(card[1] or 0)], name="head start").start()


def _prepare(index: int) -> None:
    with suppress(ImportError, RuntimeError, TypeError):
        from cuda.bindings import driver

        driver.cuInit(0)
        card, names = driver.cuDeviceGet(index)[1], driver.CUdevice_attribute
        major = driver.cuDeviceGetAttribute(names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card)[1]
        minor = driver.cuDeviceGetAttribute(names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card)[1]
        with ThreadPoolExecutor(len(FIRST_FILES), "compiler") as pool:
            for file in FIRST_FILES:
                pool.submit(kernels.build_audited, file, 10 * major + minor)
            # CuPy uses the card's primary context, and so finds it ready.
            driver.cuDevicePrimaryCtxRetain(card)
