"""Runs access sequences in one L2 set of a device, and in the far set that holds its copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product, repeat

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.sequences import Access, AnySm, Table, as_table
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.program import Pace, Program, Step
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_search import CacheSet
from gematlas.engine.probes.l2.policy.outcomes import CALIBRATION_AXES
from gematlas.engine.probes.l2.sets.eviction_sets import congruent_lines, strategy
from gematlas.engine.probes.l2.sets.tester import TRAVERSALS, SliceTester, Traversal, run_in_parts

_LINES_PER_WAY = 3
"""The longest experiment fills a set once with marked lines and twice with plain ones."""
_CALIBRATION_LINES = 32
_MAX_FLUSH_PASSES = 4
"""A flush goes over three times the ways, so it needs fewer passes than a minimal eviction set does."""
_OPS = {op.value: op for op in Op}


@dataclass(frozen=True, eq=False)
class SetLines:
    """Congruent lines, with their slice and an SM of their home partition."""

    offsets: Ints
    slice: int
    sm: int


@dataclass(frozen=True, eq=False)
class SetPair:
    context: ProbeContext
    sets: tuple[SetLines, ...]
    """The home set and, for sequences that reach the other partition, the set that holds its copies."""
    flush: Traversal = TRAVERSALS[0]
    """How a set's own lines are traversed to evict all other lines from it."""

    def run(self, table: Table) -> NDArray[np.uint16]:
        """Returns sequence × access latencies, which are 0 where no data is awaited.

        Each sequence starts from empty sets, if the card can discard lines.
        """
        lines, ops, sms, mirrored = table.astype(np.int64)  # A table of bytes cannot hold every SM's number.
        all_offsets = np.concatenate([one_set.offsets for one_set in self.sets])
        offsets = all_offsets[lines + mirrored * len(self.sets[0].offsets)]
        sms = np.select([sms == AnySm.NEAR, sms == AnySm.FAR], [self.sets[0].sm, self.sets[-1].sm], sms)
        flush, present = self._flush_program(), ops != Op.CONTROL
        programs = [
            _with_timed_accesses(flush, ops[row, keep], sms[row, keep], offsets[row, keep])
            for row, keep in enumerate(present)
        ]
        cycles = np.zeros(ops.shape, np.uint16)
        cycles[present] = np.concatenate(self.context.device.run(self.context.buffer, programs))
        return cycles

    def calibrate(self, sms: Sequence[int] = tuple(AnySm)) -> Array:
        """Times each SM's accesses to lines that are known to be absent, at home, or just accessed."""
        shape = (len(sms), len(self.sets), 2, _CALIBRATION_LINES)
        sequences = []
        for sm, mirrored, op in product(sms, range(len(self.sets)), (Op.LOAD, Op.ATOMIC)):
            home, size = (AnySm.FAR if mirrored else AnySm.NEAR), len(self.sets[mirrored].offsets)
            for line in range(_CALIBRATION_LINES):
                absent, at_home = (Access(n % size, op, sm, bool(mirrored)) for n in (line, line + 1))
                sequences.append([absent, at_home._replace(op=Op.LOAD, sm=home), at_home, at_home])
        cycles = self.run(as_table(sequences))[:, [0, 2, 3]].reshape(*shape, 3).swapaxes(-1, -2)
        return Array(cycles, CALIBRATION_AXES, "cycles", "Accesses whose outcome is known")

    def with_far_set(self, far: SetLines) -> "SetPair":
        return replace(self, sets=(self.sets[0], far))

    def _flush_program(self) -> Program:
        """Fills each set with its own lines, and then discards them."""
        program = Program()
        for lines in self.sets:
            start = len(program.table)
            program.then(Op.LOAD, lines.sm, Pace.SERIAL, np.repeat(lines.offsets, self.flush.touches))
            for _ in range(self.flush.passes - 1):
                program.over(Op.LOAD, lines.sm, Pace.SERIAL, start)
        if self.context.device.supports(Op.DISCARD):
            for lines in reversed(self.sets):
                program.over(Op.DISCARD, lines.sm, Pace.BULK)
        return program


def _with_timed_accesses(prefix: Program, ops: Ints, sms: Ints, offsets: Ints) -> Program:
    """Appends the accesses to a copy of `prefix`, with one step for each run of one operation by one SM."""
    starts = np.flatnonzero((np.diff(ops, prepend=-1) != 0) | (np.diff(sms, prepend=-1) != 0))
    steps = map(
        Step,
        [_OPS[op] for op in ops[starts].tolist()],
        sms[starts].tolist(),
        repeat(Pace.TIMED),
        (len(prefix.table) + starts).tolist(),
        np.diff(starts, append=len(ops)).tolist(),
    )
    return Program(np.concatenate([prefix.table, offsets]), [*prefix.steps, *steps])


def home_set(context: ProbeContext, slice_: int = 0, lines: int = 0) -> SetPair:
    """Returns a set of this slice, with at least `lines` congruent lines."""
    tester = SliceTester.of(context, slice_)
    ways, traversal = strategy(tester)
    found = congruent_lines(context, max(lines, _LINES_PER_WAY * ways), slice_)
    discard_all(tester)
    flush = traversal._replace(passes=min(traversal.passes, _MAX_FLUSH_PASSES))
    return SetPair(context, (SetLines(found.offsets, slice_, found.sm),), flush)


def discard_all(tester: SliceTester) -> None:
    """Discards the slice's lines. Some policies would keep for ever a line that a search left in a set."""
    if tester.context.device.supports(Op.DISCARD):
        run_in_parts(tester.context, tester.sm, [(Op.DISCARD, Pace.BULK, tester.lines)])


def l2_set(context: ProbeContext) -> CacheSet:
    """Returns an L2 set for the policy search. Sequences alternate between the first and the last slice."""
    slices = sorted({0, context.atlas.value(schema.L2_SLICES) - 1})
    pairs = [home_set(context, slice_) for slice_ in slices]
    testers = [SliceTester.of(context, slice_) for slice_ in slices]

    def run(sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        table = np.zeros((4, len(sequences), max(map(len, sequences))), np.int64)
        lines, ops, sms, _ = table
        ops[:], sms[:] = Op.CONTROL, AnySm.NEAR
        for row, sequence in enumerate(sequences):
            lines[row, : len(sequence)], ops[row, : len(sequence)] = sequence, Op.LOAD
        cycles = np.empty(lines.shape, np.uint16)
        for turn, pair in enumerate(pairs[: len(sequences)]):
            cycles[turn :: len(pairs)] = pair.run(table[:, turn :: len(pairs)])
        return [row[: len(sequence)] for row, sequence in zip(cycles, sequences, strict=True)]

    threshold = float(np.mean([tester.threshold for tester in testers]))
    line_count = min(len(pair.sets[0].offsets) for pair in pairs)
    return CacheSet(
        run, threshold, strategy(testers[0]).ways, line_count, context.device.supports(Op.DISCARD)
    )
