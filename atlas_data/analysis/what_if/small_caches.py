"""Edits L1 and the constant caches, whose slices and sets are plain XORs of address bits."""

from collections.abc import Sequence

import numpy as np

from gematlas.atlas_data.analysis.what_if import policies
from gematlas.atlas_data.analysis.what_if.draft import BY_EDIT, Draft, EditError
from gematlas.atlas_data.analysis.what_if.hashes import are_independent, index_masks, twos
from gematlas.atlas_data.analysis.what_if.settings import index_setting
from gematlas.atlas_data.cache.equations.building import CONSTANT_BANK_BYTES
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.bounds import MAX_SMALL_CACHE_LINES
from gematlas.atlas_data.model.schema import CacheKeys, ConstantKeys, Key, SmConstantKeys
from gematlas.atlas_data.util.units import format_bytes

_PRODUCT = "Slices × sets × ways × line size."
_RESIZED = "The original XORs that still apply, completed with single address bits."


def apply(draft: Draft) -> None:
    for keys in (schema.L1_CACHE, schema.CONST_L0, schema.CONST_L1, schema.GCC):
        geometry = [key for key in (keys.slices, keys.sets, keys.ways) if key]
        if draft.edits.keys().isdisjoint([*geometry, keys.policy, index_setting(keys)]):
            continue
        for key in geometry:
            if key in draft.edits:
                draft.set(key, draft.wanted(key))
        policies.apply(draft, keys)
        if isinstance(keys, ConstantKeys):
            _edit_constant_cache(draft, keys)
        else:
            _edit_l1(draft)


def _edit_l1(draft: Draft) -> None:
    keys, atlas = schema.L1_CACHE, draft.original
    slice_bits, set_bits = _index_bits(draft, schema.L1_SLICES), _index_bits(draft, keys.sets)
    size = _capacity(draft, keys, slice_bits + set_bits)
    if index_setting(keys) in draft.edits or draft.differs(schema.L1_SLICES, keys.sets):
        address_bits = atlas.value(schema.L1_INDEX_BITS)
        old = [atlas.map(key).tolist() for key in (schema.L1_SLICE_MASKS, schema.L1_SET_MASKS)]
        (slice_masks, set_masks), method = _masks(draft, keys, old, (slice_bits, set_bits), address_bits)
        draft.set(schema.L1_INDEX_BITS, address_bits, f"The index is hypothetical. {method}")
        draft.set_map(schema.L1_SLICE_MASKS, np.array(slice_masks, np.int64))
        draft.set_map(schema.L1_SET_MASKS, np.array(set_masks, np.int64))
    _resize_l1_storage(draft, size)
    draft.remove(schema.L1_VICTIMS_OTHER_SET, schema.L1_VICTIMS_OLDEST_WAY, schema.L1_VICTIM_SETS)
    draft.remove(schema.L1_VICTIMS_FAVOUR_EARLY, schema.L1_VICTIMS_EARLY_TO_LATE)
    draft.remove_probe(schema.LATENCY_CURVE.probe)


def _resize_l1_storage(draft: Draft, tag_bytes: int) -> None:
    """More tags bring more storage. Fewer leave the storage alone, so shared memory keeps its sizes."""
    atlas = draft.original
    draft.derive(schema.L1_TAG_BYTES, tag_bytes, _PRODUCT)
    if not atlas.knows(schema.L1_TAG_BYTES):
        return
    added = max(tag_bytes - atlas.value(schema.L1_TAG_BYTES), 0)
    method = "The storage grows with the tags, and L1 holds no more than its tags can address."
    draft.derive(schema.L1_UNIFIED_BYTES, atlas.value_or(schema.L1_UNIFIED_BYTES, 0) + added, method)
    default = atlas.value_or(schema.L1_DEFAULT_BYTES, 0)
    draft.derive(schema.L1_DEFAULT_BYTES, min(default + added, tag_bytes), method)
    sizes = atlas.value_or(schema.L1_DATA_BYTES, [])
    draft.derive(schema.L1_DATA_BYTES, [min(size + added, tag_bytes) for size in sizes], method)


def _edit_constant_cache(draft: Draft, keys: ConstantKeys) -> None:
    atlas, set_bits = draft.original, _index_bits(draft, keys.sets)
    if draft.wanted(keys.line_bytes) << set_bits > CONSTANT_BANK_BYTES:
        bank = format_bytes(CONSTANT_BANK_BYTES)
        raise EditError(f"{keys.sets}: a constant bank of {bank} has too few lines for {1 << set_bits} sets.")
    draft.derive(keys.bytes, size := _capacity(draft, keys, set_bits), "Sets × ways × line size.")
    if index_setting(keys) in draft.edits or draft.differs(keys.sets):
        old = atlas.value_or(keys.index_masks, [])
        (masks,), method = _masks(draft, keys, [old], [set_bits], twos(CONSTANT_BANK_BYTES))
        draft.remove(keys.index_masks, keys.occupied_sets if isinstance(keys, SmConstantKeys) else None)
        if masks:
            draft.set(keys.index_masks, masks, method)
    draft.remove(schema.GCC_FOOTPRINTS, schema.GCC_CURVE)
    if keys is schema.GCC:
        _follow_with_instructions(draft, size)


def _follow_with_instructions(draft: Draft, size: int) -> None:
    """The GCC also holds instructions. Their curve stays only as far as the code fits either GCC."""
    atlas, key = draft.original, schema.ICACHE_GCC_BYTES
    if not atlas.knows(key):
        return
    old, method = atlas.value(key), "The GCC holds both constants and instructions."
    if size < 2 * (inner := atlas.value_or(schema.ICACHE_L1_BYTES, 0)):
        raise EditError(
            f"The GCC would hold {format_bytes(size)}, and must hold at least twice as much as the "
            f"instruction L1 in front of it, which has {format_bytes(inner)}."
        )
    draft.derive(key, size, method)
    sizes = [size if level == old else level for level in atlas.value_or(schema.ICACHE_SIZES, [])]
    draft.derive(schema.ICACHE_SIZES, sizes, method)
    draft.remove(schema.INSTRUCTION_KNEE("gcc"))
    fitting = atlas.map(schema.ICACHE_FOOTPRINTS) <= min(size, old)
    for curve in (schema.ICACHE_FOOTPRINTS, schema.ICACHE_CURVE):
        draft.set_maps(curve.probe, curve.of(atlas.map(curve)[fitting]))


def _index_bits(draft: Draft, key: Key[int]) -> int:
    if (count := draft.wanted(key)).bit_count() != 1:
        raise EditError(f"{key}: an index made of XORs needs a power of two, and {count} is not one.")
    return twos(count)


def _capacity(draft: Draft, keys: CacheKeys, index_bits: int) -> int:
    if (lines := draft.wanted(keys.ways) << index_bits) > MAX_SMALL_CACHE_LINES:
        raise EditError(
            f"{keys.label} would have {lines:,} lines, and the limit is {MAX_SMALL_CACHE_LINES:,}."
        )
    return lines * draft.wanted(keys.line_bytes)


def _masks(
    draft: Draft, keys: CacheKeys, old: Sequence[list[int]], counts: Sequence[int], address_bits: int
) -> tuple[list[list[int]], str]:
    """Returns masks for each part of the index, such that consecutive lines take every set in turn."""
    line_bits, total = twos(draft.wanted(keys.line_bytes)), sum(counts)
    if edit := draft.edits.get(index_setting(keys)):
        masks = iter(index_masks(edit.value, total, line_bits, address_bits))
        return [[next(masks) for _ in range(count)] for count in counts], BY_EDIT
    parts: list[list[int]] = [[] for _ in counts]
    single_bits = [[1 << line_bits + bit for bit in range(total)]] * len(counts)
    for candidates in (old, single_bits):
        for part, count, offered in zip(parts, counts, candidates, strict=True):
            for mask in offered:
                taken = [one for other in parts for one in other]
                if len(part) < count and are_independent([*taken, mask], 1 << line_bits + total):
                    part.append(mask)
    return parts, _RESIZED
