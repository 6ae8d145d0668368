"""Files of other versions of MT4G are read, or their form is named. Nothing is dropped silently."""

import json

import pytest

from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.store import atlas_files
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas

LAUNCH = {"cycles": 10, "dataBytes": 4096, "numBlocks": 1, "numReps": 8, "numThreads": 256, "time": 0.1}


@pytest.fixture
def compared(tmp_path):
    def run(content, *options):
        atlas_files.save(
            atlas_of({"dram.bandwidth.read": measured(2000.0, "GB/s", "", "")}), tmp_path / "a.h5"
        )
        text = content if isinstance(content, str) else json.dumps({"general": {}, "memory": content})
        (tmp_path / "other").write_text(text)
        return gematlas("compare", tmp_path / "a.h5", tmp_path / "other", *options)

    return run


def test_the_bandwidths_of_1_2_are_read_without_their_launch_parameters(compared):
    memory = {
        "main": {"readBandwidth": {"measuredBandwidth": 1000.0, **LAUNCH}},
        "l1": {"readBandwidthPerCU": {"measuredBandwidth": 100, **LAUNCH}},
        "l2": {"readBandwidth": {"measuredBandwidth": 0.0, **LAUNCH}},
    }
    rows = json.loads(compared(memory, "--json").out)["findings"]

    dram, l1 = rows["dram.bandwidth.read"], rows["memory.l1.readBandwidthPerCU"]
    assert (dram["verdict"], dram["second"]["value"], dram["second"]["unit"]) == (
        "differs",
        1073.741824,
        "GB/s",
    )
    assert l1["second"]["value"] == 107.374182
    assert rows["l2.bandwidth.read"]["second"]["status"] == "inconclusive"
    assert not [key for key in rows if key.rpartition(".")[2] in LAUNCH]


@pytest.mark.parametrize(
    "main",
    [
        {"readBandwidth": {"peak": 5.0}},
        {"readBandwidth": {"peak": 5.0, "unit": "GiB/s"}},
        {"readBandwidth": {"best": {"value": 5.0, "unit": "GiB/s"}}},
        [{"readBandwidth": 5.0}],
    ],
)
def test_a_known_field_in_an_unknown_form_is_reported_without_all(compared, main):
    (note,) = [line for line in compared({"main": main}).out.splitlines() if "cannot read" in line]
    assert "memory.main.readBandwidth" in note


@pytest.mark.parametrize("value", [5.0, {"value": 5.0, "unit": "TB/s"}, [5.0]])
def test_a_known_field_in_an_unknown_unit_is_listed_as_unlike(compared, value):
    (row,) = [
        line for line in compared({"main": {"readBandwidth": value}}).out.splitlines() if "dram." in line
    ]
    assert "unlike" in row


@pytest.mark.parametrize("text", ['GPU_INFORMATION; GPU_vendor; "Nvidia"\n', '"L2_DATA_CACHE","Size",8\n'])
def test_the_old_csv_is_named(compared, text):
    result = compared(text)
    assert result.status == 1
    assert "old CSV of MT4G" in result.err
    assert "1.0 or later" in result.err
