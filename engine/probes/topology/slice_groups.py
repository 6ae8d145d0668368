"""Groups lines into L2 slices, and slices into FBPs and partitions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.topology.sm_groups import Labels, double_centred

_MIN_CONTENTION_RATIO = 1.3
"""Atomics within one slice must take this much longer than across two. Real cards give about 2."""
_CONTENTION_LEVEL = 2 / 3
"""Where the threshold lies between the time of two unrelated slices (0) and that of one line (1).

On Hopper, a slice and the one that holds its copies reach 0.5, and two lines of one slice at least 0.87.
"""
_MIN_SLICE_SHARE = 1 / 8
"""A slice has at least this share of the median slice's lines. A hash may favour some slices twofold."""
_MIN_FBP_SEPARATION = 3
"""FBPs must be this many times further from each other than their slices are, which noise alone is not."""
_MIN_MIRROR_VOTES = 0.75
"""The share of an FBP's slices that must agree on its mirror. A few are mistaken for a neighbouring FBP's."""
_MIN_PATTERN_CYCLES = 0.25
"""Latency patterns that differ by less than this for each SM count as equal, however quiet the card is."""
_MIN_LOOKALIKE_CYCLES = 1.5
"""Latencies drift by half of this from one minute to the next, so closer slices are confused on any card."""
_LOOKALIKE_STANDARD_ERRORS = 12
"""A later fingerprint has twice a sample's noise, and needs three standard errors to either side."""


def nearest_class(fingerprints: NDArray[Any], slice_latency: NDArray[Any]) -> NDArray[np.intp]:
    """Returns the slice nearest to each column of SM × line latencies: the line's own, or a look-alike."""
    centre = slice_latency.mean(axis=1, keepdims=True)
    patterns = (slice_latency - centre).astype(np.float32)
    scores = (patterns**2).sum(axis=0) - 2 * (fingerprints - centre).astype(np.float32).T @ patterns
    return np.asarray(scores.argmin(axis=1))


def contention_threshold(self_pairs: NDArray[Any], random_pairs: NDArray[Any]) -> float:
    """Returns the cycles above which two lines share a slice.

    A line paired with itself always shares a slice, and a random pair seldom does. The midpoint of the two
    would not do, because a slice and the one that holds its copies take about that long.
    """
    same, different = float(np.median(self_pairs)), float(np.quantile(random_pairs, 0.25))
    if same < _MIN_CONTENTION_RATIO * different:
        raise InconclusiveError(
            "atomics on one line take hardly longer than on two, so contention does not show slices"
        )
    return different + _CONTENTION_LEVEL * (same - different)


def label_lines(
    lines: int, anchors: NDArray[Any], tests: NDArray[Any], contended: NDArray[np.bool_]
) -> Labels:
    """Returns for each line the number of the anchor that it contended with, or -1 for none or several."""
    anchor_number = np.full(lines, -1, np.int16)
    anchor_number[anchors] = np.arange(len(anchors))
    line, anchor = np.unique(tests[contended], axis=0).T
    if (anchor_number[line[line != anchor]] >= 0).any():
        raise InconclusiveError("lines that were assigned to different slices contend with each other")
    labels = anchor_number.copy()
    labels[line] = np.where(np.bincount(line)[line] == 1, anchor_number[anchor], -1)
    sizes = np.bincount(labels[labels >= 0])
    if sizes.min() < _MIN_SLICE_SHARE * np.median(sizes):
        raise InconclusiveError("a few lines contend with no slice: the timings are too noisy")
    return labels


def slice_partitions(latency: NDArray[Any], sm_partition: Labels) -> Labels:
    """Assigns each slice to the partition whose SMs' atomics reach it soonest."""
    means = [latency[sm_partition == partition].mean(axis=0) for partition in range(sm_partition.max() + 1)]
    return np.asarray(np.argmin(means, axis=0), np.int16)


def fbp_groups(latency: NDArray[Any], noise: float) -> Labels:
    """Clusters one partition's slices into FBPs: the slices of an FBP are far from the same SMs.

    `latency` is SM × slice, and `noise` is the standard error of one entry.
    """
    merges = linkage(double_centred(latency).T / np.sqrt(len(latency)), "single")
    floor = max(np.sqrt(2) * noise, _MIN_PATTERN_CYCLES)
    heights = np.maximum(np.append(floor, merges[:, 2]), floor)
    jumps = np.flatnonzero(heights[1:] > _MIN_FBP_SEPARATION * heights[:-1])
    if not len(jumps) or heights[jumps[0]] > _MIN_FBP_SEPARATION * floor:
        raise InconclusiveError("the slices' latency patterns do not fall into clearly separate groups")
    return np.asarray(fcluster(merges, heights[jumps[0]], "distance") - 1, np.int16)


def lookalike_classes(latency: NDArray[Any], sample_noise: float) -> Labels:
    """Groups the slices that latency alone cannot tell apart, and numbers the groups by their first slices.

    `latency` is SM × slice, and `sample_noise` is the standard deviation of one line's timing from one SM.
    """
    scale = np.sqrt(len(latency))
    distance = max(_MIN_LOOKALIKE_CYCLES, _LOOKALIKE_STANDARD_ERRORS * sample_noise / scale)
    cluster = fcluster(linkage(latency.T / scale, "single"), distance, "distance")
    first_slice = np.argmax(cluster[:, None] == cluster, axis=1)
    return np.asarray(np.unique(first_slice, return_inverse=True)[1], np.int16)


def mirror_fbps(
    load: NDArray[Any], sm_partition: Labels, slice_partition: Labels, slice_fbp: Labels
) -> Labels:
    """Returns for each FBP the FBP in the other partition that holds its copies.

    A far SM's loads hit the copy, so they show the latency pattern of the FBP that holds it.
    """
    mirror = np.full(slice_fbp.max() + 1, -1, np.int16)
    for partition in (0, 1):
        latency = load[sm_partition == partition]
        patterns = latency - latency.mean(axis=0)
        near = slice_partition == partition
        holder = slice_fbp[near][cdist(patterns[:, ~near].T, patterns[:, near].T).argmin(axis=1)]
        for fbp in np.unique(slice_fbp[~near]):
            votes = np.bincount(holder[slice_fbp[~near] == fbp])
            if votes.max() < _MIN_MIRROR_VOTES * votes.sum():
                raise InconclusiveError("the copies of one FBP's lines show the patterns of several FBPs")
            mirror[fbp] = votes.argmax()
    if (mirror[mirror] != np.arange(len(mirror))).any():
        raise InconclusiveError("the FBPs that hold each other's copies do not pair up")
    return mirror


class ParityFit(NamedTuple):
    mask: int
    agreement: float
    held_out: int


def fit_parity(partition: NDArray[np.integer]) -> ParityFit:
    """Finds the address bits whose XOR gives each line's partition: 0, 1, or -1 if unknown.

    The mask is fitted to half of the lines and scored on the other half.
    """
    lines = np.arange(len(partition))
    training = np.random.default_rng(0).random(len(partition)) < 0.5
    usable = training & (partition >= 0)
    mask = 0
    for bit in 1 << np.arange(len(partition).bit_length() - 1):
        both = usable & usable[lines ^ bit]
        mask |= int(bit) * int((partition != partition[lines ^ bit])[both].mean() > 0.5)
    differs = (np.bitwise_count(lines & mask) & 1) != partition
    correct = (differs == (differs[usable].mean() > 0.5))[~training & (partition >= 0)]
    return ParityFit(mask * LINE, float(correct.mean()), len(correct))
