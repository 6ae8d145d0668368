"""An order of the slices that is the card's own: neither noise nor the page that was probed changes it.

Latency orders most slices of an FBP, but some are equally far. Those are told apart by their neighbours in
the address map: the slices that their lines' addresses lead to when the same bits are flipped. A page's
place in memory changes which lines a slice has, but not that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.probes.topology.sm_groups import Labels

_EQUALLY_FAR = 0.25
"""Cycles: half of the smallest step between the slices of an FBP, and several times the noise."""
_FLIPS = 1024
_MOST_NEIGHBOURS = 2
"""A flip that leads to more slices has rare outcomes, which one page may show and the next may not."""
_STRAY_SHARE = 0.02


def canonical_order(
    line_slice: Labels, side: Labels, fbp: Labels, distance: NDArray[Any]
) -> NDArray[np.intp]:
    """The slices by partition, FBP, distance and neighbours. Any that are still alike keep their order."""
    order = np.lexsort((distance, fbp, side))
    steps = (
        (np.diff(side[order]) != 0) | (np.diff(fbp[order]) != 0) | (np.diff(distance[order]) > _EQUALLY_FAR)
    )
    rank = np.append(0, np.cumsum(steps))[np.argsort(order)]
    neighbours = _neighbours(line_slice, len(side))
    while True:
        told = [rank[:, None], *(np.sort(np.append(rank, -1)[across]) for across in neighbours)]
        finer = np.unique(np.hstack(told), axis=0, return_inverse=True)[1].ravel()
        if finer.max() == rank.max():
            return np.argsort(rank, kind="stable")
        rank = finer


def _neighbours(line_slice: Labels, count: int) -> list[NDArray[np.intp]]:
    """For each flip that leads every slice to few others, slice × neighbour, filled up with -1."""
    lines = np.flatnonzero(line_slice >= 0)
    own = line_slice[lines].astype(np.intp)
    fewest = _STRAY_SHARE * np.bincount(own, minlength=count)[:, None]
    found = []
    for flip in range(1, min(_FLIPS, len(line_slice))):
        pairs = np.bincount(own * (count + 1) + line_slice[lines ^ flip] + 1, minlength=count * (count + 1))
        leads = pairs.reshape(count, -1)[:, 1:] > fewest
        if leads.sum(axis=1).max() <= _MOST_NEIGHBOURS:
            found.append(np.sort(np.where(leads, np.arange(count), -1))[:, -_MOST_NEIGHBOURS:])
    return found
