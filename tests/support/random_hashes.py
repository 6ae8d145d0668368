"""Atlases whose hashes are drawn at random, for tests of the code that is generated from them."""

import numpy as np

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inferred
from gematlas.atlas_data.model.hash_maps import frame_maps, set_index_maps, slice_hash_maps
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from tests.support.atlases import CARD

SLICES = 20


def drawn(seed, *, plain=False):
    """An atlas whose hashes are random, with every term that their forms have or with none."""
    rng = np.random.default_rng(seed)

    def masks(count, bits):
        return tuple(int(mask) << 7 for mask in rng.integers(1 << bits - 7, size=count))

    def parities(count):
        return tuple(map(Parity, rng.integers(1 << 22, size=count).tolist(), masks(count, 34)))

    if plain:
        hash = SliceHash(masks(7, 21), rng.integers(SLICES, size=(128, 1), dtype=np.int16), 21)
        index = SetIndex(LocalAddress(12, 1), parities(5))
    else:
        table = rng.permutation(SLICES).astype(np.int16).reshape(4, 5)
        hash = SliceHash(
            masks(2, 21), table, 17, 8, masks(3, 21), (1, -2, 9), masks(2, 21), np.array([0, 7, -1, 3])
        )
        index = SetIndex(LocalAddress(17, 5, masks(3, 36), 5), parities(6), 5, 5, parities(2), 2)
    frames = Frames(hash, np.array(masks(13, 21)), masks(1, 21)[0], 3, range(1 << 13), True)
    slices = np.arange(SLICES)
    probed = frames.pages(np.arange(700, 764))
    page_maps = lists(page_key=[*probed.keys, -1], page_phase=[*probed.phases, 0], page_frame=[-1] * 65)
    probes = {
        "topology": ({}, lists(sm_partition=[1, 1, 0, 1, 0])),
        "slices": ({}, lists(slice_partition=slices // 10, slice_fbp=slices // 3)),
        "slice_hash": ({"l2.slice_hash": hash.formula()}, slice_hash_maps(hash) | page_maps),
        "set_index": ({"l2.set_index": index.formula()}, set_index_maps(index) | frame_maps(frames)),
        "l1_index": (
            {"l1.index_bits": 47, "l1.sets": 32},
            lists(set_masks=masks(5, 47), slice_masks=masks(2, 47)),
        ),
    }
    atlas = Atlas(CARD)
    for probe, (values, maps) in probes.items():
        findings = {
            key: inferred(value, "", "", "", agreement=0.99999, held_out=100_000)
            for key, value in values.items()
        }
        atlas = atlas.with_record(Record(probe, findings, {}, maps))
    return atlas


def lists(**values):
    return {name: Array(np.array(items), ("item",), "", "") for name, items in values.items()}
