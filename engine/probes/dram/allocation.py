"""Chooses the memory in which DRAM is probed, and finds its physical addresses if the atlas allows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.dram.pair_timer import Numbers
from gematlas.engine.probes.dram.predictions import MIN_PAGES
from gematlas.engine.probes.l2.sets.frame_fit import sample_pages
from gematlas.engine.probes.l2.sets.predictions import with_buffer
from gematlas.engine.probes.l2.slices.labelling import Labeller
from gematlas.engine.probes.l2.slices.mapping import buffer_pages
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fit_pages

_MIN_MATCHING_PAGES = 32
"""Fewer sampled pages could match a wrong place by chance."""


class Allocation(NamedTuple):
    context: ProbeContext
    """Its buffer is the allocation."""
    pages: PageMap
    """Only the pages whose slices were timed have a key."""
    page_frames: Numbers
    """The frame of every page, or -1."""


def allocate(context: ProbeContext) -> Allocation:
    """Takes as much memory as the set index was fitted on. Without a set index, the run's buffer serves."""
    atlas, frames = context.atlas, context.atlas.l2.sets.frames
    if frames is None or atlas.l2.sets.index is None:
        pages = buffer_pages(context)
        return Allocation(context, pages, np.full(len(pages.keys), -1, np.int64))
    buffer_size, min_size = context.buffer.size, 4 * MIN_PAGES * PAGE
    # The run's buffer may hold the set index's allocation. It becomes the start of the new one.
    context.release()
    large = with_buffer(
        context, context.allocate(max(atlas.value_or(schema.L2_INDEX_SPAN, 0), min_size), min_size)
    )
    context.buffer = replace(large.buffer, size=min(buffer_size, large.buffer.size))

    count = large.buffer.size // PAGE
    numbers = sample_pages(count, 0)
    anchors = Labeller(context.device, atlas, large.buffer).classes(PAGE * numbers[:, None] + anchor_lines())
    sampled = fit_pages(frames.hash, atlas.map(schema.SLICE_CLASS), anchors)
    page_frames = place_run(frames, numbers, sampled, count)
    keys, phases = np.full((2, count), -1, np.int64)
    keys[numbers], phases[numbers] = sampled.keys, sampled.phases
    if (page_frames >= 0).any():
        keys[page_frames < 0] = -1
    return Allocation(large, PageMap(frames.hash, keys, phases), page_frames)


def place_run(frames: Frames, numbers: Numbers, sampled: PageMap, count: int) -> Numbers:
    """Returns the frames of `count` pages, given the keys and phases of those with these numbers.

    Each sampled page votes for the starts under which it has its key and phase. Only the longest stretch of
    pages that agree on the clear winner gets frames.
    """

    def signatures(pages: PageMap) -> Numbers:
        combined = xor_bits(pages.keys, frames.hash.masks) * frames.hash.period + pages.phases
        return np.where(pages.keys >= 0, combined, -1)

    known, seen = np.arange(frames.known.start, frames.known.stop), signatures(sampled)
    expected, page_frames = signatures(frames.pages(known)), np.full(count, -1, np.int64)
    numbers, seen = numbers[seen >= 0], seen[seen >= 0]
    ballots = [known[expected == signature] - number for number, signature in zip(numbers, seen, strict=True)]
    starts, votes = np.unique(np.concatenate([known[:0], *ballots]), return_counts=True)
    if votes.max(initial=0) < _MIN_MATCHING_PAGES or (votes == votes.max()).sum() > 1:
        return page_frames
    start = starts[votes.argmax()]
    agrees = np.array([start in ballot for ballot in ballots])
    stretches = np.cumsum(~agrees)[agrees]
    run = numbers[agrees][stretches == np.bincount(stretches).argmax()]
    if len(run) >= _MIN_MATCHING_PAGES:
        page_frames[run[0] : run[-1] + 1] = start + np.arange(run[0], run[-1] + 1)
    return page_frames
