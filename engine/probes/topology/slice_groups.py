"""Which lines share a slice, and which slices share an FBP."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.topology.sm_groups import Labels, double_centred

_CLEAR_CONTENTION = 1.3
_SMALLEST_SHARE = 1 / 8
"""Of the usual slice's lines. A hash may favour some slices twofold; a smaller group is a stray."""
_FBP_JUMP = 3
_MIRROR_MAJORITY = 0.75
"""Of an FBP's slices. A few show so blurred a pattern that it may be taken for a neighbour's."""
_FINEST_CYCLES = 0.25
"""Latency patterns that differ by less, per SM, are taken as equal however quiet the card is."""
_LOOKALIKE_CYCLES = 1.5
"""Latencies drift by half of this from one minute to the next, so nearer slices get taken for each other."""


def nearest_class(fingerprints: NDArray[Any], slice_latency: NDArray[Any]) -> NDArray[np.intp]:
    """For each column of SM × line latencies, the slice whose column is nearest: it or a look-alike."""
    centre = slice_latency.mean(axis=1, keepdims=True)
    patterns = (slice_latency - centre).astype(np.float32)
    scores = (patterns**2).sum(axis=0) - 2 * (fingerprints - centre).astype(np.float32).T @ patterns
    return np.asarray(scores.argmin(axis=1))


def contention_threshold(self_pairs: NDArray[Any], random_pairs: NDArray[Any]) -> float:
    """Cycles above which two lines share a slice: a line shares one with itself, and seldom with another."""
    same, different = float(np.median(self_pairs)), float(np.quantile(random_pairs, 0.25))
    if same < _CLEAR_CONTENTION * different:
        raise InconclusiveError(
            "atomics on one line take hardly longer than on two, so contention tells nothing"
        )
    return (same + different) / 2


def label_lines(
    lines: int, anchors: NDArray[Any], tests: NDArray[Any], contended: NDArray[np.bool_]
) -> Labels:
    """Gives each line the number of the one anchor that it contended with, or -1."""
    number = np.full(lines, -1, np.int16)
    number[anchors] = np.arange(len(anchors))
    line, anchor = np.unique(tests[contended], axis=0).T
    if (number[line[line != anchor]] >= 0).any():
        raise InconclusiveError("lines taken for different slices contend with each other")
    labels = number.copy()
    labels[line] = np.where(np.bincount(line)[line] == 1, number[anchor], -1)
    sizes = np.bincount(labels[labels >= 0])
    if sizes.min() < _SMALLEST_SHARE * np.median(sizes):
        raise InconclusiveError("a few lines contend with no slice: the timings are too noisy")
    return labels


def slice_partitions(latency: NDArray[Any], sm_partition: Labels) -> Labels:
    """Each slice lies with the SMs whose atomics reach it sooner."""
    sides = [latency[sm_partition == side].mean(axis=0) for side in range(sm_partition.max() + 1)]
    return np.asarray(np.argmin(sides, axis=0), np.int16)


def fbp_groups(near_latency: NDArray[Any], noise: float) -> Labels:
    """From one partition's SM × slice latencies: the slices of an FBP are far from the same SMs.

    `noise` is the standard error of one entry.
    """
    merges = linkage(double_centred(near_latency).T / np.sqrt(len(near_latency)), "single")
    floor = max(np.sqrt(2) * noise, _FINEST_CYCLES)
    heights = np.maximum(np.append(floor, merges[:, 2]), floor)
    jumps = np.flatnonzero(heights[1:] > _FBP_JUMP * heights[:-1])
    if not len(jumps) or heights[jumps[0]] > _FBP_JUMP * floor:
        raise InconclusiveError("the slices' latency patterns do not fall into clearly separate groups")
    return np.asarray(fcluster(merges, heights[jumps[0]], "distance") - 1, np.int16)


def lookalike_classes(latency: NDArray[Any]) -> Labels:
    """Groups the slices that latency alone cannot tell apart, numbered by their first members."""
    found = fcluster(linkage(latency.T / np.sqrt(len(latency)), "single"), _LOOKALIKE_CYCLES, "distance")
    first = np.argmax(found[:, None] == found, axis=1)
    return np.asarray(np.unique(first, return_inverse=True)[1], np.int16)


def mirror_fbps(
    load: NDArray[Any], sm_partition: Labels, slice_partition: Labels, slice_fbp: Labels
) -> Labels:
    """For each FBP, the one across whose latency pattern its lines' copies show."""
    mirror = np.full(slice_fbp.max() + 1, -1, np.int16)
    for side in (0, 1):
        seen = load[sm_partition == side]
        patterns = seen - seen.mean(axis=0)
        near = slice_partition == side
        holder = slice_fbp[near][cdist(patterns[:, ~near].T, patterns[:, near].T).argmin(axis=1)]
        for fbp in np.unique(slice_fbp[~near]):
            votes = np.bincount(holder[slice_fbp[~near] == fbp])
            if votes.max() < _MIRROR_MAJORITY * votes.sum():
                raise InconclusiveError("the copies of one FBP's lines show the patterns of several FBPs")
            mirror[fbp] = votes.argmax()
    if (mirror[mirror] != np.arange(len(mirror))).any():
        raise InconclusiveError("the FBPs that hold each other's copies do not pair up")
    return mirror


class ParityFit(NamedTuple):
    mask: int
    agreement: float
    held_out: int


def fit_parity(side: NDArray[np.integer]) -> ParityFit:
    """The address bits whose XOR gives each line's side (-1 unknown): fitted to half, scored on the rest."""
    lines = np.arange(len(side))
    fitted = np.random.default_rng(0).random(len(side)) < 0.5
    usable = fitted & (side >= 0)
    mask = 0
    for bit in 1 << np.arange(len(side).bit_length() - 1):
        both = usable & usable[lines ^ bit]
        mask |= int(bit) * int((side != side[lines ^ bit])[both].mean() > 0.5)
    differs = (np.bitwise_count(lines & mask) & 1) != side
    right = (differs == (differs[usable].mean() > 0.5))[~fitted & (side >= 0)]
    return ParityFit(mask * LINE, float(right.mean()), len(right))
