import errno
import getpass
import os
import socket
import stat
from dataclasses import replace

import h5py
import numpy as np
import pytest

from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.model.finding import inconclusive, inferred, measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.store.hdf5 import FORMAT_VERSION
from gematlas.atlas_data.util.array import Array
from tests.support.atlases import atlas_of

FINDINGS = {
    "z.count": 80,
    "a.mask": 0xB3000,
    "wide.mask": (1 << 63) + 5,
    "zero": 0,
    "truth": False,
    "name": "tree-PLRU × 4",
    "nothing.said": "",
    "sizes": [18, 16, 16],
    "names": ["near", "far"],
    "no.sizes": [],
    "latency": measured(31.5, "cycles", "Timed.", "samples", uncertainty=0.0, raw=39.5),
    "hash": inferred("a ^ b", "", "Fitted.", "samples", agreement=0.0, held_out=1000),
    "unknown": inconclusive("no policy fits", "samples"),
    "unknown.without.evidence": inconclusive("the card lacks it"),
}
ARRAYS = {
    "compressed": Array(np.arange(10_000, dtype=np.int16).reshape(100, 100), ("sm", "line"), "cycles", "Big"),
    "scalar": Array(np.float32(2.5), (), "", "One number"),
    "empty": Array(np.zeros((0, 3), np.int64), ("pair", "side"), "B", "No rows"),
    "truths": Array(np.array([True, False]), ("access",), "", "Hits"),
    "words": Array(np.array(["LRU", "µ"]), ("policy",), "", "Names"),
}


@pytest.fixture
def atlas():
    first = atlas_of(FINDINGS, name="Ünïcode card")
    return first.with_record(
        Record(
            "a_later_probe",
            {"later": measured(1, "", "Counted.", "scalar")},
            evidence=ARRAYS,
            maps=ARRAYS,
            conditions={"driver": "580.1", "throttled": False, "seconds": 0.25},
            sass={"kernel": "CS2R R2, SR_CLOCKLO\n\nLDG.E R4, [R6]\n"},
            inputs={"example": first.records["example"].run},
        )
    )


@pytest.fixture
def path(atlas, tmp_path):
    atlas_files.save(atlas, tmp_path / "card.h5")
    return tmp_path / "card.h5"


def test_everything_comes_back_in_its_order(atlas, path):
    back = load(path)

    assert back.card == atlas.card
    assert list(back.records) == ["example", "a_later_probe"]
    assert list(back.findings.items()) == list(atlas.findings.items())
    assert back.value("truth") is False
    for name, record in atlas.records.items():
        for part in ("findings", "parameters", "conditions", "sass", "inputs", "run"):
            assert getattr(back.records[name], part) == getattr(record, part)


@pytest.mark.parametrize("part", ["evidence", "maps"])
def test_arrays_keep_their_type_axes_and_unit(path, part):
    back = getattr(load(path).records["a_later_probe"], part)

    assert back.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(back[name].data, array.data, strict=True)
        assert vars(back[name]) | {"data": None} == vars(array) | {"data": None}


def test_plain_h5py_follows_a_finding_to_its_evidence(path):
    with h5py.File(path) as file:
        assert dict(file.attrs) == {"format": "gematlas", "format_version": 1}
        assert file["card"].attrs["name"] == "Ünïcode card"
        assert file["probes/example/conditions"].attrs["seed"] == 7
        finding = file["probes/example/findings/latency"]
        assert (finding[()], finding.attrs["unit"], finding.attrs["status"]) == (31.5, "cycles", "measured")
        evidence = file[finding.attrs["evidence"]]
        assert (evidence.shape, b",".join(evidence.attrs["axes"]).decode(), evidence.attrs["unit"]) == (
            (2, 3),
            "sm,repeat",
            "cycles",
        )
        unknown = file["probes/example/findings/unknown"]
        assert (unknown.shape, unknown.attrs["reason"]) == (None, "no policy fits")
        assert file["probes/a_later_probe/sass/kernel"].asstr()[2] == "LDG.E R4, [R6]"


def test_notes_added_by_hand_do_no_harm(atlas, path):
    with h5py.File(path, "a") as file:
        file["probes/example/findings/latency"].attrs["note"] = "check this"
        file["card"].attrs["rack"] = 4
        file.create_group("notes")

    assert load(path).findings == atlas.findings


@pytest.mark.parametrize(("content", "message"), [(b"", "it is empty"), (b"sm,cycles\n", "not an HDF5 file")])
def test_a_file_of_another_kind_is_named_as_such(tmp_path, content, message):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(AtlasError, match=message):
        load(tmp_path / "other")


def test_another_programs_hdf5_file_is_named_as_such(tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file["layer"] = np.zeros(3)
    with pytest.raises(AtlasError, match="HDF5 file, but not a GemAtlas atlas"):
        load(tmp_path / "weights.h5")


@pytest.mark.parametrize("kept", [0.001, 0.1, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, kept):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(AtlasError, match="damaged or cut short"):
        load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
        del file["card"]
    with pytest.raises(AtlasError, match=rf"version {FORMAT_VERSION + 1}.*Upgrade"):
        load(path)


@pytest.mark.parametrize(
    ("node", "name", "value"),
    [
        ("card", "sms", "many"),
        ("card", "compute_capability", [9]),
        ("probes/example/findings/latency", "status", "guessed"),
        ("probes/example/evidence/samples", "axes", ["sm"]),
    ],
)
def test_an_attribute_that_makes_no_sense_is_refused(path, node, name, value):
    with h5py.File(path, "a") as file:
        file[node].attrs[name] = value
    with pytest.raises(AtlasError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("name", "message"), [("gone.h5", "does not exist"), (".", "is a folder"), ("x" * 5000, "Cannot read")]
)
def test_a_path_that_is_no_file_is_explained(tmp_path, name, message):
    with pytest.raises(AtlasError, match=message):
        load(tmp_path / name)


def test_a_file_wins_over_a_bundled_name(atlas, path, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(atlas_files, "_BUNDLED", path.parent)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert load("CARD").card == atlas.card

    atlas_files.save(atlas_of(name="Mine"), "CARD")
    assert load("CARD").card.name == "Mine"


def test_a_full_disk_keeps_the_old_file_and_leaves_no_litter(atlas, path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", no_space)

    with pytest.raises(AtlasError, match="No space left"):
        atlas_files.save(atlas_of(), path)

    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_record_that_cannot_be_stored_keeps_the_old_file(atlas, path):
    before = path.read_bytes()
    broken = replace(atlas.records["example"], conditions={"thing": object()})

    with pytest.raises(TypeError):
        atlas_files.save(atlas.with_record(broken), path)

    assert path.read_bytes() == before


def test_saving_again_keeps_links_permissions_and_open_readers(path):
    link = path.with_name("latest.h5")
    link.symlink_to(path)
    path.chmod(0o600)

    with h5py.File(path) as reader:
        atlas_files.save(atlas_of(name="Newer"), link)
        assert reader["card"].attrs["name"] == "Ünïcode card"

    assert link.is_symlink()
    assert load(path).card.name == "Newer"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_file_is_the_same_whoever_saves_it_and_wherever(atlas, path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
    monkeypatch.setattr(getpass, "getuser", lambda: "another-user")
    for variable in ("USER", "LOGNAME", "HOME", "HOSTNAME"):
        monkeypatch.setenv(variable, "another")
    other = tmp_path_factory.mktemp("another") / "other.h5"

    atlas_files.save(atlas, other)

    assert other.read_bytes() == path.read_bytes()
