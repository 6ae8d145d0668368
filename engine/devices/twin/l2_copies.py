"""Decides where a twin keeps the copies of far lines, and whether its coherence rules were measured."""

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.copy_slices import copy_slices
from gematlas.engine.devices.twin.blueprint import Ints


def leaves_copies(atlas: Atlas) -> bool:
    """Tells whether far loads leave copies. They are taken to, unless a probe has shown otherwise."""
    if atlas.value(schema.L2_PARTITIONS) == 1:
        return False
    if atlas.knows(schema.L2_COPY_WAYS):
        return atlas.value(schema.L2_COPY_WAYS) > 0
    return atlas.knows(schema.L2_LATENCY_COPY) or not atlas.knows(schema.L2_LATENCY_FAR)


def copy_places(atlas: Atlas) -> Ints:
    """Returns the `copy_slice` of the atlas's L2 blueprint."""
    home, partitions = atlas.map(schema.SLICE_PARTITION).astype(np.int64), atlas.value(schema.L2_PARTITIONS)
    if not leaves_copies(atlas):
        return np.full(len(home), -1)
    if partitions == 2:
        return copy_slices(atlas)[0]
    # No probe traces copies among more partitions. A copy is given its home slice's position in the reader's
    # partition, and a write from the home partition reaches the copy in the next partition.
    sizes = np.bincount(home, minlength=partitions)
    firsts, readers = np.cumsum(sizes) - sizes, np.arange(partitions)[:, None]
    holders = np.where(readers == home, (readers + 1) % partitions, readers)
    return np.asarray(firsts[holders] + (np.arange(len(home)) - firsts[home]) % sizes[holders])


def assumes_coherence(atlas: Atlas) -> bool:
    """Tells whether the twin keeps copies by a rule that no probe of the card has confirmed."""
    cells = [key for key in atlas.findings if schema.L2_COHERENCE.match(key) is not None]
    return leaves_copies(atlas) and not (cells and atlas.knows(*cells))
