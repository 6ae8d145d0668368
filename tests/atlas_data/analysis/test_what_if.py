"""An edited atlas is consistent in itself, and presents nothing that no longer holds."""

import json
from functools import cache

import numpy as np
import pytest

from gematlas.atlas_data import Status, load
from gematlas.atlas_data.analysis.comparison.atlases import compare_atlases
from gematlas.atlas_data.analysis.comparison.rows import Verdict
from gematlas.atlas_data.analysis.what_if import EditError, changes, edit, editable
from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.copy_slices import copy_slices
from gematlas.atlas_data.model.hash_equations import locate_physical, physical_address_of
from gematlas.atlas_data.model.policy_trials import traced_caches
from gematlas.atlas_data.store.atlas_files import from_bytes, to_bytes

real = cache(load)
EVERYTHING = (
    "l2.slices=96 l2.sets=256 l2.ways=8 l2.policy=fifo l2.copy.ways=4 l2.latency.near=200 "
    "l1.sets=64 l1.ways=2 const.l1.sets=16 const.gcc.ways=16 const.gcc.latency=80"
)


def edited(text, card="h100"):
    atlas = real(card) if isinstance(card, str) else card
    return edit(atlas, dict(word.split("=") for word in text.split()))


def without(atlas, *probes):
    return Atlas(atlas.card, {name: record for name, record in atlas.records.items() if name not in probes})


@pytest.mark.parametrize(
    ("card", "text"),
    [
        ("h100", "l2.sets=256"),
        ("h100", "l2.sets=97"),
        ("h100", "l2.slices=96"),
        ("h100", "l2.slices=50 l2.sets=160"),
        ("h100", "l2.slices=2 l2.sets=1"),
        ("h100", "l2.slice_hash=modulo"),
        ("h100", "l2.slice_hash=xor:4KiB l2.set_index=modulo l2.sets=100"),
        ("h100", "l2.slice_hash=modulo:2MiB l2.slices=8 l2.sets=64"),
        ("h200", "l2.slices=64"),
        ("h200", "l2.slice_hash=xor"),
        ("h200", "l2.set_index=xor"),
    ],
)
def test_the_geometry_the_hashes_and_the_maps_of_l2_agree(card, text):
    atlas = edited(text, card)
    l2 = atlas.caches["l2"]
    assert atlas.card.l2_bytes == l2.bytes or l2.bytes == real(card).value(schema.L2_BYTES)
    assert l2.bytes == l2.slices * l2.sets * l2.ways * 128
    assert sum(atlas.value(schema.L2_FBP_SIZES)) == l2.slices == atlas.map(schema.LOAD_LATENCY).shape[1]
    assert np.bincount(atlas.map(schema.SLICE_FBP)).tolist() == atlas.value(schema.L2_FBP_SIZES)
    partition = atlas.map(schema.SLICE_PARTITION)
    assert (partition[copy_slices(atlas)[0]] != partition).all()

    offsets = 128 * np.arange(1 << 19)
    places = atlas.l2.locate(offsets)
    counts = np.bincount(places.slice.astype(int) * l2.sets + places.set, minlength=l2.slices * l2.sets)
    assert len(counts) == l2.slices * l2.sets
    assert counts.mean() / 2 < counts.min() <= counts.max() < 1.5 * counts.mean()
    physical = locate_physical(atlas, physical_address_of(atlas, offsets[::97]))
    assert (physical.slice == places.slice[::97]).all() and (physical.set == places.set[::97]).all()


def test_modulo_hashes_are_what_their_name_says():
    atlas = edited("l2.slice_hash=modulo:256 l2.set_index=modulo l1.index=modulo")
    addresses = np.random.default_rng(0).integers(atlas.card.memory_bytes, size=2000)
    places, block = locate_physical(atlas, addresses), addresses // 256
    assert (places.slice == block % 2 * 40 + block % 80 // 2).all()
    assert (places.set == (block // 80 * 2 + addresses // 128 % 2) % 320).all()
    in_l1 = atlas.l1.locate(addresses)
    assert (in_l1.set * 4 + in_l1.slice == addresses // 128 % 512).all()


def test_a_new_count_keeps_the_measured_xors():
    offsets, before = 128 * np.arange(0, 1 << 20, 7), real("h100")
    assert (edited("l2.sets=640").l2.locate(offsets).set % 320 == before.l2.locate(offsets).set).all()
    for card in ("h100", "h200"):
        atlas = edited("l2.slices=96", card)
        assert atlas.value(schema.L2_PARTITION_MASK) == real(card).value(schema.L2_PARTITION_MASK)
        assert atlas.l2.sets.index.bits == real(card).l2.sets.index.bits


def test_edited_masks_decide_the_slice():
    masks = next(one for one in editable(real("h100")) if one.key == "l2.slice_hash.masks").current.split(",")
    same = edit(real("h100"), {"l2.slice_hash.masks": ",".join(masks)})
    other = edit(
        real("h100"), {"l2.slice_hash.masks": ",".join([hex(int(masks[0], 16) ^ 1 << 29), *masks[1:]])}
    )
    addresses = np.random.default_rng(0).integers(1 << 36, size=2000)
    moved = locate_physical(same, addresses).slice != locate_physical(other, addresses).slice
    assert (locate_physical(same, addresses).slice == locate_physical(real("h100"), addresses).slice).all()
    assert (moved == (addresses >> 29 & 1)).all()


def test_an_atlas_without_a_set_index_gets_one():
    atlas = edited("l2.sets=128", without(real("h100"), "set_index"))
    assert set(atlas.l2.locate(128 * np.arange(1 << 16)).set.tolist()) == set(range(128))


@pytest.mark.parametrize("text", ["l1.sets=32", "l1.slices=1", "l1.slices=8 l1.sets=256", "l1.index=xor"])
def test_consecutive_lines_fill_every_set_of_an_edited_l1(text):
    atlas = edited(text)
    l1 = atlas.caches["l1"]
    places = atlas.l1.locate((1 << 40) + 128 * np.arange(l1.slices * l1.sets))
    assert sorted(places.slice * l1.sets + places.set) == list(range(l1.slices * l1.sets))
    assert l1.bytes <= atlas.value(schema.L1_TAG_BYTES) == l1.slices * l1.sets * l1.ways * 128


def test_limits_and_policies_scale_with_the_ways():
    atlas = edited("l2.ways=8 l1.ways=8")
    assert [atlas.value(key) for key in (schema.L2_COPY_WAYS, schema.L2_DIRTY_WAYS)] == [8, 3]
    assert atlas.value(schema.L1_POLICY) == "slru-4-demote"
    assert atlas.value(schema.L1_DEFAULT_BYTES) == real("h100").value(schema.L1_DEFAULT_BYTES) + 256 * 1024
    assert not atlas.l2.replay([*range(9), 0])[-1] and real("h100").l2.replay([*range(9), 0])[-1]


def test_a_latency_moves_its_matrix_and_the_same_delay_under_other_names():
    before, after = real("h100"), edited("l2.latency.near=176.1 const.l1.latency=20")
    assert np.allclose(before.map(schema.LOAD_LATENCY) - after.map(schema.LOAD_LATENCY), 100)
    assert after.value(schema.L2_LATENCY_COPY) == round(before.value(schema.L2_LATENCY_COPY) - 100, 1)
    assert after.value(schema.L2_LATENCY_FAR) == before.value(schema.L2_LATENCY_FAR)
    assert after.value(schema.CONST_PATH_LATENCY("indexed")) == 20


def test_nothing_that_changed_passes_for_a_measurement():
    before, after = real("h100"), from_bytes(to_bytes(edited(EVERYTHING)), "edited")
    assert after.card.hypothetical and after.card.identity != before.card.identity
    assert all(map(after.is_current, after.records))
    for key, finding in after.findings.items():
        if finding.status is Status.HYPOTHETICAL:
            assert "/evidence/" not in finding.evidence and finding.agreement is finding.uncertainty is None
        else:
            assert finding == before.findings[key]
            assert "/evidence/" not in finding.evidence or after.evidence(finding.evidence)
    stale = ("simulation.", "knee.latency", "l2.twin.", "l2.outlives.", "l2.set_index.", "bench.sgemm")
    assert not [key for key in after.findings if key.startswith(stale)]
    assert sorted(traced_caches(after)) == ["const.l0", "const.l1"]
    assert after.l2.sets.map is None
    assert before.value(schema.L2_WAYS) == 16 and not before.card.hypothetical


def test_edits_accumulate():
    atlas = edited("l2.sets=160 l2.ways=4", edited("l2.ways=8 l2.slices=40"))
    assert changes(atlas) == {"l2.ways": "4", "l2.slices": "40", "l2.sets": "160"}
    assert atlas.findings[schema.CARD_L2_BYTES].status is Status.HYPOTHETICAL
    assert changes(real("h100")) == {}


def test_every_setting_takes_its_current_value():
    atlas = real("h200")
    same = edit(atlas, {setting.key: setting.current for setting in editable(atlas)})
    assert [cache.bytes for cache in same.caches.values()] == [cache.bytes for cache in atlas.caches.values()]


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in ("accel-sim-2", "html")])
def test_every_file_of_an_export_says_that_it_is_hypothetical(name):
    files = FORMATS[name].files(edited(EVERYTHING))
    assert files and not [file for file, text in files.items() if "hypothetical" not in text.lower()]
    if name == "json":
        assert all(json.loads(text)["hypothetical"] is True for text in files.values())


def test_the_simulator_config_changes_only_where_the_edit_does():
    def options(atlas):
        files = FORMATS["accel-sim-1"].files(atlas)
        lines = (files["gpgpusim.config"] + files["gematlas.params"]).splitlines()
        return {line.partition("#")[0].strip() for line in lines}

    changed = options(edited("l2.policy=fifo")) - options(real("h100"))
    assert changed and all("dl2" in line or "policy" in line for line in changed), changed


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("l2.ways=0", "from 1 to 256"),
        ("l2.ways=8.5", "not a whole number"),
        ("l2.wyas=8", "Did you mean l2.ways"),
        ("l2.bytes=1", "follows from"),
        ("l2.fbps=4", "cannot be edited"),
        ("l2.slices=81", "among 2 partitions"),
        ("l2.sets=4096 l2.ways=256", "the limit is 1 GiB"),
        ("l2.policy=belady", "There is no policy belady"),
        ("l2.ways=4 l2.policy=slru-8", "for 4 ways"),
        ("l2.copy.ways=17", "a set that has 16"),
        ("l2.slice_hash=md5", "modulo or xor"),
        ("l2.slice_hash=modulo:100", "power of two"),
        ("l2.slice_hash=xor:2MiB", "up to 128 KiB"),
        ("l2.slice_hash.masks=0x80", "has 7 masks"),
        ("l2.slice_hash.masks=" + ",".join(["0x80"] * 7), "stay unused"),
        ("l1.sets=100", "power of two"),
        ("l1.sets=4096 l1.ways=64", "the limit is"),
        ("const.l1.sets=2048", "too few lines"),
        ("const.gcc.ways=1", "instruction L1"),
        ("l1.latency=-3", "from 1 to"),
        ("l1.latency=nan", "not a number"),
        ("l2.latency.near=600", "cannot be faster"),
        ("l2.latency.near=32 const.gcc.latency=50", "in no time"),
    ],
)
def test_an_impossible_value_is_refused_with_the_reason(text, reason):
    with pytest.raises(EditError, match=reason):
        edited(text)


def test_what_was_not_probed_cannot_be_edited():
    with pytest.raises(EditError, match="Run `geometry` first"):
        edited("l2.ways=8", without(real("h100"), "geometry"))


def test_a_comparison_shows_even_a_small_edit_as_a_difference():
    comparison = compare_atlases(real("h100"), edited("l2.latency.far=456"))
    differing = {row.key for row in comparison.rows if row.verdict is Verdict.DIFFERS}
    assert differing == {schema.L2_LATENCY_FAR, schema.L2_INVALIDATION_CYCLES}
    assert comparison.second.hypothetical and not comparison.first.hypothetical


def test_without_copies_every_far_load_is_slow_and_the_partitions_are_still_exported():
    atlas = edited("l2.copy.ways=0")
    far = atlas.map(schema.SM_PARTITION)[:, None] != atlas.map(schema.SLICE_PARTITION)
    cycles = atlas.map(schema.LOAD_LATENCY)[far].mean() - atlas.value(schema.TIMING_OVERHEAD)
    assert cycles == pytest.approx(atlas.value(schema.L2_LATENCY_FAR), abs=5)
    assert not atlas.knows(schema.L2_LATENCY_COPY) and not atlas.map(schema.COHERENCE_TABLE)[:, 1].any()
    files = FORMATS["accel-sim-1"].files(atlas)
    assert "\npartitions.crossing_cycles 0" in files["gematlas.params"]
    assert "l2.latency.far" in files["gpgpusim.config"].partition("-gpgpu_l2_rop_latency")[2].splitlines()[0]
