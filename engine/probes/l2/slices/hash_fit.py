"""Fits the slice hash to fully labelled pages, wherever in physical memory each of them lies.

1. Some flips of address bits never change the slice. Their null space gives the XOR bits within a window.
2. Windows that are equal once their XOR bits are flipped by a constant share a *prototype*.
3. The distances at which prototypes recur give the period. Pages that share a prototype overlap in the
   rotation, which puts all prototypes in order.
4. The constants must be linear in the window's number, which gives the masks' bits above the window.

Each window size is tried in turn, and the fit with the smallest table wins.
"""

from contextlib import suppress
from math import gcd

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import null_space, solve, span, walsh
from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.hash_factors import factored

Labels = NDArray[np.int16]
Numbers = NDArray[np.int64]

_LINE_BITS = LINE.bit_length() - 1
_MIN_WINDOW_BITS = 11
"""A window of 2 KiB has 16 lines, the fewest that can be matched with a prototype."""
_MAX_XOR_BITS = 10
"""Known cards have up to 7."""
_MAX_PROTOTYPES = 256
"""This is also the longest period. The H200's is 47."""
_MAX_PROTOTYPE_ENTRIES = 1 << 15
"""This bounds the time spent on a wrong window size, at which every window is a new prototype."""
_MAX_TABLE_ENTRIES = 4096
"""A larger table would only memorise the labels."""
_MIN_PAIR_AGREEMENT = 0.88
"""The share of line pairs that an invariant flip must keep in one slice. It allows 5% of wrong labels."""
_TOLERANCES = (0.0, 0.05, 0.2)
"""The shares of a window that may differ from its prototype. The strictest one that gives a fit is used."""
_VOTING_ENTRIES = 16
"""Entries of a window that preselect the prototypes to compare it with."""


class _NoFitError(Exception):
    """This window size does not explain the labels."""


def fit_hash(labels: Labels) -> SliceHash:
    """Fits a hash to page × line slices (-1 if unknown). It holds up to each page's key and phase."""
    invariant = _invariant_flips(labels)
    for tolerance in _TOLERANCES:
        fits: list[SliceHash] = []
        for window_bits in range(_MIN_WINDOW_BITS, PAGE_BITS + 1):
            with suppress(_NoFitError):
                fits.append(_fit_windows(labels, invariant, window_bits, tolerance))
                # An even period may only mean that the window is too small, so larger ones are tried too.
                if fits[-1].period % 2:
                    break
        if fits:
            return min(fits, key=lambda fit: (fit.entries, fit.period))
    raise InconclusiveError(
        f"no XOR masks, rotation and table of up to {_MAX_TABLE_ENTRIES} entries explain the slices of "
        f"{len(labels)} pages"
    )


def _invariant_flips(labels: Labels) -> Numbers:
    """Returns the XORs of a line's number that keep it in its slice, from the best-labelled page."""
    page = labels[(labels >= 0).sum(axis=1).argmax()]
    members = page == np.unique(page[page >= 0])[:, None]
    agreeing = walsh((walsh(members) ** 2).sum(axis=0))
    compared = walsh(walsh(page >= 0) ** 2)
    return np.flatnonzero(agreeing > _MIN_PAIR_AGREEMENT * np.maximum(compared, 1))


def _fit_windows(labels: Labels, invariant: Numbers, window_bits: int, tolerance: float) -> SliceHash:
    """Fits a hash with windows of `1 << window_bits` bytes, or raises _NoFitError."""
    width = window_bits - _LINE_BITS
    masks = null_space(invariant[invariant < 1 << width], width)
    if len(masks) > _MAX_XOR_BITS:
        raise _NoFitError
    logical = xor_bits(np.arange(1 << width), masks)
    windows = labels.reshape(len(labels), -1, 1 << width)
    prototypes, constants = _match_windows(windows, logical, tolerance)
    positions, period = _rotation(prototypes)
    keys, flips, extra_bits = _linear_parts(prototypes, constants, positions, len(masks))
    masks = [
        mask | sum((flip >> place & 1) << width + bit for bit, flip in enumerate(flips))
        for place, mask in enumerate(masks + [0] * extra_bits)
    ]
    if len(masks) > _MAX_XOR_BITS:
        raise _NoFitError

    flipped = np.array(keys)[:, None] ^ span(flips)
    cells = (logical ^ flipped[..., None]) * period + positions[prototypes, None]
    table = _majority(cells, windows, period << len(masks)).reshape(-1, period)
    if (table < 0).any():
        raise _NoFitError
    found = factored([mask << _LINE_BITS for mask in masks], table, window_bits)
    if found.entries > _MAX_TABLE_ENTRIES:
        raise _NoFitError
    return found


def _majority(groups: Numbers, labels: Labels, count: int) -> Labels:
    """Returns the most common known label in each of `count` groups, or -1 where there is a tie."""
    known, label_count = labels >= 0, max(int(labels.max()) + 1, 1)
    cells, votes = np.unique(groups[known] * label_count + labels[known], return_counts=True)
    group, label = np.divmod(cells, label_count)
    top_votes = np.zeros(count, np.int64)
    np.maximum.at(top_votes, group, votes)
    leads = votes == top_votes[group]
    winners = np.full(count, -1, np.int16)
    winners[group[leads]] = label[leads]
    winners[np.bincount(group[leads], minlength=count) > 1] = -1
    return winners


def _match_windows(windows: Labels, logical: Numbers, tolerance: float) -> tuple[Numbers, Numbers]:
    """Returns each window's prototype and its constant, as two page × window arrays."""
    size, per_page = int(logical.max()) + 1, windows.shape[1]
    max_prototypes = min(_MAX_PROTOTYPES, _MAX_PROTOTYPE_ENTRIES // size)
    found = np.empty((0, size), np.int16)
    prototypes, constants = np.zeros((2, *windows.shape[:2]), np.int64)
    recurrence = 0
    for page, lines in enumerate(windows):
        seen: dict[int, int] = {}
        merged = _majority(logical + size * np.arange(per_page)[:, None], lines, size * per_page)
        for number, window in enumerate(merged.reshape(-1, size)):
            prototype, constants[page, number] = _match(window, found, tolerance) or (len(found), 0)
            if prototype == len(found):
                found = np.vstack([found, window])
            prototypes[page, number] = prototype
            recurrence = gcd(recurrence, number - seen.setdefault(prototype, number))
            if len(found) > max_prototypes or (recurrence == 1 and len(found) > 1):
                raise _NoFitError
    return prototypes, constants


def _match(window: Labels, prototypes: Labels, tolerance: float) -> tuple[int, int] | None:
    """Finds a prototype and a constant with window[i] = prototype[i ^ constant], if there are any."""
    known = np.flatnonzero(window >= 0)
    if 2 * len(known) < len(window):
        raise _NoFitError
    # A few entries vote for the constants that would explain them. Only the winners are compared in full.
    voters = known[np.arange(_VOTING_ENTRIES) * len(known) // _VOTING_ENTRIES]
    entry, cell = np.divmod(
        np.flatnonzero(prototypes.ravel() == window[voters, None]), max(prototypes.size, 1)
    )
    rows, constants = np.divmod(
        np.flatnonzero(2 * np.bincount(cell ^ voters[entry]) >= _VOTING_ENTRIES), len(window)
    )
    if not len(rows):
        return None
    whole = prototypes[rows[:, None], known ^ constants[:, None]]
    wrong = ((whole != window[known]) & (whole >= 0)).mean(axis=1)
    best = wrong.argmin()
    return (int(rows[best]), int(constants[best])) if wrong[best] <= tolerance else None


def _rotation(prototypes: Numbers) -> tuple[Numbers, int]:
    """Returns each prototype's position in the rotation, and the period."""
    numbers = np.arange(prototypes.shape[1])
    positions, placed = np.zeros(prototypes.max() + 1, np.int64), np.arange(prototypes.max() + 1) == 0
    while not placed.all():
        joining = [page for page in prototypes if placed[page].any() and not placed[page].all()]
        if not joining:
            raise _NoFitError
        page = joining[0]
        shared, new = placed[page].argmax(), ~placed[page]
        positions[page[new]] = positions[page[shared]] + numbers[new] - shared
        placed[page] = True
    period = (
        1 if len(positions) == 1 else int(np.gcd.reduce(np.diff(positions[prototypes] - numbers), axis=None))
    )
    if not period:
        raise _NoFitError
    return positions % period, period


def _linear_parts(
    prototypes: Numbers, constants: Numbers, positions: Numbers, bits: int
) -> tuple[list[int], list[int], int]:
    """Splits each constant into parts for its prototype, its page, and each bit of its window's number.

    Prototypes at the same position of the rotation differ in XOR bits that depend on no address bit inside a
    window. Such extra bits are added above the first `bits`. Returns the pages' keys, the flip that each bit
    of the window's number causes, and the number of extra bits.
    """
    pages, per_page = prototypes.shape
    first_prototype = per_page.bit_length() - 1
    first_page = first_prototype + len(positions)
    equations = [
        number | 1 << first_prototype + int(prototype) | 1 << first_page + page
        for (page, number), prototype in np.ndenumerate(prototypes)
    ]
    values = solve(zip(equations, constants.ravel().tolist(), strict=True), first_page + pages)
    if values is None:
        raise _NoFitError
    extra, identities = 0, positions
    for free in null_space(equations, first_page + pages):
        finer = 2 * identities + np.array(
            [free >> unknown & 1 for unknown in range(first_prototype, first_page)], np.int64
        )
        if len(set(finer)) == 2 * len(set(identities)):
            values = [value | (free >> unknown & 1) << bits + extra for unknown, value in enumerate(values)]
            extra, identities = extra + 1, finer
    if len(set(identities)) < len(identities):
        raise _NoFitError
    return values[first_page:], values[:first_prototype], extra
