"""The microbenchmarks in PTX mode take the cycles that the export was given for them."""

import os

import pytest

from gematlas.atlas_data import store
from gematlas.atlas_data.study.stored import read_study
from tests.atlas_data.exporters.benches import CYCLES
from tests.campaigns import with_bench
from tests.cli import gematlas

pytestmark = pytest.mark.accelsim


def test_the_core_gives_back_the_planted_costs(tmp_path):
    store.save(with_bench(store.load("h100"), CYCLES), atlas := tmp_path / "card.h5")
    names = [name for name in CYCLES if name.endswith("x32")]

    options = ["--accel-sim", os.environ["GEMATLAS_ACCEL_SIM"], "--results", tmp_path, "--step", "baseline"]
    done = gematlas("simulate", atlas, *names, *options)

    assert done.status == 0, done.err
    found = {run.workload: run.cycles for run in read_study(store.load(atlas)).runs}
    assert found == pytest.approx({name: CYCLES[name] for name in names}, rel=0.05)
