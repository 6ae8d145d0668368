"""Fixes each page's key and phase from the timing classes of a few of its lines."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gematlas.atlas_data.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.units import LINE, PAGE

Labels = NDArray[np.int16]
Numbers = NDArray[np.int64]

ANCHORS = 64
"""Lines timed in each new page."""
_EXPLAINED = 0.75
_LEAD = 3
"""Lines by which the best key and phase must beat all others."""
_BATCH = 256
_LEAST_RUN = 16
_CARRIES_SEEN = 2
"""A carry seen once may have run on into higher bits, so it tells nothing about its own."""


def anchor_lines(start: int = 0, stop: int = PAGE) -> Numbers:
    """Offsets of the lines to time in a page, or in the part of it from `start` up to `stop`.

    They step by the golden ratio, which spreads them evenly without a stride that a hash could ignore.
    """
    lines = np.arange(start // LINE * LINE, stop, LINE, dtype=np.int64)
    return np.sort(lines[np.argsort(np.arange(len(lines)) * (5**0.5 - 1) / 2 % 1)[:ANCHORS]])


def fix_pages(hash: SliceHash, slice_class: Numbers, anchors: Numbers, classes: Labels) -> PageMap:
    """The map of pages whose lines at `anchors` showed these classes (page × anchor, -1 unknown)."""
    keys, phases = _candidates(hash)
    kinds = max(int(slice_class.max()), int(classes.max())) + 1
    predicted = _one_hot(slice_class[hash.slices(anchors, keys[:, None], phases[:, None])], kinds).T.tocsr()
    best, fixed = np.zeros(len(classes), np.int64), np.zeros(len(classes), bool)
    for start in range(0, len(classes), _BATCH):
        batch = slice(start, start + _BATCH)
        scores = (_one_hot(classes[batch], kinds) @ predicted).toarray()
        best[batch], top = scores.argmax(axis=1), scores.max(axis=1)
        alone = (scores > top[:, None] - _LEAD).sum(axis=1) == 1
        fixed[batch] = alone & (top >= _EXPLAINED * len(anchors))
    return PageMap(hash, np.where(fixed, keys[best], -1), np.where(fixed, phases[best], -1))


def label_part(
    hash: SliceHash, slice_class: Numbers, anchors: Numbers, classes: Labels, lines: Numbers
) -> Labels:
    """Slices of `lines` in a page of which too little may be timed to leave only one key and phase.

    A line is known if all that explain the anchors best agree on it.
    """
    keys, phases = _candidates(hash)
    scores = (slice_class[hash.slices(anchors, keys[:, None], phases[:, None])] == classes).sum(axis=1)
    if scores.max() < _EXPLAINED * len(anchors):
        return np.full(len(lines), -1, np.int16)
    lead = 1 if len(anchors) == len(lines) else _LEAD
    rivals = scores > scores.max() - lead
    slices = hash.slices(lines, keys[rivals, None], phases[rivals, None])
    return np.where((slices == slices[0]).all(axis=0), slices[0], -1).astype(np.int16)


def with_page_bits(pages: PageMap) -> PageMap:
    """Extends the masks above the page, as far as a physically contiguous run of pages shows them.

    Along such a run the page number counts up, and each step changes the key by an amount that depends
    only on how far the carry goes. Without such a run, the map comes back as it was.
    """
    hash, run = pages.hash, _longest_run(pages)
    frames = np.full(len(pages.keys), -1, np.int64)
    changes = pages.keys[run][1:] ^ pages.keys[run][:-1]
    by_carry: list[int] = []
    first, steps = 0, np.arange(len(changes))
    # Of the steps left, every second one stops carrying at the next bit, and all of those look alike.
    while len(run) >= _LEAST_RUN and len(steps) >= 2 * _CARRIES_SEEN:
        alike = [len(set(changes[steps[half::2]].tolist())) == 1 for half in (0, 1)]
        if sum(alike) != 1:
            break
        half = alike.index(True)
        # The page that such a step leaves has a number that ends in 01...1.
        first = ((1 << len(by_carry)) - 1 - steps[half]) % (2 << len(by_carry))
        by_carry.append(int(changes[steps[half]]))
        steps = steps[1 - half :: 2]
    if not by_carry:
        return replace(pages, frames=frames)

    def extended(masks: tuple[int, ...]) -> tuple[int, ...]:
        keys = np.array(by_carry) ^ np.array([0, *by_carry[:-1]])
        places = 1 << PAGE_BITS + np.arange(len(keys))
        return tuple(mask | int(xor_bits(keys, [mask]) @ places) for mask in masks)

    frames[run] = first + np.arange(len(run))
    wider = replace(
        hash,
        row_masks=extended(hash.row_masks),
        term_masks=extended(hash.term_masks),
        shift_masks=extended(hash.shift_masks),
    )
    return PageMap(wider, pages.keys, pages.phases, frames)


def _longest_run(pages: PageMap) -> Numbers:
    """The longest stretch of fixed pages in which each one's rotation goes on from the one before."""
    fixed = pages.keys >= 0
    follows = (np.diff(pages.phases) - PAGE // pages.hash.window) % pages.hash.period == 0
    breaks = np.flatnonzero(~(follows & fixed[1:] & fixed[:-1])) + 1
    return max(np.split(np.arange(len(fixed)), breaks), key=len)


def _candidates(hash: SliceHash) -> tuple[Numbers, Numbers]:
    keys, phases = np.meshgrid(hash.distinct_keys(), np.arange(hash.period))
    return keys.ravel(), phases.ravel()


def _one_hot(classes: NDArray[np.integer], kinds: int) -> sparse.csr_array:
    rows, lines = np.nonzero(classes >= 0)
    marks = np.ones(len(rows), np.int16), (rows, lines * kinds + classes[rows, lines])
    return sparse.csr_array(marks, shape=(len(classes), classes.shape[1] * kinds))
