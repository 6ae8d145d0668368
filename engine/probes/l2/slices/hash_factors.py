"""Makes a slice hash's table as small as its structure allows."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import annihilator, echelon, span
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits

Numbers = NDArray[np.int64]


def factored(masks: Sequence[int], table: NDArray[np.int16], window_bits: int) -> SliceHash:
    """The smallest form found for table[XOR bits][window mod period], up to a key.

    Many values of the XOR bits go round the same ring of slices, from different starts. The bits that
    choose the ring index the table. Of the others, each that moves the start by a fixed amount becomes a
    term of the sum, and only those left need a table of shifts.
    """
    period, width = table.shape[1], len(masks)
    address_mask = span(masks)
    rings, ring_of, start = _rings(table)
    same_ring = _invariances(ring_of)
    row_masks = _lightest(annihilator(same_ring, width), address_mask)
    rows = xor_bits(np.arange(len(table)), row_masks)

    by_row, terms, rest = _peel(start, same_ring, period)
    shift_masks = _lightest(annihilator(_invariances(rest), width), address_mask)
    shifts = np.zeros(1 << len(shift_masks), np.int64)
    shifts[xor_bits(np.arange(len(table)), shift_masks)] = rest
    small = np.zeros((1 << len(row_masks), period), np.int16)
    small[rows] = rings[ring_of[:, None], (by_row[:, None] + np.arange(period)) % period]

    found = SliceHash(
        row_masks=tuple(address_mask[row_masks].tolist()),
        table=small,
        window_bits=window_bits,
        term_masks=tuple(address_mask[list(terms)].tolist()),
        weights=tuple(terms.values()),
        shift_masks=tuple(address_mask[shift_masks].tolist()),
        shifts=shifts,
    )
    return _tidied(found) if found.entries < table.size else SliceHash(tuple(masks), table, window_bits)


def from_first_slice(hash: SliceHash) -> SliceHash:
    """The same hash with the lowest slice in the table's first cell, whichever pages it was fitted to.

    Only the keys and phases of pages change with that.
    """
    row, column = np.unravel_index(hash.table.argmin(), hash.table.shape)
    return replace(hash, table=np.roll(hash.table[np.arange(len(hash.table)) ^ row], -column, axis=1))


def _rings(table: NDArray[np.int16]) -> tuple[NDArray[np.int16], Numbers, Numbers]:
    """The distinct rows up to rotation; and for each row, its ring and where in it the row starts."""
    rotations = [[row[turn:] + row[:turn] for turn in range(len(row))] for row in table.tolist()]
    firsts = [min(rotated) for rotated in rotations]
    starts = [-rotated.index(first) % len(first) for rotated, first in zip(rotations, firsts, strict=True)]
    rings, ring_of = np.unique(np.array(firsts, np.int16), axis=0, return_inverse=True)
    return rings, ring_of.ravel(), np.array(starts)


def _invariances(values: Numbers) -> list[int]:
    """A basis of the XORs of the index that leave the values alone."""
    index = np.arange(len(values))
    return echelon(flip for flip in range(len(values)) if (values[index ^ flip] == values).all())


def _peel(start: Numbers, same_ring: list[int], period: int) -> tuple[Numbers, dict[int, int], Numbers]:
    """Splits the starts into a part that follows the row, a weight for each of some masks, and a rest."""
    index, width = np.arange(len(start)), len(start).bit_length() - 1
    by_row, rest = np.zeros_like(start), start
    terms: dict[int, int] = {}
    while True:
        idle = _invariances(rest)
        row_bits = annihilator([*idle, *same_ring], width)
        changes = {flip: (rest[index ^ flip] - rest) % period for flip in range(len(start))}
        changes = {flip: change for flip, change in changes.items() if change.any()}
        for flip, change in changes.items():
            telling = [mask for mask in row_bits if xor_bits(flip, [mask])]
            if telling and all((change[index ^ other] == change).all() for other in same_ring):
                part = -change * xor_bits(index, telling[:1])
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


def _lightest(basis: list[int], address_mask: Numbers) -> list[int]:
    """The basis of the same span whose equations name the fewest address bits."""
    chosen: list[int] = []
    for mask in sorted(span(basis).tolist(), key=lambda mask: int(address_mask[mask]).bit_count()):
        if mask not in span(chosen):
            chosen.append(mask)
    return chosen


def _tidied(found: SliceHash) -> SliceHash:
    """The same hash with its rings reordered so that the weights are simple, positive and rising."""
    period = found.period
    step, weights = _binary_weights(found) or _smallest_weights(found)
    table = found.table[:, np.argsort(np.arange(period) * step % period)]
    shifts = found.shifts * step

    # Every page has a key of its own, so we are free to take one that turns the negative terms round.
    keys = found.distinct_keys()
    turning = keys[xor_bits(keys, found.term_masks) == sum(1 << i for i in np.flatnonzero(weights < 0))]
    if len(turning):
        table = table[np.arange(len(table)) ^ xor_bits(turning[0], found.row_masks)]
        shifts = shifts[np.arange(len(shifts)) ^ xor_bits(turning[0], found.shift_masks)]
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
    """A step and signed weights that make the sum one binary number, with the window as its top bits."""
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
    period, half = found.period, found.period // 2
    scaled = {
        step: (np.array(found.weights, np.int64) * step + half) % period - half
        for step in range(1, period + 1)
        if gcd(step, period) == 1
    }
    return min(scaled.items(), key=lambda scale: np.abs(scale[1]).sum())
