import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gematlas.atlas_data import load
from gematlas.engine.caches import compiled
from gematlas.engine.devices.cuda import compiler, head_start
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run import loop_compiler, preparing

CARD = load("h100").card


@pytest.fixture
def built(monkeypatch):
    """Takes the place of the compiler. The first file fails, and the event is set by the last."""
    files, last = [], threading.Event()

    def build(file, architecture):
        files.append((file, architecture))
        if len(files) == len(preparing.kernels.rules(architecture)):
            last.set()
        assert file != "fill"

    monkeypatch.setattr(preparing.kernels, "build_audited", build)
    return files, last


def test_every_kernel_is_built_ahead_though_one_fails(built):
    files, last = built
    with preparing.compiling_ahead(CARD, [PROBES["topology"]]):
        assert last.wait(60) and not compiled.under_way
    assert set(files) == {(file, 90) for file in preparing.kernels.rules(90)}


def test_nothing_is_built_for_a_twin(built):
    with preparing.compiling_ahead(replace(CARD, simulated=True), [PROBES["replacement"]]):
        assert not compiled.under_way
    assert not built[0]


@pytest.mark.parametrize("module", [loop_compiler.POLICIES, loop_compiler.CACHES])
def test_a_child_compiles_its_loop(module):
    with loop_compiler.compiling(module):
        assert compiled.under_way[module]() == 0


def test_a_child_does_not_outlast_the_run():
    with loop_compiler.compiling(loop_compiler.CACHES):
        child = compiled.under_way[loop_compiler.CACHES].__self__
    assert child.returncode and not compiled.under_way


def test_threads_that_want_one_kernel_compile_it_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calls, compile_ = [], compiler._compile
    monkeypatch.setattr(compiler, "_compile", lambda *job: calls.append(job) or compile_(*job))
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(compiler.cubin, ['extern "C" __global__ void empty() {}'] * 4, [90] * 4))
    assert len(results) == len(calls) == 1


@pytest.mark.parametrize(("device", "files"), [("cuda:1", head_start.FIRST_FILES), ("twin:h100", ())])
def test_the_context_and_the_first_kernels_are_made_before_the_card_is_opened(
    built, monkeypatch, device, files
):
    from cuda.bindings import driver

    contexts = []
    monkeypatch.setattr(driver, "cuDevicePrimaryCtxRetain", contexts.append)
    monkeypatch.setattr(driver, "cuInit", lambda flags: (0,))
    monkeypatch.setattr(driver, "cuDeviceGet", lambda index: (0, index))
    monkeypatch.setattr(
        driver, "cuDeviceGetAttribute", lambda name, card: (0, 8 * ("MAJOR" in name.name) + card)
    )
    head_start.head_start(device)
    for thread in threading.enumerate():
        if thread.name == "head start":
            thread.join()
    assert set(built[0]) == {(file, 91) for file in files}
    assert contexts == ([1] if files else [])
