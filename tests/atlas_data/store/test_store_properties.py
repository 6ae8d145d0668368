"""Any atlas comes back as it was saved, and no damage to its file goes unnoticed."""

import re
from functools import cache

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gematlas.atlas_data import Atlas, AtlasError, Finding, Status
from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.store.hdf5 import Contents, Unfinished
from gematlas.atlas_data.store.hdf5.reading import decode
from gematlas.atlas_data.store.hdf5.writing import encode
from gematlas.atlas_data.util.array import Array
from tests.support.atlases import CARD, atlas_of

TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
NAMES = TEXTS.filter(lambda name: name and "/" not in name and "." not in name)
REALS = st.floats(allow_nan=False, allow_infinity=False)
WHOLE = st.integers(-(2**63), 2**63 - 1)
KINDS = (st.booleans(), WHOLE, REALS, TEXTS)
SCALARS = st.one_of(*KINDS, st.integers(2**63, 2**64 - 1))
TYPES = st.sampled_from(["?", "i1", "u1", "i2", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0) | st.just((70, 70))

FINDINGS = st.builds(inconclusive, TEXTS, NAMES) | st.builds(
    Finding,
    st.one_of(SCALARS, *(st.lists(kind, max_size=4) for kind in KINDS)),
    TEXTS,
    st.sampled_from([Status.MEASURED, Status.INFERRED]),
    TEXTS,
    NAMES,
    uncertainty=st.none() | REALS,
    agreement=st.none() | st.floats(0, 1),
    held_out=st.none() | st.integers(0, 10**9),
    raw=st.none() | REALS,
)


@st.composite
def described_arrays(draw):
    data = draw(
        arrays.arrays(TYPES, SHAPES) | st.lists(TEXTS, max_size=3).map(lambda row: np.array(row, str))
    )
    return Array(data, tuple(draw(TEXTS) for _ in data.shape), draw(TEXTS), draw(TEXTS))


def named(values):
    return st.dictionaries(NAMES, values, max_size=3)


RECORDS = st.builds(
    Record,
    NAMES,
    named(FINDINGS),
    named(described_arrays()),
    named(described_arrays()),
    named(SCALARS),
    named(SCALARS),
    named(st.lists(TEXTS, min_size=1, max_size=3).map("\n".join)),
    named(TEXTS),
    TEXTS,
)


def as_plain(record):
    """With the types, since 1 == 1.0 == True."""

    def plain(array):
        text = array.data.dtype.kind == "U"
        values = array.data.tolist() if text else (array.data.dtype, array.data.tobytes())
        return vars(array) | {"data": (array.data.shape, values)}

    parts = {part: {k: plain(v) for k, v in getattr(record, part).items()} for part in ("evidence", "maps")}
    for part in ("parameters", "conditions"):
        parts[part] = {name: repr(value) for name, value in getattr(record, part).items()}
    return vars(record) | parts | {"findings": repr(list(record.findings.items()))}


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(st.lists(RECORDS, max_size=2, unique_by=lambda record: record.probe))
def test_an_atlas_comes_back_as_it_was_saved(records):
    back = atlas_files.from_bytes(
        atlas_files.to_bytes(Atlas(CARD, {record.probe: record for record in records})), "it"
    )
    assert back.card == CARD
    assert list(map(as_plain, back.records.values())) == list(map(as_plain, records))


@cache
def sound():
    large = Array(np.random.default_rng(0).integers(300, size=3000), ("line",), "cycles", "Compressed")
    atlas = atlas_of({"l2.slices": 80, "l1.latency": 31.5, "l2.policy": "lru", "sizes": [16, 18]})
    return atlas_files.to_bytes(atlas.with_record(Record("large", {}, {"samples": large}, run="fixed")))


def everything(atlas):
    return atlas.card, list(map(as_plain, atlas.records.values()))


def assert_refused_or_unchanged(content):
    """Returns whether the file was refused."""
    try:
        back = atlas_files.from_bytes(bytes(content), "it")
    except AtlasError as error:
        assert str(error).startswith(("it is damaged", "it is refused", "it is not an", "it is an HDF5"))
        return True
    assert everything(back) == everything(atlas_files.from_bytes(sound(), "it"))
    return False


@pytest.mark.slow
def test_a_flipped_bit_in_any_text_is_noticed():
    content = sound()
    start = content.index(b"GCOL")
    texts = list(re.finditer(rb"[ -~]{4,}", content[start + 4 : start + 4096]))
    assert {b"fixed", b"measured", b"Test card", b"Some timings"} <= {text[0] for text in texts}
    for number, text in enumerate(texts):
        damaged = bytearray(content)
        damaged[start + 4 + text.start() + number % len(text[0])] ^= 1 << number % 7
        assert assert_refused_or_unchanged(damaged), text[0]


def test_a_flipped_bit_in_the_request_of_an_unfinished_run_is_noticed():
    content = encode(Contents(atlas_of(), Unfinished("the request", [], ["example"]))).content
    assert decode(content, "it").unfinished.request == "the request"
    with pytest.raises(AtlasError, match="request of /unfinished does not match its checksum"):
        decode(content.replace(b"the request", b"the requesu"), "it")


def test_a_flipped_bit_in_a_value_too_long_for_a_header_is_noticed():
    content = atlas_files.to_bytes(atlas_of({"key": "x" * 62_000}))
    assert len(atlas_files.from_bytes(content, "it").findings["key"].value) == 62_000
    with pytest.raises(AtlasError, match="does not match its checksum"):
        atlas_files.from_bytes(content.replace(b"x" * 9, b"x" * 8 + b"y", 1), "it")


def test_text_that_is_edited_on_purpose_is_read_once_its_checksum_is_deleted(tmp_path):
    (path := tmp_path / "card.h5").write_bytes(sound())
    with h5py.File(path, "a") as file:
        file["card"].attrs["name"] = "Renamed"
    with pytest.raises(AtlasError, match="delete the attribute text_crc32"):
        atlas_files.load(path)
    with h5py.File(path, "a") as file:
        del file["card"].attrs["text_crc32"]
    assert atlas_files.load(path).card.name == "Renamed"


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from(["flip", "overwrite", "zero", "drop", "insert"]))
def test_damage_is_named_or_changes_nothing(rng, kind):
    content = bytearray(sound())
    # Most of a small file is padding, so the damage starts where it holds something.
    at = int(rng.choice(np.flatnonzero(np.frombuffer(sound(), np.uint8)))) + rng.randrange(3)
    length = rng.choice([1, 4, 30, 512])
    if kind == "flip":
        content[at % len(content)] ^= 1 << rng.randrange(8)
    else:
        replacement = {"zero": bytes(length), "drop": b""}.get(kind, rng.randbytes(length))
        content[at : at + length * (kind != "insert")] = replacement
    assert_refused_or_unchanged(content)


@pytest.mark.parametrize("value", [0x1234_5678, 31.25, b"tree-plru", [0x1234_5678, 7]])
def test_a_flipped_bit_in_a_value_is_noticed(value):
    stored = np.asarray(value).tobytes()
    content = atlas_files.to_bytes(atlas_of({"key": value.decode() if isinstance(value, bytes) else value}))
    assert content.count(stored) == 1
    with pytest.raises(AtlasError, match="damaged"):
        atlas_files.from_bytes(content.replace(stored, bytes([stored[0] ^ 1]) + stored[1:]), "it")


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.data())
def test_a_file_cut_anywhere_is_named_as_such(data):
    length = data.draw(st.integers(1, len(sound()) - 1))
    with pytest.raises(AtlasError, match="damaged or cut short") as refusal:
        atlas_files.from_bytes(sound()[:length], "it")
    assert length < 100 or f"it has {length:,} of its {len(sound()):,} bytes" in str(refusal.value)
