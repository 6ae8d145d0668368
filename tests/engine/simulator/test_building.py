"""What `gematlas build-plugin` says when it cannot go on. None of this needs a simulator."""

import pytest

from gematlas.atlas_data.formats import FORMATS, write_files
from gematlas.engine.simulator import traces
from gematlas.engine.simulator.installation import Installation, SimulatorError
from gematlas.engine.simulator.plugin import PLUGIN_FILE, build_plugin
from gematlas.engine.simulator.running import Simulation
from tests.support.atlases import atlas_of

EXECUTABLE = "gpu-simulator/bin/release/accel-sim.out"
LIBRARY = "gpu-simulator/gpgpu-sim/lib/gcc-9/cuda-11040/release/libcudart.so"
HEADER = "gpu-simulator/gpgpu-sim/src/gpgpu-sim/gpu-sim.h"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Empty files where a build has its own."""
    for name in (
        EXECUTABLE,
        LIBRARY,
        LIBRARY.replace("release", "debug"),
        HEADER,
        "kit/include/vector_types.h",
    ):
        (path := tmp_path / "framework" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    monkeypatch.setenv("CUDA_INSTALL_PATH", str(tmp_path / "framework/kit"))
    write_files(FORMATS["accel-sim-1"].files(atlas_of(sms=2)), tmp_path / "export")
    return tmp_path / "framework"


@pytest.mark.parametrize("named", ["..", ".", "gpu-simulator", EXECUTABLE])
def test_the_build_is_found_from_any_of_its_usual_names(checkout, named):
    found = Installation.at(checkout / named)

    assert (found.executable, found.library) == (checkout / EXECUTABLE, checkout / LIBRARY)
    assert found.cuda_version == 11040


@pytest.mark.parametrize(
    ("missing", "message"), [(HEADER, "Found no Accel-Sim"), (EXECUTABLE, "is not built")]
)
def test_an_incomplete_build_is_explained(checkout, missing, message):
    (checkout / missing).unlink()
    with pytest.raises(SimulatorError, match=message):
        Installation.at(checkout)


def test_a_folder_that_is_no_export_is_refused(checkout):
    with pytest.raises(SimulatorError, match=r"has no gpgpusim\.config"):
        build_plugin(Installation.at(checkout), checkout)


@pytest.mark.parametrize(
    ("compiler", "message"), [("no-such-g++", "Set CXX"), ("false", "needs GPGPU-Sim 4.2")]
)
def test_a_failed_compilation_keeps_the_plugin_that_was_there(checkout, monkeypatch, compiler, message):
    monkeypatch.setenv("CXX", compiler)
    (earlier := checkout.parent / "export" / PLUGIN_FILE).write_text("earlier")

    with pytest.raises(SimulatorError, match=message):
        build_plugin(Installation.at(checkout), earlier.parent)
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo unsupported binary version", "stopped before its last kernel:\nunsupported"),
        ("echo gpu_sim_cycle = 9", "ran without the plug-in"),
        ("kill -SEGV $$", "ended by SIGSEGV"),
    ],
)
def test_a_run_that_only_seems_to_succeed_is_an_error(checkout, script, message):
    (checkout / EXECUTABLE).write_text(f"#!/bin/sh\n{script}\n")
    (checkout / EXECUTABLE).chmod(0o755)
    simulation = Simulation(Installation.at(checkout), checkout.parent / "export", checkout / PLUGIN_FILE)

    with pytest.raises(SimulatorError, match=message):
        simulation.run([traces.Kernel([[[]]])])
