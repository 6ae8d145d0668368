"""Finds the slice hash from labelled pages, wherever in physical memory each of them lies.

Differences of address that never change the slice leave a few XOR bits to each window. Windows are then
sorted into prototypes, each standing for all that equal it once their XOR bits are flipped by a constant.
Pages that share a prototype overlap in the rotation, and the distances at which prototypes recur give its
period. The constants, last, must be linear in the window's number, which gives the masks' upper bits.
"""

from contextlib import suppress
from math import gcd

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import annihilator, solve, span, walsh
from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.hash_factors import factored

Labels = NDArray[np.int16]
Numbers = NDArray[np.int64]

_LINE_BITS = LINE.bit_length() - 1
_LEAST_WINDOW_BITS = 11
_MOST_XOR_BITS = 10
_MOST_PROTOTYPES = 256
_MOST_PROTOTYPE_ENTRIES = 1 << 15
_MOST_ENTRIES = 4096
"""A larger table is a map rather than a closed form."""
_SAME_SLICE = 0.88
"""Share of line pairs that must agree for a difference to count as idle: allows 5% of wrong labels."""
_TOLERANCES = (0.0, 0.05, 0.2)
"""Shares of a window that may differ from its prototype. The strictest that works is taken."""
_SIEVE = 16


class _NoFitError(Exception):
    """This window size does not explain the labels."""


def fit_hash(labels: Labels) -> SliceHash:
    """The hash behind page × line labels (-1 unknown), up to the key and phase of each page."""
    idle = _idle_differences(labels)
    for tolerance in _TOLERANCES:
        fits: list[SliceHash] = []
        for window_bits in range(_LEAST_WINDOW_BITS, PAGE_BITS + 1):
            with suppress(_NoFitError):
                fits.append(_fit_windows(labels, idle, window_bits, tolerance))
                # An even period may only say that the window was cut too small.
                if fits[-1].period % 2:
                    break
        if fits:
            return min(fits, key=lambda fit: (fit.entries, fit.period))
    raise InconclusiveError(
        f"no XOR masks, rotation and table of up to {_MOST_ENTRIES} entries explain the slices of "
        f"{len(labels)} pages"
    )


def _idle_differences(labels: Labels) -> Numbers:
    """The XORs of a line's number that leave its slice alone, in the best-labelled page."""
    page = labels[(labels >= 0).sum(axis=1).argmax()]
    members = page == np.unique(page[page >= 0])[:, None]
    agreeing = walsh((walsh(members) ** 2).sum(axis=0))
    compared = walsh(walsh(page >= 0) ** 2)
    return np.flatnonzero(agreeing > _SAME_SLICE * np.maximum(compared, 1))


def _fit_windows(labels: Labels, idle: Numbers, window_bits: int, tolerance: float) -> SliceHash:
    width = window_bits - _LINE_BITS
    masks = annihilator(idle[idle < 1 << width], width)
    if len(masks) > _MOST_XOR_BITS:
        raise _NoFitError
    logical = xor_bits(np.arange(1 << width), masks)
    windows = labels.reshape(len(labels), -1, 1 << width)
    prototypes, constants = _sort_windows(windows, logical, tolerance)
    turns, period = _rotation(prototypes)
    keys, flips, more_bits = _linear_parts(prototypes, constants, turns, len(masks))
    masks = [
        mask | sum((flip >> place & 1) << width + bit for bit, flip in enumerate(flips))
        for place, mask in enumerate(masks + [0] * more_bits)
    ]
    if len(masks) > _MOST_XOR_BITS:
        raise _NoFitError

    flipped = np.array(keys)[:, None] ^ span(flips)
    cells = (logical ^ flipped[..., None]) * period + turns[prototypes, None]
    table = _majority(cells, windows, period << len(masks)).reshape(-1, period)
    if (table < 0).any():
        raise _NoFitError
    found = factored([mask << _LINE_BITS for mask in masks], table, window_bits)
    if found.entries > _MOST_ENTRIES:
        raise _NoFitError
    return found


def _majority(groups: Numbers, labels: Labels, count: int) -> Labels:
    """The commonest known label in each of `count` groups; -1 where none leads."""
    known, kinds = labels >= 0, max(int(labels.max()) + 1, 1)
    cells, votes = np.unique(groups[known] * kinds + labels[known], return_counts=True)
    group, label = np.divmod(cells, kinds)
    most = np.zeros(count, np.int64)
    np.maximum.at(most, group, votes)
    leads = votes == most[group]
    winners = np.full(count, -1, np.int16)
    winners[group[leads]] = label[leads]
    winners[np.bincount(group[leads], minlength=count) > 1] = -1
    return winners


def _sort_windows(windows: Labels, logical: Numbers, tolerance: float) -> tuple[Numbers, Numbers]:
    """Page × window: each one's prototype, and its constant."""
    size, per_page = int(logical.max()) + 1, windows.shape[1]
    most = min(_MOST_PROTOTYPES, _MOST_PROTOTYPE_ENTRIES // size)
    found = np.empty((0, size), np.int16)
    prototypes, constants = np.zeros((2, *windows.shape[:2]), np.int64)
    recurrence = 0
    for page, lines in enumerate(windows):
        seen: dict[int, int] = {}
        voted = _majority(logical + size * np.arange(per_page)[:, None], lines, size * per_page)
        for number, window in enumerate(voted.reshape(-1, size)):
            prototype, constants[page, number] = _match(window, found, tolerance) or (len(found), 0)
            if prototype == len(found):
                found = np.vstack([found, window])
            prototypes[page, number] = prototype
            recurrence = gcd(recurrence, number - seen.setdefault(prototype, number))
            if len(found) > most or (recurrence == 1 and len(found) > 1):
                raise _NoFitError
    return prototypes, constants


def _match(window: Labels, prototypes: Labels, tolerance: float) -> tuple[int, int] | None:
    """The prototype and constant with window[i] = prototype[i ^ constant], if there are such."""
    known = np.flatnonzero(window >= 0)
    if 2 * len(known) < len(window):
        raise _NoFitError
    # A few entries vote for the constants that would explain them, and only favourites are compared whole.
    sieve = known[np.arange(_SIEVE) * len(known) // _SIEVE]
    entry, cell = np.divmod(
        np.flatnonzero(prototypes.ravel() == window[sieve, None]), max(prototypes.size, 1)
    )
    rows, constants = np.divmod(np.flatnonzero(2 * np.bincount(cell ^ sieve[entry]) >= _SIEVE), len(window))
    if not len(rows):
        return None
    whole = prototypes[rows[:, None], known ^ constants[:, None]]
    wrong = ((whole != window[known]) & (whole >= 0)).mean(axis=1)
    best = wrong.argmin()
    return (int(rows[best]), int(constants[best])) if wrong[best] <= tolerance else None


def _rotation(prototypes: Numbers) -> tuple[Numbers, int]:
    """Each prototype's place in the rotation, and the period."""
    numbers = np.arange(prototypes.shape[1])
    turns, placed = np.zeros(prototypes.max() + 1, np.int64), np.arange(prototypes.max() + 1) == 0
    while not placed.all():
        joining = [page for page in prototypes if placed[page].any() and not placed[page].all()]
        if not joining:
            raise _NoFitError
        page = joining[0]
        shared, new = placed[page].argmax(), ~placed[page]
        turns[page[new]] = turns[page[shared]] + numbers[new] - shared
        placed[page] = True
    period = 1 if len(turns) == 1 else int(np.gcd.reduce(np.diff(turns[prototypes] - numbers), axis=None))
    if not period:
        raise _NoFitError
    return turns % period, period


def _linear_parts(
    prototypes: Numbers, constants: Numbers, turns: Numbers, bits: int
) -> tuple[list[int], list[int], int]:
    """Splits each constant into parts for its prototype, its page, and each bit of its window's number.

    Several prototypes at one place of the rotation differ in XOR bits that no address bit inside a window
    reaches. Those are added above the first `bits`, and counted.
    """
    pages, per_page = prototypes.shape
    first_prototype = per_page.bit_length() - 1
    first_page = first_prototype + len(turns)
    chosen = [
        number | 1 << first_prototype + int(prototype) | 1 << first_page + page
        for (page, number), prototype in np.ndenumerate(prototypes)
    ]
    values = solve(zip(chosen, constants.ravel().tolist(), strict=True), first_page + pages)
    if values is None:
        raise _NoFitError
    more, names = 0, turns
    for free in annihilator(chosen, first_page + pages):
        finer = 2 * names + np.array(
            [free >> unknown & 1 for unknown in range(first_prototype, first_page)], np.int64
        )
        if len(set(finer)) == 2 * len(set(names)):
            values = [value | (free >> unknown & 1) << bits + more for unknown, value in enumerate(values)]
            more, names = more + 1, finer
    if len(set(names)) < len(names):
        raise _NoFitError
    return values[first_page:], values[:first_prototype], more
