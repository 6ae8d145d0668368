import json
from dataclasses import replace
from pathlib import Path

import pytest

from gematlas.atlas_data.analysis.comparison.against_mt4g import compare_with_mt4g
from gematlas.atlas_data.analysis.comparison.atlases import compare_atlases
from gematlas.atlas_data.cache.set_index import Parity
from gematlas.atlas_data.formats.mt4g import Mt4gError, read_mt4g
from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.model.hash_maps import slice_hash_maps
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.units import KIB
from tests.app.views.wired import HASH, changed, found
from tests.support.atlases import atlas_of
from tests.support.layouts import SET_INDEX, hashed

SAMPLES = Path(__file__).parents[2] / "fixtures" / "mt4g"


def rows_of(comparison):
    return {row.key: row for row in comparison.rows}


def verdict(key, first, second):
    return rows_of(compare_atlases(first, second))[key].verdict


@pytest.mark.parametrize(
    ("key", "one", "other", "expected"),
    [
        ("l2.slices", 80, 94, "differs"),
        ("l2.bytes", 50 << 20, (50 << 20) + 128, "differs"),
        ("l2.policy", "lru", "lru", "same"),
        ("a.latency", found(270.0, uncertainty=18), found(300.0, uncertainty=18), "within uncertainty"),
        ("a.latency", found(270.0, uncertainty=18), found(310.0, uncertainty=18), "differs"),
        ("a.rate", found(127.8, uncertainty=0), found(127.9, uncertainty=0), "within uncertainty"),
        ("a.latency", found(10.1, "cycles"), found(10.9, "cycles"), "within uncertainty"),
        ("a.latency", found(31.0, "cycles", raw=44), found(44.0, "cycles"), "unlike"),
        ("a.rate", found(5.0, "GB/s"), found(5.0, "B/cycle"), "unlike"),
        ("l1.index_bits", 47, 40, "unlike"),
        ("l2.coherence.invalidation", 171.1, 178.9, "unlike"),
        ("simulation.mape.held_out", 9.0, 14.0, "unlike"),
        ("l2.ways", 16, inconclusive("too noisy"), "unknown"),
        ("const.l0.paths", ["uniform", "immediate"], ["immediate", "uniform"], "same"),
        ("l2.fbp_sizes", [7, 8, 8], [8, 8, 7], "renumbered"),
        ("l2.fbp_sizes", [7, 8, 8], [8, 7, 7], "differs"),
        ("topology.gpc_partitions", [0, 0, 1], [1, 0, 1], "renumbered"),
        ("topology.gpc_partitions", [0, 0, 1, 1], [0, 1, 1, 1], "differs"),
        ("l2.mirror_fbps", [2, 3, 0, 1], [3, 2, 1, 0], "renumbered"),
        ("l2.mirror_fbps", [2, 3, 0, 1], [2, -1, 0, -1], "differs"),
        ("l2.mirror_fbps", [2, 3, 0, 1], [9, 9, 9, 9], "unknown"),
        ("const.l1.index_masks", [0x40, 0x80], [0xC0, 0x40], "renumbered"),
        ("const.l1.index_masks", [0x40, 0x80], [0x40, 0x100], "differs"),
    ],
)
def test_verdicts(key, one, other, expected):
    assert verdict(key, atlas_of({key: one}), atlas_of({key: other})) == expected


def test_a_workloads_cycles_are_compared_only_under_one_digest():
    def timed(cycles, **digests):
        findings = {f"bench.{name}.cycles": found(cycles, "cycles") for name in digests}
        return atlas_of().with_record(Record("bench", findings, parameters=digests))

    rows = rows_of(compare_atlases(timed(5e3, rope="a", gemv="b"), timed(7e3, rope="a", gemv="c")))
    assert rows["bench.gemv.cycles"].verdict == "unlike"
    assert rows["bench.rope.cycles"].verdict == "differs"
    assert "different" not in rows["bench.rope.cycles"].note


def test_an_atlas_agrees_with_itself():
    comparison = compare_atlases(hashed(), hashed())
    assert {row.verdict for row in comparison.rows if row.first.conclusive} == {"same"}
    assert "one and the same card" in comparison.notes[0]


def test_partitions_are_weighed_by_their_gpcs_sizes():
    one, other = (
        atlas_of({"topology.gpc_sizes": [16, 16, 18, 18], "topology.gpc_partitions": sides})
        for sides in ([0, 1, 0, 1], [0, 0, 1, 1])
    )
    row = rows_of(compare_atlases(one, other))["topology.gpc_partitions"]
    assert (row.verdict, row.note) == ("differs", "SMs in each partition: 34 | 34 against 32 | 36.")


def test_hashes_are_compared_by_what_they_put_together():
    def with_hash(**changes):
        maps = {name: array.data for name, array in slice_hash_maps(replace(HASH, **changes)).items()}
        return changed(hashed(), "slice_hash", **maps)

    relabelled = with_hash(row_masks=(0x1100 ^ 0x2400, 0x8800, 0x2400), table=HASH.table[::-1])
    assert verdict("l2.slice_hash", hashed(), relabelled) == "same"
    assert verdict("l2.slice_hash", hashed(), with_hash(row_masks=(0x1100, 0x2400, 0x4800))) == "differs"


def test_set_indices_are_compared_by_what_they_put_together():
    for masks, expected in (((0x280, 0x80), "renumbered"), ((0x80, 0x4000), "differs")):
        other = hashed(replace(SET_INDEX, bits=tuple(Parity(0, mask) for mask in masks)))
        assert verdict("l2.set_index", hashed(), other) == expected
    for masks, expected in (([0x1180, 0x100], "renumbered"), ([0x1080, 0x400], "differs")):
        assert verdict("l1.index", hashed(), changed(hashed(), "l1_index", set_masks=masks)) == expected


def against(sample):
    values = {
        "l1.latency": found(31.0, "cycles", raw=38),
        "l1.line_bytes": 128,
        "l2.partitions": 2,
        "const.l1.bytes": 2 * KIB,
        "const.gcc.bytes": 128 * KIB,
        "dram.bandwidth.read": found(2750.0, "GB/s"),
    }
    return rows_of(compare_with_mt4g(atlas_of(values), read_mt4g(sample)))


def edited(tmp_path, edit, encoding="utf-8"):
    document = json.loads((SAMPLES / "h100.json").read_text())
    edit(document)
    (tmp_path / "edited.json").write_text(json.dumps(document), encoding)
    return tmp_path / "edited.json"


def test_mt4g_is_converted_and_compared_only_where_it_means_the_same():
    rows = against(SAMPLES / "h100.json")
    for key in (
        "card.sm_clock",
        "card.sms",
        "card.compute_capability",
        "l1.line_bytes",
        "l2.partition_bytes",
    ):
        assert rows[key].verdict == "same"
    assert rows["dram.bandwidth.read"].second.value == pytest.approx(2561.0317 * 2**30 / 1e9)
    assert rows["const.l1.bytes"].verdict == "within uncertainty"
    assert rows["l1.latency"].verdict == "unlike"
    assert "timing overhead" in rows["l1.latency"].note
    assert rows["l2.line_bytes"].verdict == "unknown"


def test_65537_at_no_confidence_means_over_64_kib():
    row = against(SAMPLES / "h100.json")["const.gcc.bytes"]
    assert (row.second.value, row.lower_bound, row.verdict) == (64 * KIB, True, "within uncertainty")
    small = compare_with_mt4g(atlas_of({"const.gcc.bytes": 32 * KIB}), read_mt4g(SAMPLES / "h100.json"))
    assert rows_of(small)["const.gcc.bytes"].verdict == "differs"
    assert rows_of(small)["const.gcc.bytes"].change is None


def test_any_other_size_at_low_confidence_is_no_value(tmp_path):
    row = against(edited(tmp_path, lambda d: d["memory"]["l1"]["lineSize"].update(confidence=0.3)))[
        "l1.line_bytes"
    ]
    assert (row.verdict, row.second.value) == ("unknown", None)
    assert "confidence in 128 bytes is only 0.3" in row.note


def test_amd_numbers_that_only_look_alike_are_unlike():
    rows = against(SAMPLES / "mi210.json")
    assert rows["card.compute_capability"].second.value == "9.0"
    assert {rows[key].verdict for key in ("card.compute_capability", "card.sms", "card.shared_bytes")} == {
        "unlike"
    }
    assert (rows["l1.line_bytes"].verdict, rows["l1.line_bytes"].change) == ("differs", -0.5)
    assert rows["memory.scalarL1.sharedBetween"].second.value == ["0 1", "3"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_partial_file_as_other_programs_save_it(tmp_path, encoding):
    def edit(document):
        document["memory"] = {"l1": {"lineSize": {"size": 128.0, "unit": " Bytes", "confidence": 1}}}
        document["general"]["computeCapability"] = {"minor": 0.0, "major": 9.0}
        del document["compute"]

    rows = against(edited(tmp_path, edit, encoding))
    assert [rows[key].verdict for key in ("l1.line_bytes", "card.compute_capability")] == ["same", "same"]
    assert rows["card.sms"].note == "Not in the second."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"general": {},\n"memory": ', "line 2, column 11 is not JSON"),
        (b"[1]", "no MT4G result"),
        (b'{"findings": {}}', "Give the atlas itself"),
        (b'{"general": {"a": 1, "a": 2}, "memory": {}}', '"a" stands twice'),
        (
            b'{"general": {}, "memory": {"x": {"value": "n/a", "unit": "bytes"}}}',
            'memory.x: "n/a" stands where',
        ),
        (b'{"general": {}, "memory": {"x": {"value": 1}}}', "memory.x: it has no unit"),
        (bytes(range(64)) + bytes(64) + b"\xff", "not a text file"),
    ],
    ids=range(8),
)
def test_a_bad_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(Mt4gError, match=cause):
        read_mt4g(tmp_path / "bad.json")
