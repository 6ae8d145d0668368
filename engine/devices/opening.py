"""Finds and opens devices by the names that users give them."""

import warnings

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.conditions import cautions
from gematlas.atlas_data.store.atlas_files import load
from gematlas.engine.devices.cuda.compiler import INSTALL_HINT
from gematlas.engine.devices.cuda.kernels import require_supported
from gematlas.engine.devices.device import Device, DeviceError


def open_device(name: str) -> Device:
    """Opens `cuda:N`, a card, or `twin:ATLAS`, a simulation of the card that the atlas describes."""
    kind, _, which = name.strip().partition(":")
    if kind.lower() == "twin" and which:
        from gematlas.engine.devices.twin import Twin
        from gematlas.engine.devices.twin.from_atlas import blueprint_of

        return Twin(blueprint_of(load(which)))
    if kind.lower() == "cuda" and (which.isdecimal() or not which):
        index, count = int(which or 0), len(cuda_cards())
        if index >= count:
            raise DeviceError(f"There is no {name}: the cards are cuda:0 to cuda:{count - 1}.")
        from gematlas.engine.devices.cuda.device import CudaDevice

        return CudaDevice(index)
    raise DeviceError(f"{name!r} is not a device. Give cuda:N or twin:ATLAS; `gematlas devices` lists them.")


def cuda_cards() -> list[Card]:
    """Returns the visible cards. If there is none, the error says why and what to do."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CuPy's own advice would bury ours
            from gematlas.engine.devices.cuda import driver
    except ImportError as error:
        raise DeviceError(f"CuPy, which launches the probes, cannot be loaded. {INSTALL_HINT}") from error
    return driver.cards()


def cuda_cautions(index: int) -> list[str]:
    """Says if a card is too old, shared, throttled or a MIG instance. The card is not opened."""
    from gematlas.engine.devices.cuda import driver

    try:
        require_supported(driver.describe(index))
    except DeviceError as error:
        return [str(error)]
    return cautions(driver.conditions(index))
