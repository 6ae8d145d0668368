"""The checker against a real Accel-Sim 1.x, whose `accel-sim.out` is named by GEMATLAS_ACCEL_SIM."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gematlas.atlas_data.accel_sim.check import Dialect, check_files
from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS, Kind
from gematlas.atlas_data.accel_sim.export.overlay import lay_over
from gematlas.atlas_data.formats import FORMATS, ExportError, write_files
from tests.atlas_data.accel_sim.check.faults import FAULTS, NETWORK
from tests.atlas_data.accel_sim.check.test_reading import SAVED_FORMS
from tests.atlas_data.accel_sim.check.tiny import TINY, Kernel, simulate
from tests.atlas_data.accel_sim.export.cards import ATLASES

pytestmark = pytest.mark.accelsim

FOR_EVERY_ARCHITECTURE = Kernel(lines=4, version=61, arithmetic=("FFMA", "MUFU.RCP"))


def run_text(folder, text, kernel=None):
    (folder / "gpgpusim.config").write_text(text, newline="")
    return simulate(folder, kernel or Kernel())


@pytest.fixture(scope="module")
def library():
    """The simulator's stand-in for the CUDA runtime, as the loader finds it."""
    command, debug = [os.environ["GEMATLAS_ACCEL_SIM"], "-unknown"], os.environ | {"LD_DEBUG": "libs"}
    log = subprocess.run(command, env=debug, capture_output=True, text=True, timeout=60).stderr
    return Path(re.search(r"calling init: (\S*libcudart\.so\S*)", log)[1]).resolve()


@pytest.fixture(scope="module")
def own_configs(library):
    """The files of each config that comes with the simulator."""
    root = next(folder for folder in library.parents if (folder / "configs").is_dir())
    found = sorted((root / "configs").glob("*-cfgs/*/gpgpusim.config"))
    assert len(found) > 5
    traces = [root.parent / path.relative_to(root).with_name("trace.config") for path in found]
    return [[path, trace] if trace.exists() else [path] for path, trace in zip(found, traces, strict=True)]


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_simulator_shows_the_fault(fault, tmp_path):
    healthy = run_text(tmp_path, TINY, fault.kernel)
    assert healthy.number("gpu_sim_insn") == fault.kernel.instructions

    fault.write(tmp_path)
    run = simulate(tmp_path, fault.kernel)

    assert run.ending == ("finishes" if fault.effect == "misleads" else fault.effect), run.log[-500:]
    assert fault.effect != "misleads" or fault.shows(run, healthy)


def test_a_network_with_enough_nodes_runs(tmp_path):
    (tmp_path / "enough").write_text(NETWORK.format(6))

    assert run_text(tmp_path, f"{TINY}-inter_config_file enough\n-network_mode 1\n").ending == "finishes"
    assert not check_files([tmp_path]).errors


@pytest.mark.parametrize(
    ("added", "aborts"), [("", False), ("-trace_opcode_latency_initiation_sp 4,2", True)]
)
def test_ptx_mode_aborts_on_an_option_for_traces(library, added, aborts, tmp_path):
    (tmp_path / "gpgpusim.config").write_text(TINY + added)
    start = f"from ctypes import *; CDLL({str(library)!r}).cudaGetDeviceCount(byref(c_int()))"

    run = subprocess.run([sys.executable, "-c", start], cwd=tmp_path, capture_output=True, timeout=60)

    assert (b"Unknown Option" in run.stderr) == aborts
    assert (b"gpgpu_n_clusters" in run.stdout) != aborts
    assert [problem.rule for problem in check_files([tmp_path]).problems] == ["trace-option"] * aborts


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_what_the_checker_takes_for_the_same_config_is_the_same(form, tmp_path):
    healthy = run_text(tmp_path, TINY)
    (tmp_path / "gpgpusim.config").write_bytes(SAVED_FORMS[form])

    assert simulate(tmp_path, Kernel()).number("gpu_sim_cycle") == healthy.number("gpu_sim_cycle")


def test_the_catalogue_has_the_simulators_options_and_defaults(tmp_path):
    run = run_text(tmp_path, TINY)
    given = {*re.findall(r"^-(\S+)", TINY, re.MULTILINE), "trace", "cdp_latency", "visualizer_outputfile"}

    assert set(re.findall(r"^-(\w\S*) .*#", run.log, re.MULTILINE)) - set(OPTIONS[Dialect.ONE]) <= {"kernel"}
    for name, known in OPTIONS[Dialect.ONE].items():
        assert f"\n-{name} " in run.log
        if name not in given and (known.default or known.kind is not Kind.TEXT):
            assert run.option(name) == known.default, name


def test_the_simulators_own_configs_have_errors_only_if_they_fail(own_configs, tmp_path):
    endings = []
    for files in own_configs:
        for network in files[0].parent.glob("*.icnt"):
            (tmp_path / network.name).write_bytes(network.read_bytes())
        (tmp_path / "short.config").write_text("-gpgpu_kernel_launch_latency 0\n")
        run = simulate(tmp_path, FOR_EVERY_ARCHITECTURE, [*files, "short.config"], seconds=120)
        endings.append(run.ending)
        report = check_files(files)
        assert bool(report.errors or report.older_version) == (run.ending != "finishes"), files[0]
    assert endings.count("finishes") > 5


def test_an_export_runs_over_each_of_the_simulators_own_configs(own_configs, tmp_path):
    files, laid = FORMATS["accel-sim-1"].files(ATLASES["32 slices"]), []
    for base in [*own_configs, *(both[:1] for both in own_configs if len(both) == 2)]:
        try:
            write_files(lay_over(files, Dialect.ONE, base).files, tmp_path, overwrite=True)
        except ExportError:
            assert check_files(base).errors
            continue
        # With its own trace.config, a base has the special units of its own architecture only.
        units = (tmp_path / "trace.config").read_text().count("-specialized_unit_")
        kernel = replace(Kernel(), lines=64) if units == 4 else replace(FOR_EVERY_ARCHITECTURE, lines=64)
        run = simulate(tmp_path, kernel, ["gpgpusim.config", "trace.config"], seconds=120)
        assert run.ending == "finishes", (base, run.log[-500:])
        assert run.number("gpu_sim_insn") == kernel.instructions
        assert len(run.slice_accesses) == 32
        laid.append(base[0].parent.name)
    assert "SM90_H100" in laid
    assert len(laid) > 10
