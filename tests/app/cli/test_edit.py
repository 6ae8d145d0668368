"""`gematlas edit`, and the commands that take its result."""

import json
import shutil

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.analysis.what_if import changes
from gematlas.atlas_data.store.atlas_files import resolve
from gematlas.engine import explain
from tests.support.cli import gematlas


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    file = tmp_path_factory.mktemp("edit") / "small.h5"
    done = gematlas(
        "edit", "h100", "l2.ways=4", "l2.slices=32", "l2.sets=64", "l2.latency.far=500", "-o", file
    )
    assert done.status == 0 and "50 MiB" in done.out and "1 MiB" in done.out
    return file


def test_show_and_compare_mark_the_result(small):
    assert json.loads(gematlas("show", small, "--json").out)["hypothetical"] is True
    assert json.loads(gematlas("show", "h100", "--json").out)["hypothetical"] is False
    shown = gematlas("show", small).out
    assert "HYPOTHETICAL" in shown and "l2.ways = 4" in shown
    assert "HYPOTHETICAL: the second" in gematlas("compare", "h100", small).out


@pytest.mark.slow
def test_explain_uses_the_new_capacity(small):
    twice = np.tile(np.arange(0, 4 << 20, 128), 2)
    sms = np.repeat([0, 2], len(twice) // 2)
    traffic = explain(load(small), twice, sms)
    assert traffic.hypothetical and traffic.dram_read_bytes == 8 << 20


@pytest.mark.slow
def test_probes_of_its_twin_find_the_edits(small, tmp_path):
    done = gematlas("probe", "latency", "sets", "--device", f"twin:{small}", "-o", tmp_path / "twin.h5")
    assert done.status == 0, done.err
    twin = load(tmp_path / "twin.h5")
    assert twin.card.title.endswith("(simulated, hypothetical)")
    assert [twin.findings[f"l2.{name}"].value for name in ("ways", "slices", "sets")] == [4, 32, 64]
    assert twin.findings["l2.latency.far"].value == pytest.approx(500, abs=5)


def test_assignments_may_be_typed_with_spaces_and_capitals(tmp_path):
    words = ["L2.Ways", "=", "8", "l2.slice_hash=", "XOR:4", "KiB", "l1.latency=40", "cycles"]
    assert gematlas("edit", "h100", *words, "-o", tmp_path / "a.h5").status == 0
    assert changes(load(tmp_path / "a.h5")) == {
        "l2.ways": "8",
        "l2.slice_hash": "xor:4KiB",
        "l1.latency": "40",
    }


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["l2.ways"], "not KEY=VALUE"),
        (["l2.ways=8", "l2.sets"], "not KEY=VALUE"),
        (["l2.ways=8", "l2.ways=4"], "given twice"),
        (["l2.ways=-1"], "from 1 to 256"),
        ([], "No edit"),
    ],
)
def test_a_refused_edit_writes_nothing(tmp_path, words, reason):
    done = gematlas("edit", "h100", *words, "-o", tmp_path / "a.h5")
    assert done.status and reason in done.err and not list(tmp_path.iterdir())


def test_an_edit_never_replaces_its_own_measurements(tmp_path):
    file = shutil.copy(resolve("h100"), tmp_path / "card.h5")
    done = gematlas("edit", file, "l2.ways=8", "-o", file, "--force")
    assert done.status == 1 and "holds the measurements" in done.err and not load(file).card.hypothetical


def test_the_list_names_each_setting_with_its_value():
    assert ["l2.ways", "16"] in [
        line.split()[:2] for line in gematlas("edit", "h100", "--list").out.splitlines()
    ]
