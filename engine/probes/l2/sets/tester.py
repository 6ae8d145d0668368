"""Runs eviction tests inside one L2 slice, from the SM nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import GIB, LINE, PAGE
from gematlas.engine.devices.limits import shared_needed, shared_room
from gematlas.engine.devices.program import Pace, Program, Step
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.geometry_fit import miss_threshold
from gematlas.engine.probes.l2.slices.hash_score import renaming
from gematlas.engine.probes.l2.slices.labelling import Labeller, Labels
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

POOL_PER_CAPACITY = 3
"""A pool of three times a slice's capacity overflows every set, even if lines spread at random."""
_LABELLED_PER_L2 = 6
"""Without a hash, this many times L2's size is labelled by timing. Sorting a slice takes five times."""
_CALIBRATION_LINES = 48
_MAX_ORDERS = 3
"""Pseudo-LRU policies can spare a line for ever if a group is always walked in the same order."""
_PROGRAM_WORDS = 8192
"""Small tests are packed into programs of 32 KiB, which fit in the shared memory of every card."""


class Traversal(NamedTuple):
    """An eviction strategy: how a group of lines is accessed so that it evicts other lines of its sets."""

    passes: int
    touches: int
    """Consecutive loads of each line. Some policies keep only lines that have been hit."""

    @property
    def orders(self) -> int:
        """Returns the number of different orders in which the passes go through a group."""
        return min(self.passes, _MAX_ORDERS)


TRAVERSALS = (Traversal(1, 1), Traversal(6, 2), Traversal(18, 2), Traversal(64, 2))
"""These range from one pass, which is enough under LRU, to what random replacement takes."""


class Test(NamedTuple):
    """One eviction test. It loads the `victims`, traverses the `group`, and times the victims."""

    victims: Lines
    group: Lines


@dataclass(frozen=True, eq=False)
class SliceTester:
    """Holds the lines of one slice, the SM that tests them, and the threshold between a hit and a miss."""

    context: ProbeContext
    slice: int
    sm: int
    lines: Lines
    """Byte offsets of all the slice's known lines in the buffer."""
    capacity: int
    """The lines that the slice holds according to the driver. It only sets the size of pools and batches."""
    threshold: int
    """A load that takes more raw cycles than this has missed."""

    @staticmethod
    def of(context: ProbeContext, slice_: int) -> "SliceTester":
        """Returns the tester of a slice of the context's buffer. It is calibrated once for each run."""
        count = context.atlas.value(schema.L2_SLICES)
        if not 0 <= slice_ < count:
            raise GemAtlasError(f"There is no slice {slice_}: this card has 0 to {count - 1}.")
        return context.kept(
            f"slice tester {slice_}",
            lambda: calibrated(context, int(slice_), LINE * np.flatnonzero(line_slices(context) == slice_)),
        )

    def latencies(
        self, tests: Sequence[Test], traversal: Traversal, *, settle: bool = False
    ) -> list[NDArray[np.uint16]]:
        """Returns the latencies of each test's victims.

        With `settle`, the victims and the group are first traversed together. If they fit in their sets, all
        of them are then resident, so no older line can cause a miss.
        """
        if not tests:
            return []
        plan = _step_plan(traversal, settle)
        programs: list[Program] = []
        table: list[Lines] = []
        steps: list[Step] = []
        size = 0
        for test in tests:
            parts = self._table_parts(test, traversal)
            lengths = [len(part) for part in parts]
            if size and size + sum(lengths) + 4 * len(steps) > _PROGRAM_WORDS:
                programs.append(Program(np.concatenate(table), steps))
                table, steps, size = [], [], 0
            *starts, size = accumulate(lengths, initial=size)
            steps += [Step(Op.LOAD, self.sm, pace, starts[i], lengths[i]) for i, pace in plan if lengths[i]]
            table += parts
        programs.append(Program(np.concatenate(table), steps))
        timed = np.concatenate(self.context.device.run(self.context.buffer, programs))
        ends = accumulate((len(test.victims) for test in tests), initial=0)
        return [timed[start:stop] for start, stop in pairwise(ends)]

    def target_latencies(
        self, targets: Lines, groups: Sequence[Lines], traversal: Traversal
    ) -> NDArray[np.uint16]:
        """Returns the latency of each target after its group has been traversed."""
        tests = list(map(Test, targets[:, None], groups))
        return np.array(self.latencies(tests, traversal, settle=True), np.uint16).reshape(-1)

    def confirmed_latencies(
        self, targets: Lines, groups: Sequence[Lines], traversal: Traversal
    ) -> NDArray[np.uint16]:
        """Like `target_latencies`, but repeats each miss and keeps the lower time, since noise only adds."""
        cycles = self.target_latencies(targets, groups, traversal)
        missed = np.flatnonzero(cycles > self.threshold)
        repeated = self.target_latencies(targets[missed], [groups[i] for i in missed.tolist()], traversal)
        cycles[missed] = np.minimum(cycles[missed], repeated)
        return cycles

    def evicts(self, targets: Lines, groups: Sequence[Lines], traversal: Traversal) -> NDArray[np.bool_]:
        """Tells whether each group evicts its target."""
        return self.confirmed_latencies(targets, groups, traversal) > self.threshold

    def max_group(self, traversal: Traversal) -> int:
        """Returns the size of the largest group whose test on one target fits in shared memory."""
        steps = len(_step_plan(traversal, settle=True))
        entries = table_room(self.context, steps, timed=1) - 1 - traversal.touches
        return entries // (traversal.orders * traversal.touches)

    def _table_parts(self, test: Test, traversal: Traversal) -> Sequence[Lines]:
        """Returns the victims, the group in each order, and the victims as they are traversed."""
        if traversal == TRAVERSALS[0]:
            return test
        shuffled = (self.context.rng.permutation(test.group) for _ in range(traversal.orders - 1))
        repeated = (lines.repeat(traversal.touches) for lines in (test.group, *shuffled, test.victims))
        return [test.victims, *repeated]


def _step_plan(traversal: Traversal, settle: bool) -> list[tuple[int, Pace]]:
    """Returns the steps of one test, each as an index into `_table_parts` and a pace."""
    victims = 0 if traversal == TRAVERSALS[0] else 1 + traversal.orders
    group = [1 + number % traversal.orders for number in range(traversal.passes)]
    before = [part for order in group for part in (order, victims)] if settle else [victims] * len(group)
    return [*((part, Pace.BULK) for part in before + group), (0, Pace.TIMED_BULK)]


def line_slices(context: ProbeContext) -> Labels:
    """Returns the slice of each line of the buffer, or -1.

    They come from the slice hash. Without one, the start of the buffer is labelled by timing, which is
    slower.
    """

    def label() -> Labels:
        if context.atlas.l2.hash is not None:
            return buffer_pages(context).slices(np.arange(0, context.buffer.size, LINE))
        size = min(context.buffer.size, max(PAGE, _LABELLED_PER_L2 * context.device.card.l2_bytes))
        labeller = Labeller(context.device, context.atlas, context.buffer)
        labeller.progress = lambda: context.progress(0.0, "labelling lines by timing, since no hash fits")
        slices, atlas = labeller.slices(np.arange(0, size, LINE)), context.atlas
        if atlas.records[schema.LINE_SLICE.probe].conditions.get("allocation") != context.allocation:
            return slices
        # The `slices` probe mapped this buffer's first page, so look-alikes can take their numbers from it.
        first_page = atlas.map(schema.LINE_SLICE)
        return renaming(slices[: len(first_page)], first_page, atlas.map(schema.SLICE_CLASS))[slices]

    return context.kept("slice of each line", label)


def table_room(context: ProbeContext, steps: int, timed: int) -> int:
    """Returns how many offsets fit in shared memory beside these steps and timed accesses.

    A larger table would be read through L2 while the program runs, and so evict lines under test.
    """
    words_per_offset = 2 if context.buffer.size > 16 * GIB else 1
    free = shared_room(context.device.card, None) - shared_needed(steps, timed)
    return free // (shared_needed(0, 0, words_per_offset) - shared_needed(0, 0))


def run_in_parts(
    context: ProbeContext, sm: int, steps: Sequence[tuple[Op, Pace, Lines]]
) -> NDArray[np.uint16]:
    """Runs the steps in as many launches as it takes to keep each table in shared memory.

    Returns the timed latencies. L2 keeps its contents from one launch to the next.
    """
    table = np.concatenate([offsets for _, _, offsets in steps])
    bounds = list(pairwise(accumulate((len(offsets) for _, _, offsets in steps), initial=0)))
    # A timed access takes half the room of an offset, so two thirds of the room are safe for any mixture.
    size = 2 * table_room(context, len(steps), timed=0) // 3
    programs = []
    for first in range(0, len(table), size):
        programs.append(Program(table[first : first + size]))
        for (op, pace, _), (start, stop) in zip(steps, bounds, strict=True):
            programs[-1].over(op, sm, pace, max(start - first, 0), min(stop - first, size))
    return np.concatenate(context.device.run(context.buffer, programs))


def calibrated(context: ProbeContext, slice_: int, lines: Lines) -> SliceTester:
    """Returns a tester for these lines of a slice. They must overflow the slice several times."""
    latency = context.atlas.map(schema.SLICE_LATENCY)
    sm = int(latency[:, slice_].argmin())
    capacity = context.device.card.l2_bytes // LINE // latency.shape[1]
    if len(lines) < (POOL_PER_CAPACITY + 1) * capacity:
        raise InconclusiveError(f"too few lines of slice {slice_} are known to overflow it")
    # The pool evicts the sampled lines, which are then timed twice each: a miss, then a hit.
    pool = lines[: POOL_PER_CAPACITY * capacity]
    sample = np.repeat(context.rng.choice(lines[len(pool) : 2 * len(pool)], _CALIBRATION_LINES), 2)
    steps = [
        (Op.LOAD, Pace.BULK, np.repeat(pool, 2)),
        # The first load of a page may also miss the TLBs, which would raise the threshold.
        (Op.LOAD, Pace.SERIAL, np.unique(sample // PAGE) * PAGE),
        (Op.LOAD, Pace.TIMED, sample),
    ]
    first, second = run_in_parts(context, sm, steps).reshape(-1, 2).T
    return SliceTester(context, slice_, sm, lines, capacity, miss_threshold(first, second))
