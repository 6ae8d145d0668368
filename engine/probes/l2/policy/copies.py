"""Finds where copies land by evicting them. Only lines of its own slice and set can evict a copy."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.policy.copy_fit import copy_slices, copy_threshold, most_common_slice
from gematlas.engine.probes.l2.policy.set_pair import SetLines, SetPair, discard_all, home_set
from gematlas.engine.probes.l2.sets.eviction_sets import congruent_with, find_eviction_set, strategy
from gematlas.engine.probes.l2.sets.tester import POOL_PER_CAPACITY, SliceTester, line_slices
from gematlas.engine.probes.topology.partitions import require_two_partitions

_CALIBRATION_LINES = 24
_MAX_FLOOD_PASSES = 3
"""A flood has three times the slice's capacity, so it needs fewer passes than a minimal eviction set does."""


def flood_slices(context: ProbeContext, lines: int) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """Floods each slice with its own lines, while it may hold copies of `lines` lines of each far slice.

    Returns the two arrays of latencies that `copy_slices` takes.
    """
    partition = context.atlas.map(schema.SLICE_PARTITION)
    nearest_sm = context.atlas.map(schema.SLICE_LATENCY).argmin(axis=0)
    all_floods = POOL_PER_CAPACITY * context.device.card.l2_bytes // LINE
    slices, flood_size = line_slices(context)[: 2 * all_floods], all_floods // len(partition)
    ends = np.cumsum(np.bincount(slices + 1, minlength=len(partition) + 1))
    pools = np.split(LINE * np.argsort(slices, kind="stable"), ends[:-1])[1:]
    if min(map(len, pools)) < flood_size + lines:
        raise InconclusiveError("too few lines of some slices are known to overflow them")
    victims = np.array([context.rng.choice(pool[flood_size:], lines, replace=False) for pool in pools])
    passes, touches = strategy(SliceTester.of(context, 0)).traversal

    after_flood = np.zeros((len(partition), *victims.shape), np.uint16)
    far_reads = np.zeros((len(partition), 2, _CALIBRATION_LINES), np.uint16)
    for flooded, sm in enumerate(nearest_sm):
        context.progress(0.3 * flooded / len(partition), "finding the slices of copies")
        is_far = partition != partition[flooded]
        far_lines, home_sm = victims[is_far].ravel(), nearest_sm[is_far][0]
        program = _two_far_loads(np.resize(far_lines, _CALIBRATION_LINES), home_sm, sm)
        start = len(program.then(Op.LOAD, sm, Pace.SERIAL, far_lines).table)
        program.then(Op.LOAD, sm, Pace.BULK, np.repeat(pools[flooded][:flood_size], touches))
        for _ in range(min(passes, _MAX_FLOOD_PASSES) - 1):
            program.over(Op.LOAD, sm, Pace.BULK, start)
        (cycles,) = context.device.run(context.buffer, [program.then(Op.LOAD, sm, Pace.TIMED, far_lines)])
        far_reads[flooded] = cycles[: 2 * _CALIBRATION_LINES].reshape(-1, 2).T
        after_flood[flooded, is_far] = cycles[2 * _CALIBRATION_LINES :].reshape(-1, lines)
    return after_flood, far_reads


def copy_tester(tester: SliceTester, far_lines: Ints, home_sm: int) -> SliceTester:
    """Returns the tester with the threshold above which a load of these far lines has found no copy."""
    program = _two_far_loads(far_lines[:_CALIBRATION_LINES], home_sm, tester.sm)
    (cycles,) = tester.context.device.run(tester.context.buffer, [program])
    return replace(tester, threshold=round(copy_threshold(cycles[::2], cycles[1::2])))


def pair_with_copies(context: ProbeContext, slice_: int, copy_slice: int, lines: int = 0) -> SetPair:
    """Pairs a set of `slice_` with the set of `copy_slice` that holds the copy of its first line."""
    pair = home_set(context, slice_, lines)
    home, tester = pair.sets[0], SliceTester.of(context, copy_slice)
    evicting = find_eviction_set(
        copy_tester(tester, home.offsets, home.sm), int(home.offsets[0]), tester.lines
    )
    if evicting is None:
        raise InconclusiveError(f"no set of slice {copy_slice} evicts a copy from slice {slice_}")
    found = congruent_with(tester, evicting, tester.lines)
    if len(found) < len(home.offsets):
        raise InconclusiveError(f"the buffer has only {len(found)} lines of one set, not {len(home.offsets)}")
    discard_all(tester)
    return pair.with_far_set(SetLines(found[: len(home.offsets)], copy_slice, tester.sm))


def known_pair(context: ProbeContext, lines: int = 0) -> SetPair:
    """Returns a set of the last slice whose copies can be traced, paired with the set of its copies."""
    require_two_partitions(context.atlas)
    if context.atlas.has_map(schema.COPY_SLICE):
        copy_slice = context.atlas.map(schema.COPY_SLICE)
    else:
        partition = context.atlas.map(schema.SLICE_PARTITION)
        copy_slice = most_common_slice(copy_slices(*flood_slices(context, 1), partition))
    slice_ = traced_slices(copy_slice)[-1]
    return pair_with_copies(context, slice_, int(copy_slice[slice_]), lines)


def traced_slices(copy_slice: NDArray[np.int16]) -> list[int]:
    """Returns the home slices whose copies were found."""
    if (copy_slice < 0).all():
        raise InconclusiveError("no single slice's lines evict a copy")
    return [int(slice_) for slice_ in np.flatnonzero(copy_slice >= 0)]


def _two_far_loads(lines: Ints, home_sm: int, far_sm: int) -> Program:
    """Brings each line into its home slice without a copy, and then times two loads by a far SM."""
    program = Program(np.repeat(lines, 2))
    for first in range(0, len(program.table), 2):
        for op, sm in ((Op.DISCARD, far_sm), (Op.ATOMIC, home_sm), (Op.LOAD, home_sm)):
            program.over(op, sm, Pace.SERIAL, first, first + 1)
        program.over(Op.LOAD, far_sm, Pace.TIMED, first, first + 2)
    return program
