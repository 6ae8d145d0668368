"""Finds the slice hash from labelled pages, wherever in physical memory each of them lies.

Differences of address that never change the slice leave a few XOR bits to each window. Windows are then
sorted into prototypes, each standing for all that equal it once their XOR bits are flipped by a constant.
Neighbours in a page tell which prototype follows which, and the pages' stretches join into one cycle: the
rotation. The constants, last, must be linear in the window's number, which gives the masks' upper bits.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.page_map import PAGE_BITS
from gematlas.atlas_data.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.units import LINE
from gematlas.engine.inference.errors import InconclusiveError
from gematlas.engine.inference.hash_factors import factored
from gematlas.engine.inference.xor_algebra import annihilator, solve, span, walsh

Labels = NDArray[np.int16]

_LINE_BITS = LINE.bit_length() - 1
_LEAST_WINDOW_BITS = 11
_MOST_XOR_BITS = 10
_MOST_ENTRIES = 4096
"""A larger table is a map rather than a closed form."""
_SAME_SLICE = 0.88
"""Share of line pairs that must agree for a difference to count as idle: allows 5% of wrong labels."""
_TOLERANCES = (0.0, 0.05, 0.2)
"""Shares of a window that may differ from its prototype. The strictest that works is taken."""
_SIEVE = 16


class _Match(NamedTuple):
    prototype: int
    constant: int


class _NoFitError(Exception):
    """This window size does not explain the labels."""


def fit_hash(labels: Labels) -> SliceHash:
    """The hash behind page × line labels (-1 unknown), up to the key and phase of each page."""
    idle = _idle_differences(labels)
    for tolerance in _TOLERANCES:
        for window_bits in range(_LEAST_WINDOW_BITS, PAGE_BITS + 1):
            with suppress(_NoFitError):
                return _fit_windows(labels, idle, window_bits, tolerance)
    raise InconclusiveError(
        f"no XOR masks, rotation and table of up to {_MOST_ENTRIES} entries explain the slices of "
        f"{len(labels)} pages"
    )


def majority(groups: NDArray[np.int64], labels: Labels, count: int) -> Labels:
    """The commonest known label in each of `count` groups; -1 where none leads."""
    groups, known = np.broadcast_to(groups, labels.shape), labels >= 0
    kinds = int(labels.max()) + 1
    cells, votes = np.unique(groups[known] * kinds + labels[known], return_counts=True)
    group, label = np.divmod(cells, max(kinds, 1))
    most = np.zeros(count, np.int64)
    np.maximum.at(most, group, votes)
    leads = votes == most[group]
    winners = np.full(count, -1, np.int16)
    winners[group[leads]] = label[leads]
    winners[np.bincount(group[leads], minlength=count) > 1] = -1
    return winners


def _idle_differences(labels: Labels) -> NDArray[np.int64]:
    """The XORs of a line's number that leave its slice alone, in the best-labelled page."""
    page = labels[(labels >= 0).sum(axis=1).argmax()]
    members = page == np.unique(page[page >= 0])[:, None]
    agreeing = walsh((walsh(members) ** 2).sum(axis=0))
    compared = walsh(walsh(page >= 0) ** 2)
    return np.flatnonzero(agreeing > _SAME_SLICE * np.maximum(compared, 1))


def _fit_windows(labels: Labels, idle: NDArray[np.int64], window_bits: int, tolerance: float) -> SliceHash:
    width = window_bits - _LINE_BITS
    masks = annihilator(idle[idle < 1 << width], width)
    if len(masks) > _MOST_XOR_BITS:
        raise _NoFitError
    logical = xor_bits(np.arange(1 << width), masks)
    windows = labels.reshape(len(labels), -1, 1 << width)
    matches, successors = _sort_windows(windows, logical, tolerance)
    turns = _cycle(successors, len({match.prototype for page in matches for match in page}))
    keys, flips = _linear_constants(matches, len(turns))

    turn = np.array([[turns[match.prototype] for match in page] for page in matches])
    flipped = np.array(keys)[:, None] ^ span(flips)
    cells = (logical ^ flipped[..., None]) * len(turns) + turn[..., None]
    table = majority(cells, windows, len(turns) << len(masks)).reshape(-1, len(turns))
    if (table < 0).any():
        raise _NoFitError
    for bit, flip in enumerate(flips):
        masks = [mask | (flip >> place & 1) << width + bit for place, mask in enumerate(masks)]
    found = factored([mask << _LINE_BITS for mask in masks], table, window_bits)
    if found.entries > _MOST_ENTRIES:
        raise _NoFitError
    return found


def _sort_windows(
    windows: Labels, logical: NDArray[np.int64], tolerance: float
) -> tuple[list[list[_Match]], dict[int, int]]:
    """Each window's prototype and constant, and the prototype that follows each prototype."""
    size = int(logical.max()) + 1
    prototypes = np.empty((0, size), np.int16)
    successors: dict[int, int] = {}
    matches: list[list[_Match]] = []
    for page in windows:
        matches.append([])
        for window in majority(
            logical + size * np.arange(len(page))[:, None], page, size * len(page)
        ).reshape(-1, size):
            before = matches[-1][-1].prototype if matches[-1] else None
            expected = [successors[before]] if before in successors else range(len(prototypes))
            match = _match(window, prototypes, np.array(expected, np.int64), tolerance)
            if match is None:
                if before in successors or 2 * len(prototypes) > windows.shape[0] * windows.shape[1]:
                    raise _NoFitError
                match = _Match(len(prototypes), 0)
                prototypes = np.vstack([prototypes, window])
            if before is not None:
                successors[before] = match.prototype
            matches[-1].append(match)
    return matches, successors


def _match(window: Labels, prototypes: Labels, among: NDArray[np.int64], tolerance: float) -> _Match | None:
    """The prototype and constant with window[i] = prototype[i ^ constant], if there are such."""
    known = np.flatnonzero(window >= 0)
    if 2 * len(known) < len(window):
        raise _NoFitError
    sieve = known[np.linspace(0, len(known) - 1, _SIEVE).astype(np.int64)]
    sampled = prototypes[among][:, sieve ^ np.arange(len(window))[:, None]]
    rows, constants = np.nonzero(2 * (sampled == window[sieve]).sum(axis=2) >= _SIEVE)
    if not len(rows):
        return None
    whole = prototypes[among[rows, None], known ^ constants[:, None]]
    wrong = ((whole != window[known]) & (whole >= 0)).mean(axis=1)
    best = wrong.argmin()
    return _Match(int(among[rows[best]]), int(constants[best])) if wrong[best] <= tolerance else None


def _cycle(successors: dict[int, int], count: int) -> dict[int, int]:
    """Each prototype's place in the one cycle that all must form."""
    turns, prototype = {0: 0}, successors.get(0, 0)
    while prototype not in turns and prototype in successors:
        turns[prototype] = len(turns)
        prototype = successors[prototype]
    if prototype != 0 or len(turns) != count:
        raise _NoFitError
    return turns


def _linear_constants(matches: list[list[_Match]], period: int) -> tuple[list[int], list[int]]:
    """Splits each constant into parts for its prototype, its page, and each bit of its window's number."""
    bits = len(matches[0]).bit_length() - 1
    equations = [
        (number | 1 << bits + match.prototype | 1 << bits + period + page, match.constant)
        for page, windows in enumerate(matches)
        for number, match in enumerate(windows)
    ]
    values = solve(equations, bits + period + len(matches))
    if values is None:
        raise _NoFitError
    return values[bits + period :], values[:bits]
