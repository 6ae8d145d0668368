import sys
from dataclasses import replace

import pytest

from gematlas.engine.devices.device import DeviceError
from gematlas.engine.devices.opening import cuda_cards, cuda_cautions, open_device
from tests.support.atlases import CARD


@pytest.mark.parametrize("name", ["", "gpu", "cuda:x", "cuda:-1", "twin", "twin:"])
def test_a_name_that_is_no_device_says_what_is(name):
    with pytest.raises(DeviceError, match="cuda:N or twin:ATLAS"):
        open_device(name)


def test_a_twin_is_marked_and_is_not_its_card():
    from gematlas.atlas_data import load

    card, twin = load("h100").card, open_device("twin:h100").card
    assert twin.simulated and "simulated" in twin.title
    assert twin.identity != card.identity


def test_a_card_older_than_turing_is_told_so(monkeypatch):
    pytest.importorskip("cupy")
    from gematlas.engine.devices.cuda import driver

    card = replace(CARD, name="Tesla V100", compute_capability=(7, 0))
    monkeypatch.setattr(driver, "cards", lambda: [card])
    monkeypatch.setattr(driver, "describe", lambda index: card)
    message = "Tesla V100 has compute capability 7.0, and probing needs 7.5"
    with pytest.raises(DeviceError, match=message):
        open_device("cuda:0")
    assert message in cuda_cautions(0)[0]


def test_without_cupy_the_fix_is_named(monkeypatch):
    import gematlas.engine.devices.cuda as package

    monkeypatch.delattr(package, "driver", raising=False)
    monkeypatch.delitem(sys.modules, "gematlas.engine.devices.cuda.driver", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=r"CuPy.*`cuda13` extra"):
        cuda_cards()


@pytest.mark.parametrize(
    ("status", "driver", "message"),
    [(35, 0, "No NVIDIA driver"), (35, 12040, r"only CUDA 12\.4.*`cuda12`"), (100, 13000, "sees no GPU")],
)
def test_each_fault_of_the_driver_has_its_own_message(monkeypatch, status, driver, message):
    runtime = pytest.importorskip("cupy").cuda.runtime

    def fail():
        raise runtime.CUDARuntimeError(status)

    monkeypatch.setattr(runtime, "getDeviceCount", fail)
    monkeypatch.setattr(runtime, "driverGetVersion", lambda: driver)
    with pytest.raises(DeviceError, match=message):
        cuda_cards()
