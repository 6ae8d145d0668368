"""Where the other partition keeps the copies of each slice's lines."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.atlas import Atlas


def copy_slices(atlas: Atlas) -> tuple[NDArray[np.int64], bool]:
    """The slices, and whether they were measured. If not, each is in the same place of the mirror FBP."""
    slice_fbp = atlas.map("slices", "slice_fbp").astype(np.int64)
    if atlas.value("l2.partitions") == 1:
        return np.full(len(slice_fbp), -1), False
    if atlas.has_map("coherence", "copy_slice") and (atlas.map("coherence", "copy_slice") >= 0).all():
        return atlas.map("coherence", "copy_slice").astype(np.int64), True
    sizes = np.bincount(slice_fbp)
    firsts = np.cumsum(sizes) - sizes
    mirror = np.array(atlas.value_or("l2.mirror_fbps", np.roll(np.arange(len(sizes)), len(sizes) // 2)))
    place = np.arange(len(slice_fbp)) - firsts[slice_fbp]
    return np.asarray(firsts[mirror[slice_fbp]] + place % sizes[mirror[slice_fbp]]), False
