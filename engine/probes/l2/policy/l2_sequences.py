"""Runs access sequences in one L2 set of a device, and in the far set where its copies land."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policy_steps import Ints
from gematlas.atlas_data.cache.sequences import Access, Side, Table, as_table
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_search import CacheSet
from gematlas.engine.probes.l2.policy.l2_outcomes import CALIBRATION_AXES
from gematlas.engine.probes.l2.sets.eviction_sets import SliceTester, congruent_lines, grip

LINES_PER_WAY = 3
_CALIBRATION_LINES = 32
_FLUSH_PASSES = 4


@dataclass(frozen=True, eq=False)
class SetLines:
    """Congruent lines, and an SM of their home partition."""

    offsets: Ints
    slice: int
    sm: int


@dataclass(frozen=True, eq=False)
class SetPair:
    context: ProbeContext
    sets: tuple[SetLines, ...]
    """The home set and, for sequences that reach the other partition, the set of its copies."""
    flush: tuple[int, int] = field(default=(1, 1))
    """Passes over a set's lines, and loads of each in a row, that push strangers out of it."""

    def run(self, table: Table) -> NDArray[np.uint16]:
        """Sequence × access: cycles, or 0 where nothing is awaited. Each sequence starts from empty sets."""
        lines, ops, sms, mirrored = table.astype(np.int64)  # It may be stored in bytes, too small for an SM.
        known = np.concatenate([lines_.offsets for lines_ in self.sets])
        offsets = known[lines + mirrored * len(self.sets[0].offsets)]
        sms = np.select([sms == Side.NEAR, sms == Side.FAR], [self.sets[0].sm, self.sets[-1].sm], sms)
        emptying, present = self._emptying(), ops != Op.CONTROL
        programs = [
            _followed_by(emptying, ops[row, keep], sms[row, keep], offsets[row, keep])
            for row, keep in enumerate(present)
        ]
        cycles = np.zeros(ops.shape, np.uint16)
        cycles[present] = np.concatenate(self.context.device.run(self.context.buffer, programs))
        return cycles

    def calibrate(self, sms: Sequence[int] = tuple(Side)) -> Array:
        """Evidence of what each SM's accesses take when it is known where the line is."""
        shape = (len(sms), len(self.sets), 2, _CALIBRATION_LINES)
        sequences = []
        for sm, mirrored, op in product(sms, range(len(self.sets)), (Op.LOAD, Op.ATOMIC)):
            home, size = (Side.FAR if mirrored else Side.NEAR), len(self.sets[mirrored].offsets)
            for line in range(_CALIBRATION_LINES):
                absent, at_home = (Access(n % size, op, sm, bool(mirrored)) for n in (line, line + 1))
                sequences.append([absent, at_home._replace(op=Op.LOAD, sm=home), at_home, at_home])
        cycles = self.run(as_table(sequences))[:, [0, 2, 3]].reshape(*shape, 3).swapaxes(-1, -2)
        return Array(cycles, CALIBRATION_AXES, "cycles", "Accesses whose outcome is known")

    def _emptying(self) -> Program:
        """Fills each set with its own lines, and then discards them."""
        passes, touches = self.flush
        program = Program()
        for lines in self.sets:
            start = len(program.table)
            program.then(Op.LOAD, lines.sm, Pace.SERIAL, np.repeat(lines.offsets, touches))
            for _ in range(passes - 1):
                program.over(Op.LOAD, lines.sm, Pace.SERIAL, start)
        if self.context.device.supports(Op.DISCARD):
            for lines in reversed(self.sets):
                program.over(Op.DISCARD, lines.sm, Pace.BULK)
        return program


def _followed_by(start: Program, ops: Ints, sms: Ints, offsets: Ints) -> Program:
    program, first = Program(np.concatenate([start.table, offsets]), list(start.steps)), len(start.table)
    changes = np.flatnonzero((np.diff(ops) != 0) | (np.diff(sms) != 0)) + 1
    bounds = [0, *changes.tolist(), len(ops)]
    for begin, end in pairwise(bounds):
        program.over(Op(ops[begin]), sms[begin], Pace.TIMED, first + begin, first + end)
    return program


def home_set(context: ProbeContext, slice_: int = 0, lines: int = 0) -> SetPair:
    """A set of this slice, with at least `lines` lines."""
    tester = SliceTester.of(context, slice_)
    ways, (passes, touches) = grip(tester).ways, grip(tester).traversal
    found = congruent_lines(context, max(lines, LINES_PER_WAY * ways), slice_)
    if context.device.supports(Op.DISCARD):
        # Some policies would keep, for ever, a line that the search for this set left in it.
        context.device.run(context.buffer, [Program(tester.lines).over(Op.DISCARD, found.sm, Pace.BULK)])
    return SetPair(
        context, (SetLines(found.offsets, slice_, found.sm),), (min(passes, _FLUSH_PASSES), touches)
    )


def with_mirror(pair: SetPair, mirror: SetLines) -> SetPair:
    return replace(pair, sets=(pair.sets[0], mirror))


def l2_set(context: ProbeContext) -> CacheSet:
    """For the policy search. Sequences take turns in a set of the first slice and one of the last."""
    slices = sorted({0, context.atlas.value("l2.slices") - 1})
    pairs = [home_set(context, slice_) for slice_ in slices]
    testers = [SliceTester.of(context, slice_) for slice_ in slices]

    def run(sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        table = np.zeros((4, len(sequences), max(map(len, sequences))), np.int64)
        table[1], table[2] = Op.CONTROL, Side.NEAR
        for row, lines in enumerate(sequences):
            table[0, row, : len(lines)], table[1, row, : len(lines)] = lines, Op.LOAD
        cycles = np.empty(table.shape[1:], np.uint16)
        for turn, pair in enumerate(pairs[: len(sequences)]):
            cycles[turn :: len(pairs)] = pair.run(table[:, turn :: len(pairs)])
        return [row[: len(lines)] for row, lines in zip(cycles, sequences, strict=True)]

    threshold = float(np.mean([tester.threshold for tester in testers]))
    lines = min(len(pair.sets[0].offsets) for pair in pairs)
    return CacheSet(run, threshold, grip(testers[0]).ways, lines, context.device.supports(Op.DISCARD))
