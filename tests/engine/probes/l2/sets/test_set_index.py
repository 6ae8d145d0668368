from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.model.hash_maps import read_slice_hash
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, LINE, MIB, PAGE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import scrambled
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.devices.twin.memory import physical
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.probes.l2.sets import set_index
from gematlas.engine.probes.l2.sets.checks import check_sets
from gematlas.engine.probes.l2.sets.frame_fit import decided, placements, sample_pages
from gematlas.engine.probes.l2.sets.set_fit import SortedLines, agreement, fit_set_index
from gematlas.engine.probes.l2.slices.labelling import Labeller
from gematlas.engine.probes.l2.slices.mapping import map_extent
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fit_pages
from gematlas.engine.run.runner import infer, run_probe, run_probes
from tests.support.planted_sets import QUICK, divided

FIXTURES = Path(__file__).parents[4] / "fixtures"
OTHER = {"seed": 1, "period": 3, "modulus": 3, "hashed": 1}
ONLY_XORS = {"seed": 2, "period": 7, "modulus": 1, "hashed": 0, "xors": 4}
PART = QUICK | {"set_index": {"slices": 4, "trials": 200}}
OUTSIDE = {"scramble": scrambled(5)}


@cache
def probed(**shape):
    blueprint = divided(**shape)
    return blueprint, run_probes(Twin(blueprint), ["set_index"], settings=QUICK)


def share_right(blueprint, addresses, sets):
    l2 = blueprint.l2
    return agreement(sets, SortedLines(addresses, l2.route(addresses), l2.set_index(addresses)))


def random_addresses(count=20_000):
    return np.random.default_rng(0).integers(16 * GIB // LINE, size=count) * LINE


@pytest.mark.parametrize("shape", [{}, OTHER, ONLY_XORS])
def test_a_planted_function_comes_back_for_all_physical_addresses(shape):
    blueprint, atlas = probed(**shape)
    addresses = random_addresses()
    assert atlas.value("l2.set_index.conflicts") == atlas.value("l2.set_index.non_conflicts") == 100
    assert atlas.l2.sets.index.count == blueprint.l2.sets
    assert share_right(blueprint, addresses, atlas.l2.sets.index.sets(addresses)) == 1


def test_by_default_the_function_holds_for_the_address_bits_seen_and_is_silent_beyond():
    blueprint = divided(period=13)
    twin = Twin(blueprint)
    atlas = run_probes(twin, ["set_index"], settings=PART)
    frames = atlas.l2.sets.frames
    assert atlas.value("l2.set_index.span") == 3200 * MIB and not frames.whole_memory
    assert "higher address bits were not seen" in atlas.findings["l2.set_index"].method
    addresses = random_addresses()
    addresses = addresses[np.isin(addresses // PAGE, frames.known)]
    assert 3200 * MIB < len(frames.known) * PAGE <= 8 * GIB
    assert share_right(blueprint, addresses, atlas.l2.sets.index.sets(addresses)) == 1
    assert check_sets(ProbeContext(Twin(blueprint), atlas), 100).worse == 1
    offsets = np.random.default_rng(0).integers(2 * GIB, size=20_000)
    low, _, high = (twin.allocate(size * GIB) for size in (2, 7, 2))
    near, far = (map_extent(twin, atlas, buffer, 0, 0).locate(offsets) for buffer in (low, high))
    assert share_right(blueprint, physical(low, offsets), near.set) == 1
    assert (far.slice >= 0).all() and (far.set == -1).all()


@pytest.mark.parametrize(
    ("seen", "known"),
    [(range(9, 23), range(8, 24)), (range(7, 23), range(32)), (range(17, 22), range(16, 24))],
)
def test_frames_are_decided_only_by_bits_that_changed_on_their_own(seen, known):
    assert decided(range(64), np.array(seen), lambda frames: frames) == known


def test_little_free_memory_gives_a_function_for_that_memory_alone():
    twin = Twin(divided())
    taken = twin.allocate(14 * GIB)
    atlas = run_probes(twin, ["set_index"], settings=PART)
    assert GIB < atlas.value("l2.set_index.span") <= 2 * GIB
    assert "GiB of memory" in atlas.findings["l2.set_index"].method
    frames = atlas.l2.sets.frames
    elsewhere = Labeller(twin, atlas, replace(taken, size=GIB)).anchor_classes()
    pages = fit_pages(atlas.l2.hash, atlas.map("slices", "slice_class"), elsewhere)
    assert (pages.keys >= 0).all() and (frames.identify(pages) == -1).all()


def test_a_function_outside_the_family_leaves_the_map_and_the_xors_that_hold():
    blueprint, atlas = probed(**OUTSIDE)
    assert "only 8 of the 40 sets" in atlas.findings["l2.set_index"].reason
    assert atlas.findings["l2.set_index.xors"].agreement == 1
    found = atlas.l2.sets.map
    assert (found.predicted == -1).all() and not found.assumed
    where = atlas.l2.locate(np.arange(0, atlas.l2.size, LINE))
    assert np.array_equal(np.flatnonzero(where.set >= 0) * LINE, np.sort(found.offsets))
    addresses = blueprint.first_frame * PAGE + found.offsets
    assert share_right(blueprint, addresses, atlas.l2.locate(found.offsets).set) == 1


def test_scattered_pages_leave_only_the_map():
    _, atlas = probed(shuffled_pages=True)
    assert "contiguous" in atlas.findings["l2.set_index"].reason
    assert atlas.value("l2.sets") == 40 and atlas.l2.sets.frames is None
    found = atlas.l2.sets.map
    assert np.array_equal(atlas.l2.locate(found.offsets).set, found.measured)


def test_a_map_of_another_allocation_is_not_used_to_locate():
    _, atlas = probed(shuffled_pages=True)
    record = atlas.records["sets"]
    moved = atlas.with_record(replace(record, conditions={**record.conditions, "allocation": "another"}))
    assert (moved.l2.locate(moved.l2.sets.map.offsets).set == -1).all()


def test_the_twin_of_an_atlas_has_its_sets():
    blueprint, atlas = probed()
    twin, addresses = blueprint_of(atlas), random_addresses()
    assert "l2.set_index" not in twin.assumed
    assert share_right(blueprint, addresses, twin.l2.set_index(addresses)) == 1
    assert len(set(zip(twin.l2.route(addresses), blueprint.l2.route(addresses), strict=True))) == 10


def test_a_twin_without_the_function_has_a_balanced_stand_in_that_is_marked():
    _, atlas = probed(**OUTSIDE)
    twin = blueprint_of(atlas)
    counts = np.bincount(twin.l2.set_index(random_addresses(200_000)))
    assert len(counts) == 40 and counts.max() < 1.15 * counts.min()
    again = run_probes(Twin(twin), ["sets"], settings=QUICK)
    assert again.l2.sets.map.assumed
    assert (again.l2.locate(again.l2.sets.map.offsets).set == -1).all()


def test_sets_are_located_in_a_users_array():
    blueprint, atlas = probed()
    twin = Twin(replace(blueprint, first_frame=3001))
    buffer = twin.allocate(512 * MIB)
    offsets = np.random.default_rng(0).integers(buffer.size, size=20_000)
    mapped = map_extent(twin, atlas, buffer, 0, 0)
    assert share_right(blueprint, physical(buffer, offsets), mapped.locate(offsets).set) == 1
    assert mapped.locate([-1, buffer.size]).set.tolist() == [-1, -1]


def test_frames_are_named_only_where_a_run_leaves_no_doubt():
    frames, rng = probed()[1].l2.sets.frames, np.random.default_rng(0)
    named = 0
    for _ in range(30):
        pieces = [start + np.arange(rng.choice([1, 4, 20, 300])) for start in rng.integers(7800, size=12)]
        true = np.concatenate(pieces)
        found = frames.identify(frames.pages(true))
        assert np.array_equal(found[found >= 0], true[found >= 0])
        named += (found >= 0).mean() / 30
    assert named > 0.8
    assert (frames.identify(frames.pages(rng.integers(8192, size=2000))) == -1).all()


def test_verification_passes_on_the_card_and_fails_on_another_function():
    blueprint, atlas = probed()
    assert check_sets(ProbeContext(Twin(blueprint), atlas), 100).worse == 1
    assert check_sets(ProbeContext(Twin(divided(**OUTSIDE)), atlas), 100).conflicts.share < 0.1


def test_a_fit_that_fails_its_conflict_tests_is_inconclusive():
    _, atlas = probed()
    evidence = dict(atlas.records["set_index"].evidence)
    cycles = evidence["conflicts"].data.copy()
    cycles[1, ::10] = 100
    evidence["conflicts"] = replace(evidence["conflicts"], data=cycles)
    assert "predicts only" in infer(PROBES["set_index"], evidence, atlas).findings["l2.set_index"].reason


def test_one_badly_timed_slice_does_not_cost_the_function(monkeypatch):
    blueprint, atlas = probed()
    rounds, time_predictions = [], set_index.time_predictions

    def spoilt_at_first(*arguments):
        rounds.append(time_predictions(*arguments))
        if len(rounds) == 1:
            rounds[0][0, :30] = -200
        return rounds[-1]

    monkeypatch.setattr(set_index, "time_predictions", spoilt_at_first)
    settings = set_index.Settings(memory=2048, **PART["set_index"])
    record = run_probe(ProbeContext(Twin(blueprint), atlas), set_index.PROBE, settings, 0, lambda event: None)
    assert len(rounds) == 2 and record.findings["l2.set_index"].agreement == 1


def test_the_function_survives_the_file_and_damage_is_named(tmp_path):
    _, atlas = probed()
    atlas_files.save(atlas, tmp_path / "card.h5")
    assert load(tmp_path / "card.h5").l2.sets.index == atlas.l2.sets.index
    record = atlas.records["set_index"]
    maps = {**record.maps, "digit": Array(np.zeros(3, int), ("quantity",), "", "")}
    with pytest.raises(AtlasError, match="set index is damaged"):
        atlas.with_record(replace(record, maps=maps)).l2.locate([0])


@cache
def captured(card, memory):
    """Pages and four sorted slices from one 64 GiB allocation. The fit sees three of the slices."""
    data = np.load(FIXTURES / f"{card}_sets.npz")
    maps = {name[5:]: Array(data[name], ("",) * data[name].ndim, "", "") for name in data if "hash_" in name}
    pages = PageMap(read_slice_hash(maps), data["key"].astype(np.int64), data["phase"].astype(np.int64))
    # The samples are densest around page 200, so that is made the middle of an imagined allocation.
    before = 40_000
    frames, page_frames = next(
        placements(data["page"] + before, pages, 2 * (before + 200), memory * GIB // PAGE)
    )
    addresses = page_frames[before] * PAGE + data["line"].astype(np.int64) * LINE
    slices = np.indices(addresses.shape)[0]
    fitted = SortedLines(addresses[:3].ravel(), slices[:3].ravel(), data["set"][:3].ravel())
    return fit_set_index(frames, fitted, 320), SortedLines(addresses[3], slices[3], data["set"][3])


@pytest.mark.parametrize(("card", "memory"), [("h100", 80), ("h200", 140)])
def test_the_function_of_a_real_card_holds_on_another_slice(card, memory):
    index, held_out = captured(card, memory)
    assert index.formula() == "set = 64*((4*(q >> 5) + z) mod 5) + s"
    assert agreement(index.sets(held_out.addresses), held_out) >= 0.999


def test_the_function_of_a_real_card_holds_on_a_separate_capture():
    data = np.load(FIXTURES / "h100_sets.npz")
    addresses = 528 * MIB + data["other_line"].astype(np.int64) * LINE
    lines = SortedLines(addresses, np.zeros_like(addresses), data["other_set"])
    assert agreement(captured("h100", 80)[0].sets(addresses), lines) == 1


def test_a_run_high_in_memory_is_placed_by_the_sets_of_its_lines():
    atlas, rng = load("h200"), np.random.default_rng(0)
    first = min(20_011, len(atlas.l2.sets.frames.known) - 1700)
    sets, numbers = atlas.l2.sets, sample_pages(1600, 64)
    pages = sets.frames.pages(first + numbers)
    anchors = pages.slices(PAGE * np.arange(len(numbers))[:, None] + anchor_lines())
    drawn = LINE * rng.integers(pages.size // LINE, size=400_000)
    drawn = np.concatenate([drawn[pages.slices(drawn) == slice_] for slice_ in (3, 20, 50, 70)])
    offsets = numbers[drawn // PAGE] * PAGE + drawn % PAGE
    evidence = {
        "allocated": np.array([1600]),
        "page": numbers,
        "anchors": atlas.map("slices", "slice_class")[anchors],
        "line": offsets // LINE,
        "line_slice": pages.slices(drawn),
        "evicted_by": sets.index.sets(first * PAGE + offsets),
    }
    fit = set_index._fit(evidence, atlas)
    assert fit.index.count == 320 and fit.page_frames[0] == first
