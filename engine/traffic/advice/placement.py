"""Keeps each block to the SMs of one L2 partition, so that fewer lines cross the link and leave copies."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data.traces.kernel import Kernel, Numbers
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.advice.sampling import first_loads
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.page_table import PageTable
from gematlas.engine.traffic.patterns.pattern import Symptom

_SAMPLED_REQUESTS = 256
_BY_SHARE = (
    "Give the SMs of each L2 partition their own consecutive share of the blocks. "
    "A persistent kernel can do that with a work queue for each partition."
)
_BY_HOME = (
    "Run each block on an SM of the L2 partition that holds most of its data. "
    "That needs a persistent kernel, and GemAtlas's map_buffer to find where the data lies."
)


def placement_changes(hierarchy: Hierarchy, kernel: Kernel) -> list[Change]:
    if hierarchy.l2.partitions < 2 or kernel.cluster > 1:
        return []
    variants = (
        Variant("any SM", "", lambda: kernel),
        Variant("by share", _BY_SHARE, lambda: replace(kernel, block_partition=_shares(hierarchy, kernel))),
        Variant("by home", _BY_HOME, lambda: replace(kernel, block_partition=_homes(hierarchy, kernel))),
    )
    return [Change("placement", "Placement by partition", variants, 0, Symptom.FAR_TRAFFIC)]


def _shares(hierarchy: Hierarchy, kernel: Kernel) -> Numbers:
    """Each partition's share follows its count of SMs."""
    blocks = len(kernel.block_requests)
    return np.sort(hierarchy.sm_partition).take(np.arange(blocks) * hierarchy.sms // blocks)


def _homes(hierarchy: Hierarchy, kernel: Kernel) -> Numbers:
    pages, l2 = PageTable(hierarchy.atlas.card, kernel.pages), hierarchy.l2
    lines_in = np.zeros((len(kernel.block_requests), l2.partitions), np.int16)
    for blocks, lines in first_loads(kernel, _SAMPLED_REQUESTS):
        np.add.at(lines_in, (blocks, l2.slice_partition[l2.route(pages.physical(lines))]), 1)
    # Ties must not all go to partition 0.
    return np.asarray(
        (lines_in + np.random.default_rng(0).random(lines_in.shape, np.float32) / 2).argmax(axis=1)
    )
