"""Finds where copies land, by evicting them: a copy falls only to lines of its own slice and set."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policy_steps import Ints
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.policy.copy_fit import commonest, copy_slices, copy_threshold
from gematlas.engine.probes.l2.policy.l2_sequences import SetLines, SetPair, home_set, with_mirror
from gematlas.engine.probes.l2.sets.eviction_sets import SliceTester, grip, members, search
from gematlas.engine.probes.l2.sets.tester import POOL_PER_CAPACITY
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

_KNOWN_LINES = 24
_FLOOD_PASSES = 3


def flood_slices(context: ProbeContext, lines: int) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """Floods each slice with its own lines, while it may hold copies of `lines` lines of each far slice.

    Gives the two arrays that `inference.copies.copy_slices` takes.
    """
    partition = context.atlas.map("slices", "slice_partition")
    nearest = context.atlas.map("slices", "slice_latency").argmin(axis=0)
    flooded = POOL_PER_CAPACITY * context.device.card.l2_bytes
    offsets = np.arange(0, min(2 * flooded, context.buffer.size), LINE)
    slices = buffer_pages(context).slices(offsets)
    own = np.split(offsets[np.argsort(slices, kind="stable")], np.cumsum(np.bincount(slices + 1))[:-1])[1:]
    size = flooded // LINE // len(partition)
    if len(own) < len(partition) or min(map(len, own)) < size + lines:
        raise InconclusiveError("too few lines of some slices are known to overflow them")
    victims = np.array([context.rng.choice(pool[size:], lines, replace=False) for pool in own])
    passes, touches = grip(SliceTester.of(context, 0)).traversal

    after = np.zeros((len(partition), *victims.shape), np.uint16)
    known = np.zeros((len(partition), 2, _KNOWN_LINES), np.uint16)
    for flooding, sm in enumerate(nearest):
        context.progress(0.3 * flooding / len(nearest), "finding the slices of copies")
        across = partition != partition[flooding]
        far, home_sm = victims[across].ravel(), nearest[across][0]
        sample = np.resize(far, _KNOWN_LINES)
        program = _first_and_second_reads(sample, home_sm, sm).then(Op.LOAD, sm, Pace.SERIAL, far)
        start = len(program.table)
        program.then(Op.LOAD, sm, Pace.BULK, np.repeat(own[flooding][:size], touches))
        for _ in range(min(passes, _FLOOD_PASSES) - 1):
            program.over(Op.LOAD, sm, Pace.BULK, start)
        (cycles,) = context.device.run(context.buffer, [program.then(Op.LOAD, sm, Pace.TIMED, far)])
        known[flooding] = cycles[: 2 * len(sample)].reshape(-1, 2).T
        after[flooding, across] = cycles[2 * len(sample) :].reshape(-1, lines)
    return after, known


def copy_tester(tester: SliceTester, far_lines: Ints, home_sm: int) -> SliceTester:
    """The same tester, with the threshold past which a read of these lines has found no copy."""
    program = _first_and_second_reads(far_lines[:_KNOWN_LINES], home_sm, tester.sm)
    (reads,) = tester.context.device.run(tester.context.buffer, [program])
    return replace(tester, threshold=round(copy_threshold(reads[::2], reads[1::2])))


def mirrored_set(context: ProbeContext, slice_: int, copy_slice: int, lines: int = 0) -> SetPair:
    """A set of `slice_`, paired with the set of `copy_slice` in which the copy of its first line lands."""
    pair = home_set(context, slice_, lines)
    home, tester = pair.sets[0], SliceTester.of(context, copy_slice)
    cover = search(copy_tester(tester, home.offsets, home.sm), int(home.offsets[0]), tester.lines)
    if cover is None:
        raise InconclusiveError(f"no set of slice {copy_slice} evicts a copy from slice {slice_}")
    found = np.union1d(cover, members(tester, cover, tester.lines))
    if len(found) < len(home.offsets):
        raise InconclusiveError(f"the buffer has only {len(found)} lines of one set, not {len(home.offsets)}")
    context.device.run(context.buffer, [Program(tester.lines).over(Op.DISCARD, tester.sm, Pace.BULK)])
    return with_mirror(pair, SetLines(found[: len(home.offsets)], copy_slice, tester.sm))


def known_pair(context: ProbeContext, lines: int = 0) -> SetPair:
    """A set of the last slice whose copies can be traced, with the set of its copies."""
    if context.atlas.has_map("coherence", "copy_slice"):
        copy_slice = context.atlas.map("coherence", "copy_slice")
    else:
        partition = context.atlas.map("slices", "slice_partition")
        copy_slice = commonest(copy_slices(*flood_slices(context, 1), partition))
    slice_ = traced_slices(copy_slice)[-1]
    return mirrored_set(context, slice_, int(copy_slice[slice_]), lines)


def traced_slices(copy_slice: NDArray[np.int16]) -> list[int]:
    if (copy_slice < 0).all():
        raise InconclusiveError("no one slice's lines evict a copy")
    return [int(slice_) for slice_ in np.flatnonzero(copy_slice >= 0)]


def _first_and_second_reads(lines: Ints, home_sm: int, far_sm: int) -> Program:
    """Each line is brought home without a copy, and then read twice from afar."""
    program = Program(np.repeat(lines, 2))
    for at in range(0, len(program.table), 2):
        for op, sm in ((Op.DISCARD, far_sm), (Op.ATOMIC, home_sm), (Op.LOAD, home_sm)):
            program.over(op, sm, Pace.SERIAL, at, at + 1)
        program.over(Op.LOAD, far_sm, Pace.TIMED, at, at + 2)
    return program
