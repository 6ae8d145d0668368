"""Reduces a slice hash's table to the smallest form that its structure allows."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import echelon, null_space, span
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits

Numbers = NDArray[np.int64]


def factored(masks: Sequence[int], table: NDArray[np.int16], window_bits: int) -> SliceHash:
    """Factors `table[XOR bits][window mod period]` into rings, weights and shifts, up to a key.

    Many values of the XOR bits rotate through the same ring of slices from different starts. The bits that
    choose the ring index the table. Each other bit that moves the start by a fixed amount becomes a weighted
    term of the sum. Only the remaining bits need a table of shifts.
    """
    period, width = table.shape[1], len(masks)
    address_mask = span(masks)
    rings, ring_of, start = _rings(table)
    same_ring = _invariances(ring_of)
    row_masks = _sparsest_basis(null_space(same_ring, width), address_mask)
    rows = xor_bits(np.arange(len(table)), row_masks)

    by_row, terms, rest = _split_starts(start, same_ring, period)
    shift_masks = _sparsest_basis(null_space(_invariances(rest), width), address_mask)
    shifts = np.zeros(1 << len(shift_masks), np.int64)
    shifts[xor_bits(np.arange(len(table)), shift_masks)] = rest
    reduced = np.zeros((1 << len(row_masks), period), np.int16)
    reduced[rows] = rings[ring_of[:, None], (by_row[:, None] + np.arange(period)) % period]

    found = SliceHash(
        row_masks=tuple(address_mask[row_masks].tolist()),
        table=reduced,
        window_bits=window_bits,
        term_masks=tuple(address_mask[list(terms)].tolist()),
        weights=tuple(terms.values()),
        shift_masks=tuple(address_mask[shift_masks].tolist()),
        shifts=shifts,
    )
    return _normalised(found) if found.entries < table.size else SliceHash(tuple(masks), table, window_bits)


def from_first_slice(hash: SliceHash) -> SliceHash:
    """Moves the lowest slice to the table's first cell, so that every run on a card gives the same table.

    This changes only the keys and phases of pages.
    """
    row, column = np.unravel_index(hash.table.argmin(), hash.table.shape)
    return replace(hash, table=np.roll(hash.table[np.arange(len(hash.table)) ^ row], -column, axis=1))


def _rings(table: NDArray[np.int16]) -> tuple[NDArray[np.int16], Numbers, Numbers]:
    """Returns the rows that are distinct up to rotation, each row's ring, and its start in that ring."""
    rotations = [[row[turn:] + row[:turn] for turn in range(len(row))] for row in table.tolist()]
    canonical = [min(rotated) for rotated in rotations]
    starts = [-rotated.index(first) % len(first) for rotated, first in zip(rotations, canonical, strict=True)]
    rings, ring_of = np.unique(np.array(canonical, np.int16), axis=0, return_inverse=True)
    return rings, ring_of.ravel(), np.array(starts)


def _invariances(values: Numbers) -> list[int]:
    """Returns a basis of the flips of the index that leave all values unchanged."""
    index = np.arange(len(values))
    return echelon(flip for flip in range(len(values)) if (values[index ^ flip] == values).all())


def _split_starts(
    start: Numbers, same_ring: list[int], period: int
) -> tuple[Numbers, dict[int, int], Numbers]:
    """Splits the starts into a part that depends on the row, weights of masks, and a remainder."""
    index, width = np.arange(len(start)), len(start).bit_length() - 1
    by_row, rest = np.zeros_like(start), start
    terms: dict[int, int] = {}
    while True:
        invariant = _invariances(rest)
        row_bits = null_space([*invariant, *same_ring], width)
        changes = {flip: (rest[index ^ flip] - rest) % period for flip in range(len(start))}
        changes = {flip: change for flip, change in changes.items() if change.any()}
        for flip, change in changes.items():
            odd_masks = [mask for mask in row_bits if xor_bits(flip, [mask])]
            if odd_masks and all((change[index ^ other] == change).all() for other in same_ring):
                part = -change * xor_bits(index, odd_masks[:1])
                by_row, rest = (by_row + part) % period, (rest - part) % period
                break
        else:
            for change in changes.values():
                mask = sum(1 << bit for bit in range(width) if change[1 << bit] != change[0])
                bit = xor_bits(index, [mask])
                if mask and (change == change[0] * (1 - 2 * bit) % period).all():
                    terms[mask], rest = int(change[0]), (rest - change[0] * bit) % period
                    break
            else:
                return by_row, terms, rest


def _sparsest_basis(basis: list[int], address_mask: Numbers) -> list[int]:
    """Returns the basis of the same span whose equations have the fewest address bits."""
    chosen: list[int] = []
    for mask in sorted(span(basis).tolist(), key=lambda mask: int(address_mask[mask]).bit_count()):
        if mask not in span(chosen):
            chosen.append(mask)
    return chosen


def _normalised(found: SliceHash) -> SliceHash:
    """Reorders the rings so that the weights become small, positive and ascending."""
    period = found.period
    step, weights = _binary_weights(found) or _smallest_weights(found)
    table = found.table[:, np.argsort(np.arange(period) * step % period)]
    shifts = found.shifts * step

    # The hash is known only up to a key, so any key that makes the negative weights positive may be applied.
    keys = found.distinct_keys()
    negating = keys[xor_bits(keys, found.term_masks) == sum(1 << i for i in np.flatnonzero(weights < 0))]
    if len(negating):
        table = table[np.arange(len(table)) ^ xor_bits(negating[0], found.row_masks)]
        shifts = shifts[np.arange(len(shifts)) ^ xor_bits(negating[0], found.shift_masks)]
        shifts, weights = shifts + weights[weights < 0].sum(), np.abs(weights)
    weights = np.where(weights < 0, weights % period, weights)
    order = np.argsort(weights, kind="stable")
    return replace(
        found,
        table=np.roll(table, -shifts[0], axis=1),
        step=step,
        term_masks=tuple(found.term_masks[term] for term in order),
        weights=tuple(weights[order].tolist()),
        shifts=(shifts - shifts[0]) % period,
    )


def _binary_weights(found: SliceHash) -> tuple[int, Numbers] | None:
    """Finds a step and signed weights that make the sum a binary number with the window on top."""
    step = 1 << len(found.weights)
    powers = [1 << place for place in range(len(found.weights))]
    weights = []
    for weight in found.weights:
        signed = (sign * power for power in powers for sign in (1, -1))
        fitting = next((power for power in signed if (power - weight * step) % found.period == 0), None)
        if fitting is None:
            return None
        powers.remove(abs(fitting))
        weights.append(fitting)
    return (step, np.array(weights, np.int64)) if gcd(step, found.period) == 1 else None


def _smallest_weights(found: SliceHash) -> tuple[int, Numbers]:
    """Finds the step for which the signed weights are smallest."""
    period, half = found.period, found.period // 2
    scaled = {
        step: (np.array(found.weights, np.int64) * step + half) % period - half
        for step in range(1, period + 1)
        if gcd(step, period) == 1
    }
    return min(scaled.items(), key=lambda scale: np.abs(scale[1]).sum())
