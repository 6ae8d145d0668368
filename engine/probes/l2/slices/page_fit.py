"""Finds a page's key and phase from the timing classes of a few of its lines, the anchors.

A timing class is a slice, or a group of slices that latency cannot tell apart. Every possible key and phase
is tried, and the page takes the pair that clearly explains its anchors best.

Along physically contiguous pages, the keys also reveal the hash's address bits above the page: each step
changes the key by an amount that depends only on how far the carry goes. No prediction of a slice needs these
bits, because a page's key already includes them.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.hash_score import Agreement

Labels = NDArray[np.int16]
Numbers = NDArray[np.int64]

ANCHORS = 64
"""Lines timed in each new page."""
_MIN_EXPLAINED = 0.75
"""The share of anchors that a key and phase must explain. A wrong pair explains few, and noise spoils few."""
_MIN_LEAD = 3
"""Anchors by which the best key and phase must beat all others, so that two mistimed lines cannot decide."""
_PAGES_PER_BATCH = 256
_MIN_RUN_PAGES = 16
"""A shorter run may have consecutive phases by chance."""
_MIN_CARRIES = 2
"""A carry that is seen only once may have run on into higher bits, so it does not show its own bit."""
MIN_STEP_AGREEMENT = 0.99
"""The share of a run's steps that must change the key as the masks predict. A page or two may be mistimed."""


def anchor_lines(start: int = 0, stop: int = PAGE) -> Numbers:
    """Returns the offsets of the lines to time in a page, or in the part of it from `start` up to `stop`."""
    lines = np.arange(start // LINE * LINE, stop, LINE, dtype=np.int64)
    return lines[evenly(len(lines), ANCHORS)]


def evenly(total: int, count: int) -> Numbers:
    """Picks `count` numbers below `total`. The golden ratio spreads them without a stride."""
    return np.sort(np.argsort(np.arange(total) * (5**0.5 - 1) / 2 % 1)[:count])


def fit_pages(hash: SliceHash, slice_class: Numbers, classes: Labels) -> PageMap:
    """Returns the key and phase of each page from page × anchor classes. Undecided pages get -1."""
    anchors = anchor_lines()
    keys, phases = _candidates(hash)
    class_count = max(int(slice_class.max()), int(classes.max(initial=0))) + 1
    predicted = slice_class[hash.slices(anchors, keys[:, None], phases[:, None])]
    templates = _one_hot(predicted, class_count).T.tocsr()
    best, decided = np.zeros(len(classes), np.int64), np.zeros(len(classes), bool)
    for start in range(0, len(classes), _PAGES_PER_BATCH):
        batch = slice(start, start + _PAGES_PER_BATCH)
        scores = (_one_hot(classes[batch], class_count) @ templates).toarray()
        best[batch], top = scores.argmax(axis=1), scores.max(axis=1)
        leads = (scores > top[:, None] - _MIN_LEAD).sum(axis=1) == 1
        decided[batch] = leads & (top >= _MIN_EXPLAINED * len(anchors))
    return PageMap(hash, np.where(decided, keys[best], -1), np.where(decided, phases[best], -1))


def label_part(
    hash: SliceHash, slice_class: Numbers, anchors: Numbers, classes: Labels, lines: Numbers
) -> Labels:
    """Returns the slices of `lines` in a page of which only a part may be timed.

    Such a part may fit several keys and phases. A line's slice is known if all the best ones agree on it.
    """
    keys, phases = _candidates(hash)
    scores = (slice_class[hash.slices(anchors, keys[:, None], phases[:, None])] == classes).sum(axis=1)
    if scores.max() < _MIN_EXPLAINED * len(anchors):
        return np.full(len(lines), -1, np.int16)
    lead = 1 if len(anchors) == len(lines) else _MIN_LEAD
    plausible = scores > scores.max() - lead
    slices = hash.slices(lines, keys[plausible, None], phases[plausible, None])
    return np.where((slices == slices[0]).all(axis=0), slices[0], -1).astype(np.int16)


def with_page_bits(pages: PageMap) -> SliceHash:
    """Returns the hash with its masks extended over the page bits that the longest run reveals."""
    run = _longest_run(pages)
    changes = pages.keys[run][1:] ^ pages.keys[run][:-1]
    change_by_carry, steps = [0], np.arange(len(changes))
    # Every second remaining step stops carrying at the next bit, and all those steps change the key alike.
    # Only the carries that any run of this length contains are used, so that all runs give the same masks.
    while len(run) >= _MIN_RUN_PAGES and len(changes) >> len(change_by_carry) - 1 >= 2 * _MIN_CARRIES:
        alike = [len(set(changes[steps[half::2]].tolist())) == 1 for half in (0, 1)]
        if sum(alike) != 1:
            break
        half = alike.index(True)
        change_by_carry.append(int(changes[steps[half]]))
        steps = steps[1 - half :: 2]
    if len(change_by_carry) == 1:
        raise InconclusiveError(f"the buffer has no run of {_MIN_RUN_PAGES} physically contiguous pages")
    keys = np.bitwise_xor(change_by_carry[1:], change_by_carry[:-1])
    page_bits = 1 << PAGE_BITS + np.arange(len(keys))

    def extended(masks: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(mask | int(xor_bits(keys, [mask]) @ page_bits) for mask in masks)

    hash = pages.hash
    return replace(
        hash,
        row_masks=extended(hash.row_masks),
        term_masks=extended(hash.term_masks),
        shift_masks=extended(hash.shift_masks),
    )


def follow_run(pages: PageMap) -> tuple[PageMap, Agreement]:
    """Numbers the pages of the longest run, and counts the steps on which the masks predict the key."""
    masks, run = pages.hash.masks, _longest_run(pages)
    frames = np.full(len(pages.keys), -1, np.int64)
    reach = 1 << max(0, pages.hash.address_bits - PAGE_BITS)
    if len(run) < _MIN_RUN_PAGES or reach == 1:
        return replace(pages, frames=frames), Agreement(0, 0)
    numbers = np.arange(reach)[:, None] + np.arange(len(run))
    unexplained = xor_bits(numbers << PAGE_BITS, masks) ^ xor_bits(pages.keys[run], masks)
    within_reach = numbers[:, 1:] % reach > 0
    wrong = ((np.diff(unexplained) != 0) & within_reach).sum(axis=1)
    first = wrong.argmin()
    steps = int(within_reach[first].sum())
    agreement = Agreement(steps - int(wrong[first]), steps)
    if agreement.share >= MIN_STEP_AGREEMENT:
        frames[run] = numbers[first]
    return replace(pages, frames=frames), agreement


def _longest_run(pages: PageMap) -> Numbers:
    """Returns the longest stretch of known pages in which each phase continues from the page before."""
    fixed = pages.keys >= 0
    follows = (np.diff(pages.phases) - PAGE // pages.hash.window) % pages.hash.period == 0
    breaks = np.flatnonzero(~(follows & fixed[1:] & fixed[:-1])) + 1
    return np.asarray(max(np.split(np.arange(len(fixed)), breaks), key=len))


def _candidates(hash: SliceHash) -> tuple[Numbers, Numbers]:
    keys, phases = np.meshgrid(hash.distinct_keys(), np.arange(hash.period))
    return keys.ravel(), phases.ravel()


def _one_hot(classes: NDArray[np.integer], class_count: int) -> sparse.csr_array:
    rows, lines = np.nonzero(classes >= 0)
    ones = np.ones(len(rows), np.int16), (rows, lines * class_count + classes[rows, lines])
    return sparse.csr_array(ones, shape=(len(classes), classes.shape[1] * class_count))
