"""Reads fingerprints that were taken under other conditions than the slice map's.

L2 runs on a clock of its own, which follows the card's load and temperature. All latencies then move by about
a cycle or two, which is as far as some slices of one FBP lie apart.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

from gematlas.engine.probes.topology.slice_groups import nearest_class

_SAMPLE = 512
_ROUNDS = 8


def nearest_despite_drift(fingerprints: NDArray[Any], slice_latency: NDArray[Any]) -> NDArray[np.intp]:
    """The nearest slice to each column of SM × line latencies, after the shift and stretch that all share."""
    sample, expected = fingerprints[:, :: max(1, fingerprints.shape[1] // _SAMPLE)], slice_latency
    for _ in range(_ROUNDS):
        nominal = slice_latency[:, nearest_class(sample, expected)]
        excess, spread = sample - nominal, nominal - nominal.mean(axis=0)
        stretch = np.median((excess * spread).sum(axis=0) / np.maximum((spread**2).sum(axis=0), 1))
        shift = np.median((excess - stretch * nominal).mean(axis=0))
        expected = slice_latency * (1 + stretch) + shift
    return nearest_class(fingerprints, expected)


def neighbourhoods(slice_latency: NDArray[Any], cycles: float) -> NDArray[np.int32]:
    """Groups the slices, so that those of different groups lie more than `cycles` apart per SM."""
    return np.asarray(fcluster(linkage(slice_latency.T / np.sqrt(len(slice_latency))), cycles, "distance"))


def matching(fingerprints: NDArray[Any], slice_latency: NDArray[Any]) -> NDArray[np.intp]:
    """Another slice for each fingerprint. With one for every slice, no shift that they share changes this."""
    from scipy.optimize import linear_sum_assignment  # Slow to load, and every start loads the probes.

    distances = ((fingerprints[:, :, None] - slice_latency[:, None]) ** 2).sum(axis=0)
    return np.asarray(linear_sum_assignment(distances)[1])
