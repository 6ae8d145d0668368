"""Where the other partition keeps the copies of each slice's lines."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas


def copy_slices(atlas: Atlas) -> tuple[NDArray[np.int64], bool]:
    """Returns the slice that holds each slice's copies, and whether that was measured.

    If it was not, the copies are assumed to lie at the same position in the mirror FBP.
    """
    slice_fbp = atlas.map(schema.SLICE_FBP).astype(np.int64)
    if atlas.value(schema.L2_PARTITIONS) == 1:
        return np.full(len(slice_fbp), -1), False
    if atlas.has_map(schema.COPY_SLICE) and (atlas.map(schema.COPY_SLICE) >= 0).all():
        return atlas.map(schema.COPY_SLICE).astype(np.int64), True
    sizes = np.bincount(slice_fbp)
    firsts = np.cumsum(sizes) - sizes
    mirror = np.array(atlas.value_or(schema.L2_MIRROR_FBPS, np.roll(np.arange(len(sizes)), len(sizes) // 2)))
    place = np.arange(len(slice_fbp)) - firsts[slice_fbp]
    return np.asarray(firsts[mirror[slice_fbp]] + place % sizes[mirror[slice_fbp]]), False
