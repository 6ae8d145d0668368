"""Rebuilds L2's slice hash and set index, and every map that follows from them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.analysis.what_if import hashes
from gematlas.atlas_data.analysis.what_if.draft import BY_EDIT, Draft, EditError
from gematlas.atlas_data.analysis.what_if.hashes import LINE_BITS, Scheme
from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.set_index import SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.cache.xors import parity
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_maps import frame_maps, set_index_maps, slice_hash_maps
from gematlas.atlas_data.util.units import LINE, PAGE, format_bytes

SETTINGS = (schema.L2_SLICE_HASH, schema.L2_HASH_MASKS, schema.L2_SET_INDEX)
_FOLLOWS = "Follows from the hypothetical slice hash."


def apply(draft: Draft, slice_partition: NDArray[np.integer]) -> None:
    if draft.edits.keys().isdisjoint(SETTINGS) and not draft.differs(schema.L2_SLICES, schema.L2_SETS):
        return
    frames = draft.original.l2.sets.frames
    rehashed = draft.differs(schema.L2_SLICES) or not draft.edits.keys().isdisjoint(SETTINGS[:2])
    if rehashed or frames is None:
        slice_hash, method = _slice_hash(draft, slice_partition)
        same_form = schema.L2_SLICE_HASH not in draft.edits and not draft.differs(schema.L2_SLICES)
        frames = hashes.frames_of(slice_hash, draft.card.memory_bytes, frames if same_form else None)
        _store_slice_hash(draft, frames, slice_partition, method)
        _forget_bank_function(draft)
    index, method = _set_index(draft, frames)
    draft.remove_probe(schema.INDEX_DIGIT.probe)
    draft.set(schema.L2_SET_INDEX, index.formula(), method)
    draft.set_maps(schema.INDEX_DIGIT.probe, set_index_maps(index) | frame_maps(frames))
    draft.remove(schema.SETS_LINE, schema.SETS_LINE_SLICE, schema.SETS_LINE_SET, schema.COPY_SET)
    draft.remove(schema.SETS_PAGE_KEY, schema.SETS_PAGE_PHASE)
    if draft.original.knows(schema.L2_COPY_SAME_SET) and draft.has_copies:
        draft.set(schema.L2_COPY_SAME_SET, 100.0, "A copy has the set number of its home line.")


def _forget_bank_function(draft: Draft) -> None:
    """Removes what places addresses in DRAM's banks, since it follows from the original slice hash."""
    draft.remove(schema.DRAM_BANK_FUNCTION, schema.DRAM_BANK_CONFLICTS, schema.DRAM_BANK_NON_CONFLICTS)
    draft.remove(*(key for key in schema.MAPS.values() if key.probe == schema.DRAM_BANKS.probe))


def _address_bits(draft: Draft) -> int:
    return (draft.card.memory_bytes - 1).bit_length()


def _slice_hash(draft: Draft, slice_partition: NDArray[np.integer]) -> tuple[SliceHash, str]:
    atlas, slices = draft.original, len(slice_partition)
    if schema.L2_SLICE_HASH in draft.edits:
        return _plain_hash(draft, slice_partition), BY_EDIT
    assert atlas.l2.hash, "L2 is only editable in an atlas with a slice hash"
    masks = hashes.physical_masks(atlas.l2.hash, atlas.l2.sets.frames)
    method = "The original hash, taken to hold for all of memory."
    if schema.L2_HASH_MASKS in draft.edits:
        masks, method = _checked_masks(draft, len(masks)), "The original hash, with edited masks."
    slice_hash = hashes.with_masks(atlas.l2.hash, masks)
    if draft.differs(schema.L2_SLICES):
        slice_hash = hashes.resized_hash(slice_hash, atlas.map(schema.SLICE_PARTITION), slices)
        method = f"The XORs of the original hash, with a modulus for {slices} slices."
    return slice_hash, method


def _plain_hash(draft: Draft, slice_partition: NDArray[np.integer]) -> SliceHash:
    if schema.L2_HASH_MASKS in draft.edits:
        raise EditError(f"Give either {schema.L2_SLICE_HASH} or {schema.L2_HASH_MASKS}, not both.")
    wanted, sizes = draft.edits[schema.L2_SLICE_HASH].value, np.bincount(slice_partition)
    slice_hash = hashes.plain_hash(wanted, len(slice_partition), _address_bits(draft))
    if slice_hash.window > PAGE:
        largest = format_bytes(PAGE >> len(slice_hash.row_masks))
        raise EditError(
            f"{schema.L2_SLICE_HASH}: with {sizes.sum()} slices, xor takes blocks of up to {largest}."
        )
    # Successive blocks go to different partitions, so that no partition gets a long run of addresses.
    by_partition = np.argsort(slice_partition, kind="stable")
    position = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    order = by_partition[np.argsort(position, kind="stable")].astype(np.int16)
    return replace(slice_hash, table=order[slice_hash.table])


def _checked_masks(draft: Draft, count: int) -> list[int]:
    key = schema.L2_HASH_MASKS
    masks, bits = draft.wanted(key), _address_bits(draft)
    if len(masks) != count:
        raise EditError(f"{key}: this hash has {count} masks, not {len(masks)}.")
    if any(mask % LINE or mask >> bits for mask in masks):
        raise EditError(
            f"{key}: a mask may use only bits {LINE_BITS} to {bits - 1}, which select a line of memory."
        )
    if not hashes.are_independent(masks, PAGE):
        raise EditError(
            f"{key}: within a page, one mask is an XOR of others, so some slices would stay unused."
        )
    return masks


def _set_index(draft: Draft, frames: Frames) -> tuple[SetIndex, str]:
    """Keeps as much of the original index as still spreads memory evenly over the sets."""
    slices, sets, old = draft.wanted(schema.L2_SLICES), draft.wanted(schema.L2_SETS), draft.original.l2.sets
    scheme = draft.edits[schema.L2_SET_INDEX].value if schema.L2_SET_INDEX in draft.edits else None
    candidates = []
    if old.index and not scheme and schema.L2_SLICE_HASH not in draft.edits:
        local = old.index.local if frames is old.frames else hashes.local_address(frames)
        method = f"The XORs of the original index, with a modulus for {sets} sets."
        candidates.append((hashes.resized_index(old.index, local, sets), method))
    method = (
        BY_EDIT if scheme else "An XOR fold of the line's number in its slice, as the original does not fit."
    )
    candidates.append((hashes.plain_index(scheme or Scheme.XOR, frames, sets, _address_bits(draft)), method))
    for index, method in candidates:
        if hashes.fills_evenly(frames, index, slices):
            return index, method
    raise EditError(
        f"With this hash, contiguous memory would not spread evenly over {slices} slices of {sets} sets."
    )


def _store_slice_hash(
    draft: Draft, frames: Frames, slice_partition: NDArray[np.integer], method: str
) -> None:
    slice_hash, probed = frames.hash, draft.original.l2.sets.probed_frames
    draft.set(schema.L2_SLICE_HASH, slice_hash.formula(), method)
    draft.set(schema.L2_HASH_PERIOD, slice_hash.period, _FOLLOWS)
    draft.set(schema.L2_HASH_WINDOW, slice_hash.window, _FOLLOWS)
    draft.set(schema.L2_HASH_ENTRIES, slice_hash.entries, _FOLLOWS)
    draft.set(schema.L2_HASH_ADDRESS_BITS, _address_bits(draft), _FOLLOWS)
    draft.remove(schema.L2_HASH_MASKS, schema.HASH_LINE_SLICE)
    if slice_hash.masks:
        draft.set(schema.L2_HASH_MASKS, slice_hash.masks, _FOLLOWS)
    draft.set_maps(schema.HASH_TABLE.probe, slice_hash_maps(slice_hash))

    # The buffer keeps its place in memory if all of that is known, and otherwise starts at address 0.
    inside = ((probed >= 0) & (probed < frames.known.stop)).all()
    page_frames = probed if inside else np.arange(len(probed))
    pages = frames.pages(page_frames)
    draft.set_map(schema.HASH_PAGE_FRAME, page_frames)
    draft.set_map(schema.HASH_PAGE_KEY, pages.keys)
    draft.set_map(schema.HASH_PAGE_PHASE, pages.phases)
    first_page = pages.slices(np.arange(0, PAGE, LINE))
    draft.set_map(schema.LINE_SLICE, first_page)
    draft.remove(schema.L2_PARTITION_MASK)
    if mask := _partition_mask(slice_partition[first_page]):
        draft.set(schema.L2_PARTITION_MASK, mask, _FOLLOWS)


def _partition_mask(partitions: NDArray[np.integer]) -> int:
    """Returns the mask whose parity gives the partition of a page's lines, or 0 if there is none."""
    lines, flipped = np.arange(len(partitions)), partitions ^ partitions[0]
    mask = sum(1 << bit for bit in range(hashes.twos(len(lines))) if flipped[1 << bit])
    return mask * LINE if (parity(lines, mask) == flipped).all() else 0
