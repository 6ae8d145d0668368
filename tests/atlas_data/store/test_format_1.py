"""Every later GemAtlas must open this file whole. Neither it nor the values below may be changed.

It is an H100's atlas with every probe, some workloads, a small study and an unfinished run. Its larger arrays
of evidence and its listings were cut short.
"""

import hashlib
import json

import h5py
import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.stored import read_study
from gematlas.atlas_data.study.timings import timings
from gematlas.engine.devices.opening import open_device
from tests.support.atlases import FORMAT_1

FINDING = (
    "value",
    "unit",
    "status",
    "method",
    "evidence",
    "uncertainty",
    "agreement",
    "held_out",
    "raw",
    "reason",
)


@pytest.fixture(scope="module")
def atlas():
    return load(FORMAT_1)


def digest(atlas):
    def arrays(stored):
        return {
            name: (a.axes, a.unit, a.description, a.data.dtype.kind, a.data.tolist())
            for name, a in stored.items()
        }

    records = [
        (
            name,
            record.run,
            [
                (key, [getattr(finding, field) for field in FINDING])
                for key, finding in record.findings.items()
            ],
            [arrays(record.evidence), arrays(record.maps)],
            [dict(part) for part in (record.parameters, record.conditions, record.sass, record.inputs)],
        )
        for name, record in atlas.records.items()
    ]
    return hashlib.sha256(json.dumps(records, sort_keys=True).encode()).hexdigest()[:16]


def test_the_file_is_the_one_that_version_1_wrote():
    assert hashlib.sha256(FORMAT_1.read_bytes()).hexdigest()[:16] == "3127ae0174765200"


def test_all_that_it_holds_is_read_and_survives_a_save(atlas):
    with h5py.File(FORMAT_1) as file:
        assert list(file["probes"]) == list(atlas.records)
        for name, record in atlas.records.items():
            for part in ("findings", "evidence", "maps", "sass"):
                assert set(file["probes"][name][part]) == set(getattr(record, part))
        for name, value in file["card"].attrs.items():
            assert np.array_equal(getattr(atlas.card, name), value)
    assert (
        digest(atlas)
        == digest(atlas_files.from_bytes(atlas_files.to_bytes(atlas), "copy"))
        == "6d2034bb7c4d4d43"
    )


def test_it_still_means_the_same(atlas):
    assert all(map(atlas.is_current, atlas.records))
    assert [atlas.value(f"l2.{name}") for name in ("slices", "sets", "ways", "policy")] == [
        80,
        320,
        16,
        "lru",
    ]
    assert np.array(atlas.l2.locate([0, 0x1F80, 100 << 20])[:3]).tolist() == [
        [0, 1, 0],
        [2, 9, 3],
        [23, 75, 30],
    ]
    assert atlas.l2.sets.index.sets([0x1F80, 100 << 20, 5 << 30]).tolist() == [11, 218, 28]
    assert np.array(atlas.l1.locate([0x1F80, 0x7F12_3460_0000])).tolist() == [[2, 2], [63, 109]]
    assert timings(atlas)["qk_norm"].cycles == 5495
    study = read_study(atlas)
    assert {(run.step, run.cycles) for run in study.runs if run.workload == "qk_norm"} == {
        ("constant", 6340),
        ("baseline", 6417),
    }
    assert study.basis.value("l2.slices") == 80


def test_its_unfinished_run_can_resume(atlas):
    run = atlas_files.AtlasFile(FORMAT_1).read(atlas.card).unfinished
    assert (run.finished, run.remaining[0], run.waiting["topology"].run) == (
        ["topology"],
        "slices",
        "0123456789abcdef",
    )


def test_it_gives_a_twin_and_every_export(atlas):
    assert open_device(f"twin:{FORMAT_1}").card.sms == 132
    for export in FORMATS.values():
        assert any("H100" in text for text in export.files(atlas).values()), export.name
