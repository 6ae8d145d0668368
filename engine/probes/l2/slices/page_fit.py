"""Fixes each page's key and phase from the timing classes of a few of its lines."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.util.units import LINE, PAGE

Labels = NDArray[np.int16]
Numbers = NDArray[np.int64]

ANCHORS = 64
"""Lines timed in each new page."""
_EXPLAINED = 0.75
_LEAD = 3
"""Lines by which the best key and phase must beat all others."""
_BATCH = 256


def anchor_lines(start: int = 0, stop: int = PAGE) -> Numbers:
    """Offsets of the lines to time in a page, or in the part of it from `start` up to `stop`."""
    lines = np.arange(start // LINE * LINE, stop, LINE, dtype=np.int64)
    return lines[evenly(len(lines), ANCHORS)]


def evenly(total: int, count: int) -> Numbers:
    """`count` numbers below `total`. The golden ratio spreads them with no stride for a hash to ignore."""
    return np.sort(np.argsort(np.arange(total) * (5**0.5 - 1) / 2 % 1)[:count])


def fix_pages(hash: SliceHash, slice_class: Numbers, classes: Labels) -> PageMap:
    """The map of pages whose anchor lines showed these classes (page × anchor, -1 unknown)."""
    anchors = anchor_lines()
    keys, phases = _candidates(hash)
    kinds = max(int(slice_class.max()), int(classes.max(initial=0))) + 1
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


def _candidates(hash: SliceHash) -> tuple[Numbers, Numbers]:
    keys, phases = np.meshgrid(hash.distinct_keys(), np.arange(hash.period))
    return keys.ravel(), phases.ravel()


def _one_hot(classes: NDArray[np.integer], kinds: int) -> sparse.csr_array:
    rows, lines = np.nonzero(classes >= 0)
    marks = np.ones(len(rows), np.int16), (rows, lines * kinds + classes[rows, lines])
    return sparse.csr_array(marks, shape=(len(classes), classes.shape[1] * kinds))
