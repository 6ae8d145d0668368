"""Converts the slice hash, the set index and the page frames to and from the maps that store them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.array import Array


class IndexKeys(NamedTuple):
    """The maps that store a set index, or a bank function of the same form."""

    masks: schema.MapKey
    digit_masks: schema.MapKey
    digit: schema.MapKey
    local_masks: schema.MapKey
    local: schema.MapKey


_SET_INDEX = IndexKeys(
    schema.INDEX_SET_MASKS,
    schema.INDEX_DIGIT_MASKS,
    schema.INDEX_DIGIT,
    schema.INDEX_LOCAL_MASKS,
    schema.INDEX_LOCAL,
)


def slice_hash_maps(slice_hash: SliceHash) -> dict[str, Array]:
    return (
        schema.HASH_TABLE.of(slice_hash.table, slice_hash.formula())
        | _integers(schema.HASH_ROTATION, [slice_hash.window_bits, slice_hash.step])
        | _integers(schema.HASH_ROW_MASKS, slice_hash.row_masks)
        | _integers(schema.HASH_TERM_MASKS, slice_hash.term_masks)
        | _integers(schema.HASH_WEIGHTS, slice_hash.weights)
        | _integers(schema.HASH_SHIFT_MASKS, slice_hash.shift_masks)
        | _integers(schema.HASH_SHIFTS, slice_hash.shifts)
    )


def read_slice_hash(maps: Mapping[str, Array]) -> SliceHash:
    window_bits, step = _read(maps, schema.HASH_ROTATION)
    return SliceHash(
        row_masks=_read(maps, schema.HASH_ROW_MASKS),
        table=maps[schema.HASH_TABLE].data,
        window_bits=window_bits,
        step=step,
        term_masks=_read(maps, schema.HASH_TERM_MASKS),
        weights=_read(maps, schema.HASH_WEIGHTS),
        shift_masks=_read(maps, schema.HASH_SHIFT_MASKS),
        shifts=maps[schema.HASH_SHIFTS].data,
    )


def set_index_maps(index: SetIndex, keys: IndexKeys = _SET_INDEX) -> dict[str, Array]:
    def mask_pairs(key: schema.MapKey, parities: tuple[Parity, ...]) -> dict[str, Array]:
        return key.of(np.array([(one.local, one.physical) for one in parities], np.int64).reshape(-1, 2))

    local, formula = index.local, index.formula() if keys is _SET_INDEX else ""
    return (
        mask_pairs(keys.masks, index.bits)
        | mask_pairs(keys.digit_masks, index.digit_bits)
        | _integers(keys.digit, [index.modulus, index.shift, index.digit_inverted], formula)
        | _integers(keys.local_masks, local.masks)
        | _integers(keys.local, [local.window_bits, local.period, local.inverted], local.formula())
    )


def read_set_index(maps: Mapping[str, Array], keys: IndexKeys = _SET_INDEX) -> SetIndex:
    def parities(key: schema.MapKey) -> tuple[Parity, ...]:
        return tuple(Parity(*pair) for pair in maps[key].data.tolist())

    window_bits, period, inverted = _read(maps, keys.local)
    modulus, shift, digit_inverted = _read(maps, keys.digit)
    local = LocalAddress(window_bits, period, _read(maps, keys.local_masks), inverted)
    bits, digit_bits = parities(keys.masks), parities(keys.digit_masks)
    return SetIndex(local, bits, modulus, shift, digit_bits, digit_inverted)


def frame_maps(frames: Frames) -> dict[str, Array]:
    numbers = [frames.key, frames.phase, frames.known.start, frames.known.stop, frames.whole_memory]
    return schema.INDEX_FRAME_KEYS.of(frames.bit_keys) | _integers(schema.INDEX_FRAMES, numbers)


def read_frames(slice_hash: SliceHash, maps: Mapping[str, Array]) -> Frames:
    key, phase, start, stop, whole_memory = _read(maps, schema.INDEX_FRAMES)
    bit_keys = maps[schema.INDEX_FRAME_KEYS].data
    return Frames(slice_hash, bit_keys, key, phase, range(start, stop), bool(whole_memory))


def _integers(key: schema.MapKey, values: object, formula: str = "") -> dict[str, Array]:
    return key.of(np.asarray(values, np.int64), f"{key.meaning} {formula}".strip())


def _read(maps: Mapping[str, Array], key: schema.MapKey) -> tuple[int, ...]:
    return tuple(maps[key].data.tolist())
