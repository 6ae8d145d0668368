"""Campaigns in a real Accel-Sim."""

import os

import pytest

from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import PTX, TRACED
from gematlas.atlas_data.study.stored import read_study
from gematlas.engine.simulator import traces
from tests.support.campaigns import with_bench
from tests.support.cli import gematlas
from tests.support.operator_traces import counted_copy, write_trace

pytestmark = pytest.mark.accelsim

LAUNCH = 2000


@pytest.fixture
def simulate(tmp_path, tmp_path_factory):
    """Returns the cycles by workload and step."""
    cycles = dict.fromkeys(("empty", "launches_4", "copy_4k", "shuffle_256x32", "constant_chain_1"), LAUNCH)
    atlas_files.save(with_bench(atlas_files.load("h100"), cycles), atlas := tmp_path / "card.h5")
    options = ["--accel-sim", os.environ["GEMATLAS_ACCEL_SIM"], "--step", "constant,stock"]

    def run(*arguments, mode=PTX):
        results = tmp_path_factory.getbasetemp() / "my results"
        done = gematlas("simulate", atlas, *options, "--results", results, *arguments)
        assert done.status == 0, done.err
        study = read_study(atlas_files.load(atlas), mode)
        assert study.simulator.startswith("GPGPU-Sim Simulator Version 4.")
        return {(each.workload, each.step): each.cycles for each in study.runs}

    return run


def test_workloads_give_numpys_outputs_and_pay_for_each_launch(simulate):
    cycles = simulate("empty", "launches_4", "copy_4k", "shuffle_256x32", "constant_chain_1")

    for step in ("constant", "stock"):
        assert cycles["empty", step] == pytest.approx(LAUNCH, rel=0.05)
        assert cycles["launches_4", step] == pytest.approx(4 * LAUNCH, rel=0.05)
        assert cycles["copy_4k", step] > LAUNCH + 500, "a cold load comes from DRAM"


def test_a_trace_runs_with_and_without_the_plugin(simulate, tmp_path):
    loads = traces.chained(traces.LOAD, [traces.GLOBAL_BASE + (page << 21) for page in range(10)])
    traces.write_traces([traces.Kernel([[[*loads, traces.WAIT]]])], tmp_path)
    (table := tmp_path / "traces.csv").write_text("name,trace,cycles\nchase,.,8000\n")

    cycles = simulate("--traces", table)
    assert len(cycles) == 2
    assert all(500 < (each - LAUNCH) / len(loads) < 900 for each in cycles.values())


def test_an_operator_s_kernels_each_start_cold_and_give_their_traffic(simulate, tmp_path):
    card, kernel = atlas_files.load("h100").card, counted_copy("rope", blocks=8)
    trace = write_trace(tmp_path / "operators.h5", kernel, kernel, card=card.name, identity=card.identity)

    cycles = simulate(trace, mode=TRACED)
    study = read_study(atlas_files.load(tmp_path / "card.h5"), TRACED)
    (rope,) = filter(study.attempted, study.workloads)
    for step in ("constant", "stock"):
        assert 500 < cycles["rope", step] / 2 - LAUNCH < 2000, "each kernel waits for DRAM"
        assert study.traffic(rope, step) == rope.traffic
