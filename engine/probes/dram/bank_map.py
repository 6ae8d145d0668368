"""Sorts lines of a few slices into banks by timing alone.

A line that has no bank yet becomes a base, and is paired with all other such lines of its slice. Those that
conflict with it are in its bank. This goes on until every line has a bank or has been a base.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.dram.pair_timer import Numbers, PairTimer, conflict_threshold

Cycles = NDArray[np.uint16]

_FIRST_BASES = 4
"""These bases are paired with all lines, to find the threshold and the cost of a conflict."""
_MIN_LINES_PER_BANK = 10
"""With fewer lines in the typical bank, some banks would get too few to be counted."""
_MIN_SHARE_OF_TYPICAL = 0.25
"""A group with fewer lines than this share of the typical one holds stragglers, and is no bank."""
_MIN_SHARE_SORTED = 0.95


class BankMap(NamedTuple):
    banks: NDArray[np.int16]
    """Slice × line: the bank, numbered in order of discovery, or -1."""
    conflict_cycles: NDArray[np.float64]
    """The extra time of each conflicting pair of the first bases."""

    def bank_count(self) -> tuple[int, int]:
        """Returns the number of banks behind a slice, and how many slices have that number."""
        counts = self.banks.max(axis=1) + 1
        count = int(np.bincount(counts).argmax())
        agreeing = counts == count
        if self.banks.shape[1] < _MIN_LINES_PER_BANK * count or (self.banks >= 0).mean() < _MIN_SHARE_SORTED:
            raise InconclusiveError(
                f"only {(self.banks >= 0).mean():.0%} of the lines fell into {count} banks; "
                "if there are more banks, a larger `dram.lines` finds them"
            )
        if agreeing.mean() <= 0.5:
            raise InconclusiveError(f"the slices show {counts.min()} to {counts.max()} banks")
        return count, int(agreeing.sum())


def time_bases(timer: PairTimer, slices: Numbers, lines: Numbers) -> tuple[Numbers, Cycles]:
    """Sorts `lines`, which are slice × line offsets.

    Returns the bases as slice × base indices into the lines, with -1 for none, and the latencies as
    slice × base × line, with 0 for a pair that was not timed.
    """

    def time(bases: Numbers, paired: NDArray[np.bool_]) -> Cycles:
        rows, others = np.nonzero(paired & (np.arange(lines.shape[1]) != bases[:, None]))
        cycles = np.zeros(lines.shape, np.uint16)
        pairs = np.stack([lines[rows, bases[rows]], lines[rows, others]], axis=1)
        cycles[rows, others] = timer.time(slices[rows], pairs)
        return cycles

    unsorted = np.ones(lines.shape, bool)
    bases = [np.full(len(slices), base) for base in range(_FIRST_BASES)]
    timed = [time(base, unsorted) for base in bases]
    try:
        limits = _limits(np.stack(timed, axis=1))[1][:, None]
    except InconclusiveError:
        # The timings are kept, and inference gives the reason.
        return np.stack(bases, axis=1), np.stack(timed, axis=1)
    unsorted[:, :_FIRST_BASES] = False
    unsorted &= np.max(timed, axis=0) <= limits
    while (busy := unsorted.sum(axis=1) > 1).any() and len(bases) < 2 * lines.shape[1] // _MIN_LINES_PER_BANK:
        timer.context.progress(0.2 + 0.5 * (1 - unsorted.mean()), "sorting lines into banks")
        bases.append(np.where(busy, unsorted.argmax(axis=1), -1))
        unsorted[np.flatnonzero(busy), bases[-1][busy]] = False
        timed.append(time(bases[-1], unsorted & busy[:, None]))
        unsorted &= timed[-1] <= limits
    return np.stack(bases, axis=1), np.stack(timed, axis=1)


def read_bank_map(bases: Numbers, cycles: Cycles) -> BankMap:
    """Gives each line the bank of the first base that it conflicts with."""
    fast, limits = _limits(cycles[:, :_FIRST_BASES])
    slow = cycles > limits[:, None, None]
    costs = (cycles[:, :_FIRST_BASES] - fast[:, None, None])[slow[:, :_FIRST_BASES]]
    rows, numbers = np.nonzero(bases >= 0)
    slow[rows, numbers, bases[rows, numbers]] = True
    return BankMap(np.stack([_without_stragglers(conflicts) for conflicts in slow]), costs)


def _limits(first: Cycles) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns for each slice the latency of a fast pair, and the latency above which a pair conflicts."""
    fast = np.median(first, axis=(1, 2))
    return fast, fast + conflict_threshold((first - fast[:, None, None])[first > 0])


def _without_stragglers(conflicts: NDArray[np.bool_]) -> NDArray[np.int16]:
    """Labels the lines of one slice, given base × line conflicts."""
    first, grouped = conflicts.argmax(axis=0), conflicts.any(axis=0)
    sizes = np.bincount(first[grouped], minlength=len(conflicts))
    is_bank = sizes >= max(2, _MIN_SHARE_OF_TYPICAL * np.median(sizes[first[grouped]]))
    return np.where(grouped & is_bank[first], np.cumsum(is_bank)[first] - 1, -1).astype(np.int16)
