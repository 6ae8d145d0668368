"""Which SMs belong together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.samples import two_levels

Labels = NDArray[np.int16]

_BARRIER_SKEW = 1000
"""Cycles by which SMs may leave one barrier apart."""
_CROSSING = 50
"""Fewer cycles than any link between partitions adds, and more than an atomic costs over a load."""
_PAIR_MARGIN = 1.25
_CLEAN = 0.99


def groups(linked: NDArray[np.bool_], fault: str) -> Labels:
    """Numbers the groups by their first members. Within a group, all must be linked to all."""
    labels = connected_components(linked, directed=False)[1]
    if ((labels[:, None] == labels) != linked).any():
        raise InconclusiveError(fault)
    return np.asarray(labels, np.int16)


def gpcs(clocks: NDArray[np.int64]) -> Labels:
    """From round × SM clock readings: the SMs of a GPC share a cycle counter."""
    apart = np.median(np.abs(clocks[:, :, None] - clocks[:, None, :]), axis=0)
    labels = groups(apart < _BARRIER_SKEW, "the SMs' clocks do not fall into clean groups")
    if labels.max() == 0:
        raise InconclusiveError("all SMs show one clock, so clocks cannot tell GPCs apart")
    if np.bincount(labels).min() == 1:
        raise InconclusiveError("an SM shares its clock with no other, so clocks do not follow GPCs")
    return labels


def tpcs(latency: NDArray[Any]) -> Labels:
    """From SM × line latencies: the two SMs of a TPC share their way to L2, so they are most alike.

    Each half of the lines must give the same pairs, and no two pairs may do nearly as well swapped.
    """
    halves = [_unlikeness(half) for half in (latency[:, ::2], latency[:, 1::2])]
    partner, again = map(_closest_pairs_first, halves)
    sms, distance = np.arange(len(latency)), halves[0] + halves[1]
    own = distance[sms, partner]
    swapped = distance + distance[partner][:, partner]
    swapped[sms, partner] = np.inf
    if (
        (partner < 0).any()
        or (partner != again).any()
        or (swapped < _PAIR_MARGIN * (own[:, None] + own)).any()
    ):
        raise InconclusiveError("the SMs' latencies do not pair them up")
    return np.asarray(np.unique(np.minimum(sms, partner), return_inverse=True)[1], np.int16)


def _unlikeness(latency: NDArray[Any]) -> NDArray[np.float64]:
    # Far lines share a link with other SMs' traffic, so each SM is judged on the half nearest to it.
    nearest = latency <= np.median(latency, axis=1, keepdims=True)
    rows = zip(latency, nearest, strict=True)
    distance = np.array([np.median(np.abs(latency - own)[:, near], axis=1) for own, near in rows], np.float64)
    np.fill_diagonal(distance, np.inf)
    return np.asarray(distance + distance.T)


def _closest_pairs_first(distance: NDArray[np.float64]) -> NDArray[np.int64]:
    partner = np.full(len(distance), -1)
    for first, second in zip(*np.unravel_index(np.argsort(distance, axis=None), distance.shape), strict=True):
        if first != second and partner[first] < 0 and partner[second] < 0:
            partner[first], partner[second] = second, first
    return partner


def double_centred(matrix: NDArray[Any]) -> NDArray[np.float64]:
    """What is left of latencies without each row's and each column's own share."""
    return np.asarray(matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean())


def partitions(atomic: NDArray[Any], load: NDArray[Any]) -> Labels:
    """From SM × line latencies: only from the far side does an atomic take much longer than a load."""
    excess = atomic.astype(np.float64) - load
    threshold = two_levels(excess, _CROSSING)
    if threshold is None:
        if two_levels(double_centred(atomic), 2 * _CROSSING) is not None:
            raise InconclusiveError("atomics see near and far lines, but loads find no nearer copies")
        return np.zeros(len(atomic), np.int16)
    far = excess > threshold
    side = (far != far[0]).mean(axis=1) > 0.5
    if not side.any() or (far == (far[0] ^ side[:, None])).mean() < _CLEAN:
        raise InconclusiveError("near and far lines do not divide the SMs into two sides")
    return np.asarray(side, np.int16)
