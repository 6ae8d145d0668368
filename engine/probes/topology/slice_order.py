"""Numbers the slices in an order that depends on neither noise nor the page that was probed.

Latency orders most slices of an FBP, but some are equally far away. Ties are broken by a slice's neighbours
in the address map: the slices that its lines move to when the same address bits are flipped. A page's
physical address changes which lines a slice has, but not its neighbours.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.probes.topology.sm_groups import Labels

_MIN_TIE_CYCLES = 0.25
"""Half of the smallest step that has been seen between the slices of an FBP."""
_TIE_STANDARD_ERRORS = 4
"""On a noisy card, distances within this many standard errors also count as equal."""
_MAX_FLIP = 1024
"""Flips are tried in the low ten bits of the line number, which is enough to break the ties."""
_MAX_NEIGHBOURS = 2
"""A flip that leads to more slices has rare outcomes, which one page may show and the next may not."""
_MIN_NEIGHBOUR_SHARE = 0.02
"""A neighbour that a smaller share of a slice's lines leads to is put down to wrong labels."""


def canonical_order(
    line_slice: Labels, partition: Labels, fbp: Labels, distance: NDArray[Any], distance_error: float = 0.0
) -> NDArray[np.intp]:
    """Sorts the slices by partition, FBP, distance and neighbours. Slices that still tie keep their order."""
    order = np.lexsort((distance, fbp, partition))
    tie = max(_MIN_TIE_CYCLES, _TIE_STANDARD_ERRORS * distance_error)
    steps = (np.diff(partition[order]) != 0) | (np.diff(fbp[order]) != 0) | (np.diff(distance[order]) > tie)
    rank = np.append(0, np.cumsum(steps))[np.argsort(order)]
    neighbours = _neighbours(line_slice, len(partition))
    while True:
        sort_keys = [rank[:, None], *(np.sort(np.append(rank, -1)[of_flip]) for of_flip in neighbours)]
        refined = np.unique(np.hstack(sort_keys), axis=0, return_inverse=True)[1].ravel()
        if refined.max() == rank.max():
            return np.argsort(rank, kind="stable")
        rank = refined


def _neighbours(line_slice: Labels, count: int) -> list[NDArray[np.intp]]:
    """Returns a slice × neighbour table, padded with -1, for each flip that leads to few slices."""
    lines = np.flatnonzero(line_slice >= 0)
    own = line_slice[lines].astype(np.intp)
    min_lines = _MIN_NEIGHBOUR_SHARE * np.bincount(own, minlength=count)[:, None]
    tables = []
    for flip in range(1, min(_MAX_FLIP, len(line_slice))):
        pairs = np.bincount(own * (count + 1) + line_slice[lines ^ flip] + 1, minlength=count * (count + 1))
        leads_to = pairs.reshape(count, -1)[:, 1:] > min_lines
        if leads_to.sum(axis=1).max() <= _MAX_NEIGHBOURS:
            tables.append(np.sort(np.where(leads_to, np.arange(count), -1))[:, -_MAX_NEIGHBOURS:])
    return tables
