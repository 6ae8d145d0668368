"""The quick ways to locate addresses give what the equations say, in plain Python integers."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data import load
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.cache.xors import looked_up
from gematlas.atlas_data.util.batches import BATCH
from gematlas.atlas_data.util.units import PAGE

MASKS = st.integers(0, (1 << 48) - 1)
ADDRESSES = st.lists(st.integers(0, 1 << 36) | MASKS, min_size=1, max_size=4)
PARITIES = st.lists(st.builds(Parity, MASKS, MASKS), max_size=5).map(tuple)


def xors(address, masks):
    return sum((address & mask).bit_count() % 2 << place for place, mask in enumerate(masks))


@given(ADDRESSES, st.lists(MASKS, max_size=18))
def test_looking_up_gives_the_parities(addresses, masks):
    assert looked_up(np.array(addresses), masks).tolist() == [xors(address, masks) for address in addresses]


@settings(max_examples=60)
@given(ADDRESSES, st.lists(MASKS, max_size=7), PARITIES, PARITIES, st.data())
def test_a_set_index_follows_its_equations(addresses, masks, bits, digit_bits, data):
    window, period, modulus, shift = (
        data.draw(st.integers(*ends)) for ends in ((7, 21), (1, 47), (1, 9), (0, 8))
    )
    inverted, digit_inverted = (
        data.draw(st.integers(0, (1 << len(part)) - 1)) for part in (masks, digit_bits)
    )
    local = LocalAddress(window, period, tuple(masks), inverted)

    def set_of(a):
        q = ((a >> window) * 2 ** len(masks) + (xors(a, masks) ^ inverted)) // period
        s, z = (
            xors(q, [p.local for p in ps]) ^ xors(a, [p.physical for p in ps]) for ps in (bits, digit_bits)
        )
        return 2 ** len(bits) * (((q >> shift) * 2 ** len(digit_bits) + (z ^ digit_inverted)) % modulus) + s

    index = SetIndex(local, bits, modulus, shift, digit_bits, digit_inverted)
    assert index.sets(addresses).tolist() == [set_of(address) for address in addresses]


def test_a_page_map_follows_its_hash_over_several_batches():
    rng, hash = np.random.default_rng(0), load("h200").l2.hash
    keys, phases = rng.choice(hash.distinct_keys(), 8), rng.integers(hash.period, size=8)
    keys[3] = -1
    offsets = rng.integers(-2 * PAGE, 10 * PAGE, (3, BATCH - 1))
    pages = (offsets // PAGE).clip(0, 7)
    known = (offsets // PAGE == pages) & (pages != 3)
    expected = np.where(known, hash.slices(offsets % PAGE, keys[pages], phases[pages]), -1)
    assert np.array_equal(PageMap(hash, keys, phases).slices(offsets), expected)
