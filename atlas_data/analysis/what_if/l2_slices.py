"""Lays out a new number of L2 slices: their FBPs, partitions, copies, latencies and bandwidth."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.analysis.what_if.draft import Draft, EditError
from gematlas.atlas_data.model import schema

Labels = NDArray[np.integer]

_FOLLOWS = "Follows from the number of slices."


def apply(draft: Draft) -> Labels:
    """Returns the partition of each slice of the new atlas."""
    atlas, slices = draft.original, draft.wanted(schema.L2_SLICES)
    old_partition = atlas.map(schema.SLICE_PARTITION)
    if not draft.differs(schema.L2_SLICES):
        return old_partition
    partitions = int(old_partition.max()) + 1
    if slices % partitions:
        raise EditError(
            f"{schema.L2_SLICES}: {slices} slices do not divide evenly among {partitions} partitions."
        )
    partition = np.arange(slices) // (slices // partitions)
    draft.set_map(schema.SLICE_PARTITION, partition)
    _group_into_fbps(draft, slices, partitions)

    like = _nearest_originals(atlas.map(schema.SLICE_FBP), old_partition, draft.map(schema.SLICE_FBP))
    for key in (schema.SLICE_LATENCY, schema.LOAD_LATENCY, schema.SLICE_READ_RATE):
        if atlas.has_map(key):
            draft.set_map(key, atlas.map(key)[..., like])
    draft.set_map(schema.SLICE_CLASS, np.unique(atlas.map(schema.SLICE_CLASS)[like], return_inverse=True)[1])
    draft.remove(schema.L2_LOOKALIKE_SLICES)
    _scale_bandwidth(draft, slices / len(old_partition))
    return partition


def _nearest_originals(old_fbp: Labels, old_partition: Labels, fbp: Labels) -> Labels:
    """Returns the original slice at the same relative position in its partition and FBP, for each new one."""
    partitions, sizes = np.unique(old_partition), np.bincount(fbp)
    each = len(sizes) // len(partitions)
    fbps = np.concatenate([_spread(np.unique(old_fbp[old_partition == one]), each) for one in partitions])
    return np.concatenate([_spread(np.flatnonzero(old_fbp == one), sizes[0]) for one in fbps])


def _spread(members: Labels, count: int) -> Labels:
    return np.asarray(members[(2 * np.arange(count) + 1) * len(members) // (2 * count)])


def _group_into_fbps(draft: Draft, slices: int, partitions: int) -> None:
    """Takes the number of equal FBPs that is nearest to the original's. A tie goes to the larger number."""
    old = int(draft.original.map(schema.SLICE_FBP).max()) + 1
    counts = [count for count in range(partitions, slices + 1, partitions) if slices % count == 0]
    fbps = min(counts, key=lambda count: (abs(count - old), -count))
    draft.set(schema.L2_FBPS, fbps, _FOLLOWS)
    draft.set(schema.L2_FBP_SIZES, [slices // fbps] * fbps, _FOLLOWS)
    draft.set_map(schema.SLICE_FBP, np.arange(slices) // (slices // fbps))
    if partitions == 1:
        draft.set_map(schema.FBP_MIRROR, np.full(fbps, -1))
        return
    mirror = np.roll(np.arange(fbps), -(fbps // partitions))
    draft.set(schema.L2_MIRROR_FBPS, mirror, _FOLLOWS)
    draft.set_map(schema.FBP_MIRROR, mirror)
    if draft.original.has_map(schema.COPY_SLICE):
        draft.set_map(schema.COPY_SLICE, np.roll(np.arange(slices), -(slices // partitions)))
    for key, value in ((schema.L2_COPY_SLICES, 1), (schema.L2_COPY_IN_MIRROR_FBP, 100.0)):
        if draft.original.knows(key) and draft.has_copies:
            draft.set(key, value, "Copies lie at the same position in the mirror FBP.")


def _scale_bandwidth(draft: Draft, factor: float) -> None:
    atlas = draft.original
    ports = atlas.value_or(schema.LINK_GPC_BANDWIDTH, np.inf) * atlas.value_or(schema.GPCS, 1)
    method = "Scaled with the number of slices, up to what the GPCs' ports carry."
    for key in (schema.L2_READ_BANDWIDTH, schema.L2_WRITE_BANDWIDTH):
        old = atlas.value_or(key, 0.0)
        draft.derive(key, round(min(old * factor, max(ports, old)), 1), method)
