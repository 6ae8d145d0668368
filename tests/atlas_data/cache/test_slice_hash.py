import numpy as np
import pytest

from gematlas.atlas_data import Atlas, AtlasError
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model.hash_maps import read_slice_hash, slice_hash_maps
from gematlas.atlas_data.util.units import LINE, PAGE
from tests.support.planted_hashes import small_card

HASH = SliceHash(
    row_masks=(0x4_0000_1000,),
    table=np.array([[4, 0, 2], [1, 5, 3]], np.int16),
    window_bits=17,
    step=2,
    term_masks=(0x20100,),
    weights=(1,),
    shift_masks=(0x40_0400,),
    shifts=np.array([0, 2]),
)


def test_the_equations_say_it_all():
    assert HASH.equations() == [
        "slice = table[r][(2*w + x0 + shift[y]) mod 3]",
        "w = a >> 17  (windows of 128 KiB)",
        "r0 = a12 ^ a34  (0x400001000)",
        "x0 = a8 ^ a17  (0x20100)",
        "y0 = a10 ^ a22  (0x400400)",
        "shift = 0 2",
        "table[0] = 4 0 2",
        "table[1] = 1 5 3",
    ]


def test_the_model_computes_its_equations():
    addresses = np.random.default_rng(0).integers(1 << 38, size=2000)
    a = [addresses >> bit & 1 for bit in range(38)]
    expected = HASH.table[a[12] ^ a[34], (2 * (addresses >> 17) + (a[8] ^ a[17]) + 2 * (a[10] ^ a[22])) % 3]
    assert (HASH.slices(addresses) == expected).all()
    assert (read_slice_hash(slice_hash_maps(HASH)).slices(addresses) == expected).all()


def test_a_key_and_a_phase_stand_for_the_page_number():
    pages, offsets = (
        PageMap(HASH, np.array([0x400, -1]), np.array([2 * 16 % 3, -1])),
        np.arange(0, PAGE, LINE),
    )
    assert (pages.slices(offsets) == HASH.slices(2 * PAGE + offsets)).all()
    assert pages.slices([-1, PAGE, 2 * PAGE, 1 << 62]).tolist() == [-1] * 4
    assert pages.lines(5, 1, 9000).tolist() == [a for a in range(128, 9000, 128) if pages.slices(a) == 5]


def test_locate_keeps_the_shape_and_agrees_with_the_slice_map():
    atlas = small_card()[1]
    where = atlas.l2.locate(np.arange(5, PAGE, LINE, dtype=np.uint32).reshape(128, -1))
    assert {part.shape for part in where} == {(128, 128)}
    assert (where.slice.ravel() == atlas.map("slices", "line_slice")).all()
    assert (where.partition == atlas.map("slices", "slice_partition")[where.slice]).all()
    assert (where.fbp == atlas.map("slices", "slice_fbp")[where.slice]).all()
    assert atlas.l2.locate(5).slice == where.slice[0, 0]
    assert atlas.l2.locate([]).fbp.shape == (0,)
    assert np.array(atlas.l2.locate([-1, atlas.l2.size])).tolist() == [[-1, -1]] * 4


@pytest.mark.parametrize("offsets", [[1.5], "0x80", [1 << 70], [True]])
def test_offsets_are_whole_numbers(offsets):
    with pytest.raises(AtlasError, match="whole numbers"):
        small_card()[1].l2.locate(offsets)


def test_an_atlas_without_slices_names_the_probe_to_run():
    with pytest.raises(AtlasError, match="`slices` probe"):
        Atlas(small_card()[1].card).l2.locate([0])
