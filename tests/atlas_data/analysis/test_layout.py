import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data import load
from gematlas.atlas_data.analysis.layout.analysis import Level, Readers, analyse
from gematlas.atlas_data.analysis.layout.load import Load, Verdict
from gematlas.atlas_data.analysis.layout.padding import find_padding
from gematlas.atlas_data.analysis.layout.placing import Allocation, Pages
from gematlas.atlas_data.analysis.layout.sentences import diagnosis, padding_advice
from gematlas.atlas_data.analysis.layout.tensor import LayoutError, Tensor, parse_numbers
from tests.app.views.wired import wired
from tests.support.layouts import hashed

COLUMN = Tensor.of((32, 16384), 4, tile=(32, 32))
"""Rows 64 KiB apart, and one line of each: no hash of `hashed` tells them apart."""


def element_offsets(extents, tensor):
    places = np.indices(extents).reshape(len(extents), -1)
    return np.abs(tensor.strides) @ places * tensor.element_bytes


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 7), st.integers(-400, 400)), min_size=1, max_size=3),
    st.sampled_from([1, 2, 12, 200]),
    st.integers(0, 300),
)
def test_the_lines_are_those_of_every_byte_of_every_element(dimensions, size, origin):
    shape, strides = zip(*dimensions, strict=True)
    tensor = Tensor.of(shape, size, strides)
    touched = origin + element_offsets(shape, tensor)[:, None] + np.arange(size)
    assert tensor.lines(origin).tolist() == np.unique(touched // 128 * 128).tolist()


@pytest.mark.parametrize("strides", [(30, 6, 1), (1, 4, 20), (70, 1, -10)])
@pytest.mark.parametrize("dimension", range(3))
def test_padding_keeps_elements_apart(strides, dimension):
    padded = Tensor.of((4, 5, 6), 2, strides).padded(dimension, 7)
    assert abs(padded.strides[dimension]) == abs(strides[dimension]) + 7
    assert len(np.unique(element_offsets(padded.shape, padded))) == 4 * 5 * 6


@pytest.mark.parametrize(
    "text",
    ["4096, 64", "4096x64", "4096 × 64", "4096 X 64", "(4096, 64,)", "torch.Size([4096, 64])", "0x1000 64"],
)
def test_shapes_as_people_write_them(text):
    assert parse_numbers(text, "Shape") == (4096, 64)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: parse_numbers("4,096", "Shape"), "thousands separators"),
        (lambda: parse_numbers("4.5", "Shape"), "'4.5' is not a whole number"),
        (lambda: Tensor.of((4, 0), 2), "each at least 1"),
        (lambda: Tensor.of((4, 4), 2, (1,)), "as many strides as dimensions: 2, not 1"),
        (lambda: Tensor.of((4, 4), 0), "at least 1 byte"),
        (lambda: Tensor.of((4, 4), 2, tile=(5, 1)), "does not fit the shape"),
        (lambda: Tensor.of((10**20, 4), 2), "spans over"),
        (lambda: Tensor.of((1 << 16, 1 << 16), 2).lines(), "Give the tile"),
    ],
)
def test_bad_layouts_name_the_cause(make, cause):
    with pytest.raises(LayoutError, match=cause):
        make()


def test_imbalance_is_against_an_even_spread_of_that_many_lines():
    few = Load(np.array([1, 1, 1] + [0] * 77))
    assert (few.imbalance, few.verdict) == (1, Verdict.EVEN)
    assert Load(np.array([9, 1, 0, 0])).imbalance == 3


def test_lines_thrown_at_random_do_not_collide_but_half_of_the_sets_do():
    rng = np.random.default_rng(0)
    for lines in (100, 1024, 2048, 5000):
        for _ in range(50):
            assert Load(rng.multinomial(lines, [1 / 512] * 512), 4).verdict is not Verdict.COLLIDES
    half = Load(np.tile([8, 0], 256), 4)
    assert (half.verdict, half.conflicts) == (Verdict.COLLIDES, 1024)
    assert Load(np.tile([8, 0], 256), 16).verdict is Verdict.FITS
    assert Load(np.full(512, 100), 4).conflicts == 0


@pytest.mark.parametrize("group_size", [1, 4])
def test_no_worse_than_random_agrees_with_lines_thrown_at_random(group_size):
    thrown = group_size * np.random.default_rng(0).multinomial(1024 // group_size, [1 / 94] * 94, 1000)
    loads = sorted((Load(counts, group_size=group_size) for counts in thrown), key=lambda load: load.busiest)
    assert loads[0].random_imbalance == loads[500].imbalance
    assert {load.verdict for load in loads[:940]} == {Verdict.RANDOM}
    assert loads[-1].verdict in (Verdict.UNEVEN, Verdict.COLLIDES)


def test_an_imbalance_that_chance_seldom_gives_is_not_called_random():
    load = Load(np.array([48, *[12] * 58, *[8] * 35]), group_size=4)
    assert (load.lines, round(load.imbalance, 2), load.verdict) == (1024, 4.36, Verdict.UNEVEN)


def test_a_column_lands_in_one_slice_and_one_set():
    found = analyse(hashed(), COLUMN, readers=Readers.HOME_PARTITION)
    assert found.colliding == list(Level)
    loads = [spread.worst for spread in found.spreads.values()]
    assert [(load.used, load.busiest, load.even) for load in loads] == [(1, 32, 4), (1, 32, 1), (1, 32, 4)]
    assert [load.conflicts for load in loads] == [0, 30, 28]


def test_a_dense_tensor_needs_no_padding_however_small():
    for elements in (256, 1 << 16):
        found = analyse(hashed(), Tensor.of((elements,), 4))
        assert Level.L2_SLICES not in found.colliding
    assert not found.colliding
    assert find_padding(hashed(), found).after is None


def test_the_padding_holds_at_places_that_the_search_never_saw():
    atlas = hashed()
    after = find_padding(atlas, analyse(atlas, COLUMN)).after
    assert not after.colliding
    assert after.tensor.span < 1.05 * COLUMN.span
    rows = after.tensor.strides[0] * 4 * np.arange(32)
    assert np.bincount(atlas.l2.locate(rows).slice).max() <= 8


def test_the_padding_ends_the_misses_that_the_bundled_policy_predicts():
    atlas, tensor = load("h100"), Tensor.of((16, 1024, 64), 2, tile=(16, 64, 64))

    def second_pass_misses(layout):
        sets = np.ravel_multi_index(atlas.l1.locate(0x7F12_3400_0000 + layout.lines()), (64, 1024))
        return sum((~atlas.l1.replay([*range(n)] * 2)[n:]).sum() for n in np.bincount(sets).tolist() if n)

    before = analyse(atlas, tensor)
    assert before.colliding == [Level.L1_SETS]
    assert second_pass_misses(tensor) == 1024
    assert second_pass_misses(find_padding(atlas, before).after.tensor) < 128


def test_a_tile_that_is_larger_than_l2_is_not_called_even():
    found = analyse(load("h100"), Tensor.of((64 << 20,), 1), readers=Readers.HOME_PARTITION, placements=2)
    assert found.spreads[Level.L2_SETS].worst.verdict is Verdict.TOO_LARGE
    assert "does not fit in L2, which holds 50 MiB" in diagnosis(found)


def test_data_that_all_sms_read_has_half_of_l2():
    atlas, tensor = load("h100"), Tensor.of((30 << 20,), 1)
    shared, local = (analyse(atlas, tensor, readers=readers, placements=2) for readers in Readers)
    assert shared.spreads[Level.L2_SETS].worst.lines == 2 * local.spreads[Level.L2_SETS].worst.lines
    assert "50 MiB holds only 25 MiB of it" in diagnosis(shared)
    assert "does not fit in L2" not in diagnosis(local)


def test_copies_do_not_make_a_random_spread_collide():
    rng = np.random.default_rng(0)
    for _ in range(200):
        doubled = np.tile(rng.multinomial(900, [1 / 256] * 256), 2)
        assert Load(doubled, 4, replicas=2).verdict is Verdict.OVERFLOWS


@pytest.mark.parametrize("tile", [(16, 64, 64), (16, 48, 64), (13, 100, 64), (2, 8, 64)])
def test_no_sentence_denies_collisions_while_a_set_is_overloaded(tile):
    atlas = load("h100")
    given = analyse(atlas, Tensor.of((16, 1024, 64), 2, tile=tile), levels=[Level.L1_SETS])
    padding = find_padding(atlas, given)
    for found, text in ((given, diagnosis(given)), (padding.after, padding_advice(given, padding))):
        if found is not None:
            overloaded = any(load.busiest > load.ways for load in found.spreads[Level.L1_SETS].loads)
            assert ("not collide" in text, "overflow their L1 set" in text) == (not overloaded, overloaded)


def test_overlapping_dimensions_get_no_padding():
    windows = Tensor.of((32, 2), 4, (16384, 16384))
    padding = find_padding(hashed(), analyse(hashed(), windows))
    assert padding.after is None
    assert "overlap" in padding.reason


def test_l2_depends_on_the_allocation():
    """Pages 16 MiB apart have one key, and scattered ones any."""
    pages_apart = Tensor.of((64, 1 << 22), 4, tile=(64, 1))
    contiguous, scattered = (analyse(hashed(), pages_apart, Allocation(pages)) for pages in Pages)
    assert contiguous.spreads[Level.L2_SLICES].imbalances == (8, 8)
    low, high = scattered.spreads[Level.L2_SLICES].imbalances
    assert low < high < 3


def test_a_start_off_the_line_touches_one_line_more():
    row = Tensor.of((64,), 4)
    counts = {
        alignment: {
            load.lines
            for load in analyse(hashed(), row, Allocation(alignment=alignment)).spreads[Level.L1_SETS].loads
        }
        for alignment in (256, 64)
    }
    assert counts == {256: {2}, 64: {2, 3}}


def test_what_the_atlas_cannot_tell_is_unknown_and_says_why():
    found = analyse(hashed(None), COLUMN)
    assert list(found.spreads) == [Level.L2_SLICES, Level.L1_SETS]
    assert "Run the `set_index` probe" in found.unknown[Level.L2_SETS]
    beyond = analyse(hashed(None), Tensor.of((64, 1 << 20), 4, tile=(64, 1)))
    assert "does not fit in the 14 MiB that was probed" in beyond.unknown[Level.L2_SLICES]
    assert not analyse(wired("topology"), COLUMN).spreads
