"""Eviction tests inside one L2 slice, run from the SM nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.geometry_fit import miss_threshold
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

POOL_PER_CAPACITY = 3
_CALIBRATION_LINES = 48
_ORDERS = 3
# A program's table and steps must fit in shared memory, or reading them would disturb L2.
_PROGRAM_WORDS = 8192


class Traversal(NamedTuple):
    """How a group is walked so that it pushes other lines out of its sets."""

    passes: int
    touches: int
    """Loads of each line in a row. Some policies keep only lines that were hit."""


TRAVERSALS = (Traversal(1, 1), Traversal(6, 2), Traversal(18, 2), Traversal(64, 2))
"""From one pass, which is enough under LRU, to what random replacement takes."""


class Test(NamedTuple):
    """Load the `victims`, walk the `group`, and time the victims."""

    victims: Lines
    group: Lines


@dataclass(frozen=True, eq=False)
class SliceTester:
    context: ProbeContext
    slice: int
    sm: int
    lines: Lines
    """Byte offsets of all the slice's lines in the buffer, ascending."""
    capacity: int
    """The lines that the slice should hold, going by the driver. It only sizes pools and batches."""
    threshold: int
    """A load that takes more raw cycles has missed."""

    @staticmethod
    def of(context: ProbeContext, slice_: int) -> "SliceTester":
        count = context.atlas.value("l2.slices")
        if not 0 <= slice_ < count:
            raise GemAtlasError(f"There is no slice {slice_}: this card has 0 to {count - 1}.")
        pages = buffer_pages(context)
        slices = context.kept("slice of each line", lambda: pages.slices(np.arange(0, pages.size, LINE)))
        return context.kept(
            f"slice tester {slice_}",
            lambda: calibrated(context, int(slice_), LINE * np.flatnonzero(slices == slice_)),
        )

    def latencies(
        self, tests: Sequence[Test], traversal: Traversal, *, settle: bool = False
    ) -> list[NDArray[np.uint16]]:
        """The latency of each test's victims.

        With `settle`, victims and group are first walked together. If they fit, they then are all
        resident, so that no older line of the set can cause a miss.
        """
        programs: list[Program] = []
        table: list[Lines] = []
        steps, size = Program(), 0
        for test in tests:
            parts = self._lay_out(test, traversal)
            if size and size + sum(map(len, parts)) + 4 * len(steps.steps) > _PROGRAM_WORDS:
                programs.append(Program(np.concatenate(table), steps.steps))
                table, steps, size = [], Program(), 0
            bounds = list(accumulate(map(len, parts), initial=size))
            self._add_steps(steps, bounds, traversal.passes, settle)
            table += parts
            size = bounds[-1]
        if not table:
            return []
        programs.append(Program(np.concatenate(table), steps.steps))
        timed = np.concatenate(self.context.device.run(self.context.buffer, programs))
        ends = accumulate((len(test.victims) for test in tests), initial=0)
        return [timed[start:stop] for start, stop in pairwise(ends)]

    def target_latencies(
        self, targets: Lines, groups: Sequence[Lines], traversal: Traversal
    ) -> NDArray[np.uint16]:
        """The latency of each target after its group."""
        tests = [Test(targets[at : at + 1], group) for at, group in enumerate(groups)]
        return np.array(self.latencies(tests, traversal, settle=True), np.uint16).reshape(-1)

    def sure_latencies(
        self, targets: Lines, groups: Sequence[Lines], traversal: Traversal
    ) -> NDArray[np.uint16]:
        """As `target_latencies`. Noise only slows a load, so a miss is tried again and the faster counts."""
        cycles = self.target_latencies(targets, groups, traversal)
        again = np.flatnonzero(cycles > self.threshold)
        repeated = self.target_latencies(targets[again], [groups[at] for at in again.tolist()], traversal)
        cycles[again] = np.minimum(cycles[again], repeated)
        return cycles

    def evicts(self, targets: Lines, groups: Sequence[Lines], traversal: Traversal) -> NDArray[np.bool_]:
        """Whether each group evicts its target."""
        return self.sure_latencies(targets, groups, traversal) > self.threshold

    def _lay_out(self, test: Test, traversal: Traversal) -> list[Lines]:
        """The victims, the victims as walked, and the group in a few orders.

        Pseudo-LRU policies can spare a line for ever when a walk keeps one order.
        """
        orders = [test.group]
        orders += [
            self.context.rng.permutation(test.group) for _ in range(min(traversal.passes, _ORDERS) - 1)
        ]
        return [test.victims, *(lines.repeat(traversal.touches) for lines in (test.victims, *orders))]

    def _add_steps(self, program: Program, bounds: list[int], passes: int, settle: bool) -> None:
        timed, victims, *orders = pairwise(bounds)
        walk = [orders[at % len(orders)] for at in range(passes)]
        before = [span for order in walk for span in (order, victims)] if settle else [victims] * passes
        for span in before + walk:
            program.over(Op.LOAD, self.sm, Pace.BULK, *span)
        program.over(Op.LOAD, self.sm, Pace.TIMED_BULK, *timed)


def calibrated(context: ProbeContext, slice_: int, lines: Lines) -> SliceTester:
    """A tester for these lines of a slice, which must overflow it several times."""
    latency = context.atlas.map("slices", "slice_latency")
    sm = int(latency[:, slice_].argmin())
    capacity = context.device.card.l2_bytes // LINE // latency.shape[1]
    if len(lines) < (POOL_PER_CAPACITY + 1) * capacity:
        raise InconclusiveError(f"too few lines of slice {slice_} are known to overflow it")
    # Lines that a large pool has pushed out are each timed twice: a miss, then a hit.
    pool = lines[: POOL_PER_CAPACITY * capacity]
    sample = np.repeat(context.rng.choice(lines[len(pool) : 2 * len(pool)], _CALIBRATION_LINES), 2)
    program = Program(np.repeat(pool, 2)).over(Op.LOAD, sm, Pace.BULK)
    # In a large allocation a first load of a page misses the TLBs too, and would lift the threshold.
    program.then(Op.LOAD, sm, Pace.SERIAL, np.unique(sample // PAGE) * PAGE)
    program.then(Op.LOAD, sm, Pace.TIMED, sample)
    first, second = context.device.run(context.buffer, [program])[0].reshape(-1, 2).T
    return SliceTester(context, slice_, sm, lines, capacity, miss_threshold(first, second))
