"""Sound HDF5 files that ask for what no atlas may. Each is refused by name, before anything is allocated."""

import os
import zlib
from dataclasses import replace

import h5py
import numpy as np
import pytest

from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.store.hdf5 import limits
from gematlas.atlas_data.util.array import Array
from tests.support.atlases import atlas_of

EVIDENCE = "probes/example/evidence"
FINDINGS = "probes/example/findings"


@pytest.fixture
def path(tmp_path):
    atlas_files.save(atlas_of({"count": 3}), tmp_path / "card.h5")
    return tmp_path / "card.h5"


def array(file, name="added", **options):
    dataset = file[EVIDENCE].create_dataset(name, **options)
    dataset.attrs.update(axes=["axis"] * dataset.ndim, unit="", description="")
    return dataset


def put(where, value):
    def spoil(file):
        attributes = dict(file[where].attrs) if where in file else {}
        file.pop(where, None)
        file[where] = value
        if attributes and not isinstance(value, h5py.SoftLink | h5py.ExternalLink):
            file[where].attrs.update(attributes)

    return spoil


def virtual(file):
    layout = h5py.VirtualLayout((4,), "i4")
    layout[:] = h5py.VirtualSource("other.h5", "data", (4,))
    file[EVIDENCE].create_virtual_dataset("added", layout)


def chunk_holding(content):
    def spoil(file):
        dataset = array(file, shape=(100,), dtype="u1", chunks=(100,), compression="gzip")
        dataset.id.write_direct_chunk((0,), zlib.compress(content))

    return spoil


def soft_loop(file):
    file["one"], file["two"] = h5py.SoftLink("/two"), h5py.SoftLink("/one")


def hard_loop(file):
    file["probes/example/again"] = file["probes"]


def doubling(file):
    """Twelve groups, each four times in the one before."""
    group = file
    for _ in range(12):
        inner = group.create_group("a")
        group["b"] = group["c"] = group["d"] = inner
        group = inner


def many_arrays(file):
    for number in range(5):
        array(file, str(number), shape=(limits.ARRAY_BYTES,), dtype="u1", chunks=(1 << 20,))


def many_records(file):
    for number in range(limits.RECORDS):
        file[f"probes/{number}"] = file["probes/example"]


def attributes(where, values):
    return lambda file: file[where].attrs.update(values)


SPOILERS = {
    "external link": (put(f"{EVIDENCE}/x", h5py.ExternalLink("other.h5", "/")), "x is an external link"),
    "external card": (put("card", h5py.ExternalLink("other.h5", "/card")), "/card is an external link"),
    "stray link": (put("notes", h5py.ExternalLink("other.h5", "/")), "/notes is an external link"),
    "soft loop": (soft_loop, "is a soft link"),
    "hard loop": (hard_loop, "or a loop of them"),
    "doubling": (doubling, "groups and datasets, and the limit is"),
    "external storage": (
        lambda file: array(file, shape=(4,), dtype="u1", external=[("other.h5", 0, 4)]),
        "has external storage",
    ),
    "virtual": (virtual, "is a virtual dataset"),
    "plug-in filter": (
        lambda file: array(file, shape=(4,), dtype="u1", compression=32123, allow_unknown_filter=True),
        r"filters \[32123\]",
    ),
    "huge": (lambda file: array(file, shape=(1 << 40,), dtype="u1", chunks=(64,)), "1,099,511,627,776 bytes"),
    "huge and empty": (lambda file: array(file, shape=(1 << 40, 0), dtype="u1"), "bytes unpacked"),
    "wide text": (lambda file: array(file, shape=(), dtype=f"S{1 << 30}"), "bytes unpacked"),
    "huge chunk": (
        lambda file: array(file, shape=(4,), maxshape=(None,), dtype="u1", chunks=(1 << 31,)),
        "a chunk of",
    ),
    "many chunks": (lambda file: array(file, shape=(1 << 24,), dtype="u1", chunks=(1,)), "or more chunks"),
    "huge in sum": (many_arrays, "or more bytes unpacked"),
    "chunk that swells": (chunk_holding(bytes(1 << 22)), "does not unpack to the size"),
    "chunk that is short": (chunk_holding(bytes(3)), "does not unpack to the size"),
    "never written": (lambda file: array(file, shape=(1000,), dtype="u1"), "was never written"),
    "dimensions": (lambda file: array(file, data=np.zeros((1,) * 9)), "9 dimensions"),
    "compound": (lambda file: array(file, data=np.zeros(2, "i4,f4")), "neither plain numbers nor text"),
    "opaque": (lambda file: array(file, data=np.void(b"any bytes")), "neither plain numbers nor text"),
    "records": (many_records, "257 records"),
    "name": (put("n" * 300, 1), "300 characters"),
    "long text": (attributes("card", {"name": "x" * 70_000}), "70,000 characters"),
    "long attribute": (attributes("card", {"sms": np.zeros(5000, "u1")}), "5,000 elements"),
    "attributes": (attributes("card", dict.fromkeys(map(str, range(1100)), 0)), "attributes, and the limit"),
    "long finding": (put(f"{FINDINGS}/count", np.zeros(5000)), "5,000 elements"),
    "table as finding": (put(f"{FINDINGS}/count", np.zeros((2, 2))), "nor a flat list"),
    "not a number": (put(f"{FINDINGS}/count", np.nan), "findings/count, nan is not"),
    "group as finding": (lambda file: file[FINDINGS].create_group("x"), "x is not a dataset"),
    "unit": (attributes(f"{FINDINGS}/count", {"unit": 5}), "unit of /probes/example/findings/count is 5"),
    "missing": (lambda file: file.pop("probes/example/maps"), "/probes/example/maps is missing"),
    "version": (attributes("/", {"format_version": "one"}), "format_version of / is 'one'"),
    "SMs": (attributes("card", {"sms": 10**9}), "sms holds 1,000,000,000, outside 1 to 1,024"),
    "memory": (attributes("card", {"memory_bytes": 1 << 60}), "memory_bytes holds"),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_file_is_refused_with_the_cause(path, name, monkeypatch):
    spoil, cause = SPOILERS[name]
    with h5py.File(path, "a") as file:
        spoil(file)
    monkeypatch.setattr(limits, "OBJECTS", 4000)
    monkeypatch.chdir(path.parent)
    if hasattr(os, "mkfifo"):
        os.mkfifo("other.h5")  # Whoever opened it would wait for ever.

    with pytest.raises(AtlasError, match=rf"card\.h5 is (refused|damaged).*{cause}"):
        load(path)


def test_a_file_past_the_limit_is_not_read(path):
    os.truncate(path, limits.FILE_BYTES + 1)
    with pytest.raises(AtlasError, match="536,870,913 bytes, and the limit is"):
        load(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe.h5")
    with pytest.raises(AtlasError, match="not a plain file"):
        load(tmp_path / "pipe.h5")


def test_a_transfer_in_text_mode_is_named(path):
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    with pytest.raises(AtlasError, match="text mode"):
        load(path)


def test_a_heap_on_which_hdf5_would_loop_is_caught(path):
    content = bytearray(path.read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 32] = bytes(16)
    path.write_bytes(content)
    with pytest.raises(AtlasError, match="garbled"):
        load(path)


def test_what_other_tools_write_is_read(path):
    with h5py.File(path, "a") as file:
        put(f"{FINDINGS}/count", "three")(file)
        options = {"chunks": (7,), "compression": "gzip", "shuffle": True, "fletcher32": True}
        array(file, data=np.arange(20, dtype=">i4"), **options)
        file["card"].attrs["note"] = np.zeros(2, "i4,f4")
    atlas = load(path)
    assert atlas.value("count") == "three"
    np.testing.assert_array_equal(
        atlas.records["example"].evidence["added"].data, np.arange(20, dtype="=i4"), strict=True
    )


def with_maps(probe, **maps):
    arrays = {name: Array(data, ("axis",) * np.ndim(data), "", "") for name, data in maps.items()}
    return atlas_of().with_record(Record(probe, {}, maps=arrays))


MASKS = np.ones(12, int)


@pytest.mark.parametrize(
    ("atlas", "cause"),
    [
        (atlas_of({"l2.ways": 10**9}), "l2.ways holds 1,000,000,000, outside 1 to 256"),
        (atlas_of({"l2.sets": 0}), "l2.sets holds 0"),
        (atlas_of({"l2.slices": "many"}), "l2.slices does not hold whole numbers"),
        (atlas_of({"l1.latency": [1, 2]}), "l1.latency has 1 dimensions"),
        (atlas_of({"tlb.levels": 1 << 60}), "tlb.levels holds"),
        (atlas_of({"card.memory_bytes": 1 << 60}), "only the driver gives"),
        (atlas_of({"l2.slices": 1024, "l2.sets": 4096, "l2.ways": 256}), "lines of L2"),
        (with_maps("topology", sm_gpc=[0, 1 << 40]), "the map sm_gpc of topology holds"),
        (with_maps("sets", page_key=[0, 1], page_phase=[0]), "of sets differ in length"),
        (with_maps("l1_index", set_masks=np.ones(60, int)), r"shape \(60,\)"),
        (with_maps("set_index", frames=[0, 0, 0, 1 << 50, 1]), "the map frames of set_index"),
        (with_maps("slice_hash", table=[[0]], rotation=[9, 1], row_masks=MASKS, term_masks=MASKS), "cases"),
        (with_maps("any", curve=np.zeros(5_000_000, bool)), "5,000,002 elements in its maps"),
    ],
)
def test_values_that_no_card_can_have_are_neither_written_nor_read(tmp_path, monkeypatch, atlas, cause):
    with pytest.raises(AtlasError, match=f"Cannot write.*{cause}"):
        atlas_files.save(atlas, tmp_path / "card.h5")
    with monkeypatch.context() as careless:
        careless.setattr(atlas_files.Contents, "check_bounds", lambda contents: None)
        atlas_files.save(atlas, tmp_path / "card.h5")
    with pytest.raises(AtlasError, match=f"is refused.*{cause}"):
        load(tmp_path / "card.h5")


def test_text_that_hdf5_cannot_hold_does_not_cost_the_record(path):
    atlas = load(path)
    odd = replace(atlas.records["example"], conditions={"said": "a\0b\udcff" + "c" * 100_000})
    atlas_files.add_record(path, odd, atlas.card)
    assert load(path).records["example"].conditions["said"].startswith("a b?ccc")


def test_a_bundled_or_read_only_atlas_takes_no_record(path, monkeypatch):
    assert atlas_files.writable(path) == path
    with pytest.raises(AtlasError, match="bundled atlas"):
        atlas_files.writable("h100")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write anything.
    with pytest.raises(AtlasError, match="read-only"):
        atlas_files.writable(path)
