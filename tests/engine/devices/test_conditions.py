"""The driver's and NVML's answers are mocked: MIG and MPS cannot be switched on in a test."""

import os
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from uuid import UUID

import pynvml
import pytest

from gematlas.atlas_data.model.conditions import cautions
from gematlas.atlas_data.util.units import GIB
from gematlas.engine.devices.device import FaultError, MemoryShortError
from tests.support.atlases import CARD

cupy = pytest.importorskip("cupy")

from cuda.bindings import driver as bindings  # noqa: E402

from gematlas.engine.devices.cuda import driver  # noqa: E402
from gematlas.engine.devices.cuda.launcher import Launcher  # noqa: E402
from gematlas.engine.devices.cuda.watch import Watch  # noqa: E402

FIRST, SECOND, INSTANCE = UUID(int=1), UUID(int=2), UUID(int=3)


def board(clock, pids=(), drawing=(), reasons=0, parent=None):
    return SimpleNamespace(
        clock=clock, pids=pids, drawing=drawing, reasons=reasons, parent=parent, hidden=0, working=()
    )


def fail(code):
    def call(*arguments):
        raise pynvml.NVMLError(code)

    return call


@pytest.fixture
def machine(monkeypatch):
    """Two cards, of which CUDA sees only the one whose UUID is `visible`, as cuda:0."""
    state = SimpleNamespace(
        visible=SECOND, name=b"Card", mps=0, virtual=0, kb_per_s=(0, 0), second=board(1755)
    )
    known = {
        f"GPU-{FIRST}": board(1111, pids=(7, 8, 9), reasons=0x20),
        f"GPU-{SECOND}": state.second,
        f"MIG-{INSTANCE}": board(None, pids=(5,), parent=state.second),
    }

    def listed(pids):
        return [SimpleNamespace(pid=pid, usedGpuMemory=GIB, smUtil=50) for pid in pids]

    answers = {
        "Init": lambda: None,
        "SystemGetDriverVersion": lambda: "580.1",
        "DeviceGetHandleByUUID": lambda name: known.get(name) or fail(pynvml.NVML_ERROR_NOT_FOUND)(),
        "DeviceIsMigDeviceHandle": lambda handle: handle.parent is not None,
        "DeviceGetDeviceHandleFromMigDeviceHandle": lambda handle: handle.parent,
        "DeviceGetClockInfo": lambda handle, which: handle.clock,
        "DeviceGetCurrentClocksEventReasons": lambda handle: handle.reasons,
        "DeviceGetComputeRunningProcesses": lambda handle: listed(handle.pids),
        "DeviceGetProcessUtilization": lambda handle, since: listed(handle.working),
        "DeviceGetMemoryInfo": lambda handle, version: SimpleNamespace(
            used=GIB * (len(handle.pids) + len(set(handle.drawing) - set(handle.pids)) + handle.hidden)
        ),
        "DeviceGetPcieThroughput": lambda handle, way: state.kb_per_s[way],
        "DeviceGetVirtualizationMode": lambda handle: state.virtual,
        "DeviceGetGraphicsRunningProcesses": lambda handle: listed(handle.drawing),
    }
    state.functions = [f"nvml{name}" for name in answers]
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.setattr(driver, "_uuid", lambda index: state.visible)
    monkeypatch.setattr(bindings, "cuDeviceGet", lambda index: (0, index))
    monkeypatch.setattr(bindings, "cuDeviceGetAttribute", lambda attribute, device: (0, state.mps))
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda index: {"name": state.name})
    driver.nvml.cache_clear()
    yield state
    driver.nvml.cache_clear()


def test_the_card_is_matched_by_uuid_and_not_by_index(machine):
    found = driver.conditions(0)
    assert (found["sm_clock_mhz"], found["other_processes"], found["throttled"]) == (1755, 0, "")
    assert cautions(found) == []


@pytest.mark.parametrize(
    ("pids", "drawing", "others"),
    [((40,), (), 0), ((1, 1, 1), (), 2), ((), (), 0), ((40, 41), (41, 42), 2)],
    ids=["alone", "renumbered", "hidden", "drawing"],
)
def test_other_processes_are_counted_without_knowing_our_own_pid(machine, pids, drawing, others):
    machine.second.pids, machine.second.drawing = pids, drawing
    found = driver.conditions(0, own_contexts=1)
    assert found["other_processes"] == others
    assert any("Shared: 2 other" in sentence for sentence in cautions(found)) == bool(others)


def test_a_virtual_card_is_never_known_to_be_ours_alone(machine):
    machine.second.pids, machine.virtual = (1,), pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU
    assert not driver.nvml(0).alone()


def test_a_process_that_a_container_hides_shows_by_its_memory(machine):
    machine.second.pids = (1,)
    assert driver.nvml(0).alone()
    machine.second.hidden = 1
    assert not driver.nvml(0).alone()
    assert driver.conditions(0, own_contexts=1)["other_processes"] == 1


@pytest.mark.parametrize(
    ("pids", "working", "others"),
    [
        ((os.getpid(), -2), (os.getpid(),), False),
        ((os.getpid(), -2), (-2,), True),
        ((os.getpid(), -2), (-3,), False),
        ((-1, -2), (-1,), False),
        ((-1, -2), (-1, -2), True),
    ],
    ids=["we work", "the other works", "it has ended", "renumbered, one works", "renumbered, both work"],
)
def test_our_own_work_is_not_taken_for_anothers(machine, pids, working, others):
    machine.second.pids, machine.second.working = pids, working
    assert driver.nvml(0).others_worked(0) == others


@pytest.mark.parametrize(("rates", "copies"), [((900, 2500), False), ((50e6, 0), True), ((0, 50e6), True)])
def test_copies_are_told_from_the_drivers_own_traffic(machine, rates, copies):
    machine.kb_per_s = rates
    assert driver.nvml(0).host_copies() == copies


@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        (pynvml.nvmlClocksEventReasonGpuIdle | pynvml.nvmlClocksEventReasonApplicationsClocksSetting, ""),
        (pynvml.nvmlClocksEventReasonSwPowerCap, "the power limit"),
        (pynvml.nvmlClocksEventReasonSwThermalSlowdown, "heat"),
        (
            pynvml.nvmlClocksEventReasonHwSlowdown | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
            "a hardware slowdown and heat",
        ),
    ],
)
def test_throttling_is_named_and_idling_is_none(machine, reasons, cause):
    machine.second.reasons = reasons
    assert driver.conditions(0)["throttled"] == cause


def test_a_mig_instance_has_its_own_processes_and_its_cards_clocks(machine):
    machine.visible = INSTANCE
    found = driver.conditions(0)
    assert (found["mig"], found["other_processes"], found["sm_clock_mhz"]) == (True, 1, 1755)
    assert any(sentence.startswith("MIG") for sentence in cautions(found))


def test_without_nvml_mig_and_mps_are_still_seen_and_nothing_else_is_claimed(machine, monkeypatch):
    for name in machine.functions:
        monkeypatch.setattr(pynvml, name, fail(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    machine.name, machine.mps = b"Card MIG 1g.10gb", 1
    found = driver.conditions(0)
    assert found.keys() == {"cuda", "cupy", "mig", "mps"}
    assert [sentence[:3] for sentence in cautions(found)] == ["MIG", "MPS"]


def test_under_mps_nothing_counts_as_undisturbed(machine):
    machine.mps = 1
    assert "MPS" in Watch(Launcher(0, CARD)).disturbance()


@pytest.fixture
def launcher(monkeypatch):
    for hook in ("excepthook", "unraisablehook"):
        monkeypatch.setattr(sys, hook, getattr(sys, hook))  # a fault replaces them
    monkeypatch.setattr(cupy.cuda, "Device", lambda index: nullcontext())
    return Launcher(0, CARD)


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        (700, FaultError, "illegal memory access.*Run the same command again"),
        (702, FaultError, "display's watchdog"),
        (46, FaultError, "Another process has the card to itself"),
        (2, MemoryShortError, "memory is full"),
    ],
)
def test_cudas_failures_say_what_to_do(launcher, status, kind, message):
    with pytest.raises(kind, match=message), launcher.active():
        raise cupy.cuda.runtime.CUDARuntimeError(status)


def test_a_failed_allocation_says_what_is_needed_and_what_is_free(launcher, monkeypatch):
    def refuse(size):
        raise cupy.cuda.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(cupy.cuda, "Memory", refuse)
    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", lambda: (300 << 20, 80 << 30))
    with pytest.raises(MemoryShortError, match=r"1 GiB .* needed, and 300 MiB are free"):
        launcher.allocate(1 << 30)
