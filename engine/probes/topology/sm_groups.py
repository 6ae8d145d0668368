"""Groups SMs into GPCs by their clocks, and into TPCs by their latencies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from gematlas.engine.measure.errors import InconclusiveError

Labels = NDArray[np.int16]

_MAX_BARRIER_SKEW = 1000
"""Cycles by which SMs may leave one barrier apart. The counters of different GPCs differ by far more."""
_MIN_SWAP_COST = 1.25
"""Exchanging partners between two TPCs must raise their distances by this factor, or the pairing is open."""


def gpcs(clocks: NDArray[np.int64]) -> Labels:
    """Returns each SM's GPC from round × SM clock readings. The SMs of a GPC share a cycle counter."""
    same_clock = np.median(np.abs(clocks[:, :, None] - clocks[:, None, :]), axis=0) < _MAX_BARRIER_SKEW
    labels = connected_components(same_clock, directed=False)[1]
    if ((labels[:, None] == labels) != same_clock).any():
        raise InconclusiveError("the SMs' clocks do not fall into separate groups")
    if labels.max() == 0:
        raise InconclusiveError("all SMs show one clock, so clocks cannot tell GPCs apart")
    if np.bincount(labels).min() == 1:
        raise InconclusiveError("an SM shares its clock with no other, so clocks do not follow GPCs")
    return np.asarray(labels, np.int16)


def tpcs(latency: NDArray[Any]) -> Labels:
    """Returns each SM's TPC from SM × line latencies. A TPC's two SMs share their path to L2.

    SMs with the most similar latencies are paired, and both halves of the lines must give the same pairs.
    """
    halves = [_sm_distances(half) for half in (latency[:, ::2], latency[:, 1::2])]
    partner, second_partner = map(_pair_closest_first, halves)
    sms, distance = np.arange(len(latency)), halves[0] + halves[1]
    paired = distance[sms, partner]
    swapped = distance + distance[partner][:, partner]
    swapped[sms, partner] = np.inf
    if (
        (partner < 0).any()
        or (partner != second_partner).any()
        or (swapped < _MIN_SWAP_COST * (paired[:, None] + paired)).any()
    ):
        raise InconclusiveError("the SMs' latencies do not give each SM one clear partner")
    return np.asarray(np.unique(np.minimum(sms, partner), return_inverse=True)[1], np.int16)


def _sm_distances(latency: NDArray[Any]) -> NDArray[np.float64]:
    """Returns the SM × SM differences in latency.

    Far lines share a link with other SMs' traffic, so each SM is compared on the half of the lines nearest
    it.
    """
    nearest = latency <= np.median(latency, axis=1, keepdims=True)
    rows = zip(latency, nearest, strict=True)
    distance = np.array([np.median(np.abs(latency - own)[:, near], axis=1) for own, near in rows], np.float64)
    np.fill_diagonal(distance, np.inf)
    return np.asarray(distance + distance.T)


def _pair_closest_first(distance: NDArray[np.float64]) -> NDArray[np.int64]:
    partner = np.full(len(distance), -1)
    for first, second in zip(*np.unravel_index(np.argsort(distance, axis=None), distance.shape), strict=True):
        if first != second and partner[first] < 0 and partner[second] < 0:
            partner[first], partner[second] = second, first
    return partner


def double_centred(matrix: NDArray[Any]) -> NDArray[np.float64]:
    """Subtracts the row and column means, which leaves what depends on the row and the column together."""
    return np.asarray(matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean())
