"""The microbenchmarks in PTX mode take the cycles that the export was given for them."""

import os

import pytest

from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.stored import read_study
from tests.atlas_data.accel_sim.export.benches import CYCLES
from tests.support.campaigns import with_bench
from tests.support.cli import gematlas

pytestmark = pytest.mark.accelsim


def test_the_core_gives_back_the_planted_costs(tmp_path):
    atlas_files.save(with_bench(atlas_files.load("h100"), CYCLES), atlas := tmp_path / "card.h5")
    names = [name for name in CYCLES if name.endswith("x32")]

    options = ["--accel-sim", os.environ["GEMATLAS_ACCEL_SIM"], "--results", tmp_path, "--step", "baseline"]
    done = gematlas("simulate", atlas, *names, *options)

    assert done.status == 0, done.err
    found = {run.workload: run.cycles for run in read_study(atlas_files.load(atlas)).runs}
    assert found == pytest.approx({name: CYCLES[name] for name in names}, rel=0.05)
