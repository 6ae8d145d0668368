"""Builds slice hashes and set indices for geometries that no card has."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.gf2 import echelon
from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.util.units import LINE, PAGE

LINE_BITS = LINE.bit_length() - 1
_TEST_LINES_PER_SET = 16
_MIN_TEST_LINES = 1 << 16
"""Even a tiny cache is tested over many windows of its hash."""
_MAX_IMBALANCE = 0.25
"""How far a set's share of contiguous memory may lie from the mean. The measured hashes stay within this."""


class Scheme(StrEnum):
    MODULO = "modulo"
    XOR = "xor"


class SliceScheme(NamedTuple):
    scheme: Scheme
    block_bytes: int


def twos(count: int) -> int:
    """Returns the exponent of the largest power of two that divides the count."""
    return (count & -count).bit_length() - 1


def index_masks(scheme: Scheme, count: int, lowest_bit: int, address_bits: int) -> list[int]:
    """Returns masks for the `count` bits from `lowest_bit` up. XOR folds the higher bits into them."""
    stride = count if scheme is Scheme.XOR else address_bits
    return [sum(1 << bit for bit in range(lowest_bit + i, address_bits, stride)) for i in range(count)]


def are_independent(masks: Sequence[int], below: int) -> bool:
    """Returns whether the addresses below a power of two give every combination of the XORs."""
    return len(echelon(mask % below for mask in masks)) == len(masks)


def physical_masks(slice_hash: SliceHash, frames: Frames | None) -> list[int]:
    """Returns the hash's masks over all the physical address bits that are known."""
    return [frames.extended(mask)[0] if frames else mask for mask in slice_hash.masks]


def with_masks(slice_hash: SliceHash, masks: Sequence[int]) -> SliceHash:
    rows, terms = len(slice_hash.row_masks), len(slice_hash.term_masks)
    return replace(
        slice_hash,
        row_masks=tuple(masks[:rows]),
        term_masks=tuple(masks[rows : rows + terms]),
        shift_masks=tuple(masks[rows + terms :]),
    )


def plain_hash(wanted: SliceScheme, slices: int, address_bits: int) -> SliceHash:
    """Takes the block's number modulo the slice count. XOR replaces the count's factors of two."""
    block_bits = twos(wanted.block_bytes)
    rows = twos(slices) if wanted.scheme is Scheme.XOR else 0
    masks = index_masks(wanted.scheme, rows, block_bits, address_bits)
    return SliceHash(tuple(masks), _table(slices, 1, rows), block_bits + rows)


def resized_hash(old: SliceHash, old_partitions: NDArray[np.integer], slices: int) -> SliceHash:
    """Keeps a hash's XORs and changes its modulus. Row XORs that the count cannot use join the dividend."""
    masks = _partition_first(old, old_partitions)
    rows = min(len(masks), twos(slices))
    terms = (*masks[rows:], *old.term_masks, *old.shift_masks)
    table = _table(slices, int(old_partitions.max()) + 1, rows)
    weights = tuple(1 << place for place in range(len(terms)))
    return SliceHash(tuple(masks[:rows]), table, old.window_bits, 1 << len(terms), terms, weights)


def frames_of(slice_hash: SliceHash, memory_bytes: int, like: Frames | None = None) -> Frames:
    """Returns the keys that make a hash on physical addresses work on offsets in a page.

    `like` has a hash of the same form, whose inverted XORs and first phase are kept.
    """
    keys = slice_hash.distinct_keys()
    key_for = dict(zip(xor_bits(keys, slice_hash.masks).tolist(), keys.tolist(), strict=True))
    count = -(-memory_bytes // PAGE)
    effects = xor_bits(PAGE << np.arange((count - 1).bit_length()), slice_hash.masks)
    bit_keys = np.array([key_for[effect] for effect in effects.tolist()], np.int64)
    key, phase = (key_for[int(xor_bits(like.key, like.hash.masks))], like.phase) if like else (0, 0)
    return Frames(slice_hash, bit_keys, key, phase, range(count), True)


def local_address(frames: Frames) -> LocalAddress:
    """Returns the quotient of the division whose remainder selects the slice."""
    slice_hash = frames.hash
    binary = [1 << place for place in range(len(slice_hash.term_masks) + 1)]
    factors = np.array([*slice_hash.weights, slice_hash.step])
    terms = () if ((factors - binary) % slice_hash.period).any() else slice_hash.term_masks
    masks, inverted = tuple(frames.extended(term)[0] for term in terms), int(xor_bits(frames.key, terms))
    return LocalAddress(slice_hash.window_bits, slice_hash.period, masks, inverted)


def resized_index(old: SetIndex, local: LocalAddress, sets: int) -> SetIndex:
    """Keeps an index's XORs, as far as the count has factors of two, and changes its modulus."""
    bits = old.bits[: twos(sets)]
    return replace(old, local=local, bits=bits, modulus=sets >> len(bits))


def plain_index(scheme: Scheme, frames: Frames, sets: int, address_bits: int) -> SetIndex:
    """Takes a line's number within its slice modulo the set count. XOR replaces the factors of two."""
    local = local_address(frames)
    # The low bits of that number are the address bits of a window that the slice and q leave free.
    fixed = [*frames.hash.row_masks, *local.masks]
    free: list[int] = []
    for bit in (1 << place for place in range(LINE_BITS, local.window_bits)):
        if are_independent([*fixed, *free, bit], 1 << local.window_bits):
            free.append(bit)

    def of_number(mask: int) -> Parity:
        return Parity(mask >> len(free), sum(bit for place, bit in enumerate(free) if mask >> place & 1))

    low = twos(sets)
    bits = tuple(map(of_number, index_masks(scheme, low, 0, address_bits - LINE_BITS)))
    digit_bits = tuple(Parity(0, bit) for bit in free[low:]) if sets >> low > 1 else ()
    return SetIndex(local, bits, sets >> low, max(low - len(free), 0), digit_bits)


def fills_evenly(frames: Frames, index: SetIndex, slices: int) -> bool:
    """Returns whether contiguous memory spreads evenly over all sets of all slices."""
    places = slices * index.count
    # One round through the slices can be far longer than the cache, if its blocks are large.
    round_lines = slices * frames.hash.window // LINE // len(frames.hash.table) >> len(index.local.masks)
    lines = max(_TEST_LINES_PER_SET * places, _MIN_TEST_LINES)
    lines += -lines % max(round_lines, 1)
    addresses = LINE * np.arange(lines)
    pages = frames.pages(addresses >> PAGE_BITS)
    homes = frames.hash.slices(addresses % PAGE, pages.keys, pages.phases).astype(np.int64)
    counts = np.bincount(homes * index.count + index.sets(addresses), minlength=places)
    return bool(np.abs(counts / counts.mean() - 1).max() <= _MAX_IMBALANCE)


def _table(slices: int, partitions: int, row_bits: int) -> NDArray[np.int16]:
    """Numbers the slices so that the partition changes fastest, first with the row and then the column."""
    position, partition = np.divmod(np.arange(slices), partitions)
    return np.array(partition * (slices // partitions) + position, np.int16).reshape(-1, 1 << row_bits).T


def _partition_first(old: SliceHash, partitions: NDArray[np.integer]) -> list[int]:
    """Returns equivalent row masks, of which the first selects the partition if any XOR of them does."""
    masks, of_row = list(old.row_masks), partitions[old.table[:, 0]]
    flipping = [mask for place, mask in enumerate(masks) if of_row[1 << place] != of_row[0]]
    if not flipping:
        return masks
    return [int(np.bitwise_xor.reduce(flipping)), *(mask for mask in masks if mask != flipping[0])]
