"""Tests a bank function on fresh pairs of lines, and finds the rows within a bank."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.bank_function import BankFunction
from gematlas.atlas_data.cache.frames import Frames, physical_addresses
from gematlas.atlas_data.model.schema.domains import MAX_UNITS
from gematlas.atlas_data.util.units import LINE, MIB, PAGE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.dram.pair_timer import Numbers, PairTimer, gap_between
from gematlas.engine.probes.l2.sets.conflict_score import ConflictScore
from gematlas.engine.probes.l2.slices.hash_score import Agreement

MIN_AGREEMENT = 0.99
"""The share of each kind of test that must hold."""
MIN_PAGES = 64
"""The tests need this many pages with known frames."""
_OTHER_ROW_BYTES = 32 * MIB
"""Two lines that lie this far apart are in different rows."""
_MIN_LINES_PER_BANK = 3
_WINDOWS, _WINDOW_PAGES = 2, 16
"""Rows are sought in this many runs of so many pages."""
_NEIGHBOURS = 48
"""A base is paired with this many of the nearest lines of its bank, so rows of up to 4 KiB show."""


class TimedPairs(NamedTuple):
    addresses: Numbers
    """Pair × 2 physical addresses."""
    slices: NDArray[np.int16]
    cycles: NDArray[np.uint16]


class Rows(NamedTuple):
    function: BankFunction
    bytes: int
    score: ConflictScore


@dataclass(frozen=True)
class PairTester:
    """Draws pairs by the bank function from the timer's buffer, and times them."""

    timer: PairTimer
    frames: Frames
    function: BankFunction
    page_frames: Numbers
    """The frame of each page of the buffer, or -1 for a page that is not to be used."""

    def distant_pairs(self, trials: int) -> TimedPairs:
        """Times up to `trials` pairs in two rows of one bank, and as many in two banks, over all slices."""
        rng, slice_count = self.timer.context.rng, int(self.frames.hash.table.max()) + 1
        count = max(2 * trials, _MIN_LINES_PER_BANK * self.function.count * slice_count)
        offsets = rng.choice(self._pages(), count) * PAGE + rng.integers(PAGE // LINE, size=count) * LINE
        slices, banks = self._locate(offsets)
        chosen = []
        for same_bank, order in (
            (True, np.lexsort((banks, slices))),
            (False, np.argsort(slices, kind="stable")),
        ):
            first, second = order[:-1], order[1:]
            fitting = (slices[first] == slices[second]) & ((banks[first] == banks[second]) == same_bank)
            fitting &= np.abs(offsets[first] - offsets[second]) >= _OTHER_ROW_BYTES
            chosen.append(rng.permutation(np.stack([first, second], axis=1)[fitting])[:trials])
        pairs = np.concatenate(chosen)
        return self._time(offsets[pairs], slices[pairs[:, 0]])

    def neighbouring_pairs(self) -> TimedPairs:
        """Pairs a few bases in every slice with the nearest lines of their banks."""
        pages, rng = self._pages(), self.timer.context.rng
        frames = self.page_frames[pages]
        runs = np.flatnonzero(frames[_WINDOW_PAGES - 1 :] - frames[: 1 - _WINDOW_PAGES] == _WINDOW_PAGES - 1)
        pairs, pair_slices = [], []
        for start in rng.choice(pages[runs], _WINDOWS) if len(runs) else ():
            offsets = np.arange(start * PAGE, (start + _WINDOW_PAGES) * PAGE, LINE)
            slices, banks = self._locate(offsets)
            order = np.argsort(slices, kind="stable")
            for own in np.split(order, np.flatnonzero(np.diff(slices[order])) + 1):
                base = own[len(own) // 2]
                mates = own[(banks[own] == banks[base]) & (own != base)]
                for mate in mates[np.argsort(np.abs(mates - base))[:_NEIGHBOURS]]:
                    pairs.append(offsets[[base, mate]])
                    pair_slices.append(slices[base])
        return self._time(np.array(pairs, np.int64).reshape(-1, 2), np.array(pair_slices, np.int16))

    def _pages(self) -> Numbers:
        known = self.function.frames
        pages = np.flatnonzero((self.page_frames >= known.start) & (self.page_frames < known.stop))
        if len(pages) < MIN_PAGES:
            raise InconclusiveError(
                f"the tests need the physical addresses of {MIN_PAGES} pages, and only {len(pages)} are known"
            )
        return pages

    def _locate(self, offsets: Numbers) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
        slices = self.frames.pages(np.maximum(self.page_frames, 0)).slices(offsets)
        return slices, self.function.banks(physical_addresses(self.page_frames, offsets))

    def _time(self, pairs: Numbers, slices: NDArray[np.int16]) -> TimedPairs:
        return TimedPairs(physical_addresses(self.page_frames, pairs), slices, self.timer.time(slices, pairs))


def conflict_limits(function: BankFunction, distant: TimedPairs, cost: float) -> NDArray[np.float64]:
    """Returns the latency above which a pair conflicts, for each slice.

    Few pairs of different predicted banks conflict even under a wrong function, so their median is the
    latency of a fast pair. A slice without such pairs gets NaN, and none of its tests can pass.
    """
    fast, apart = np.full(MAX_UNITS, np.nan), ~_in_one_bank(function, distant)
    for slice_ in np.unique(distant.slices[apart]):
        fast[slice_] = np.median(distant.cycles[apart & (distant.slices == slice_)])
    return np.asarray(fast + gap_between(distant.cycles - fast[distant.slices], cost)[0])


def score_banks(function: BankFunction, distant: TimedPairs, limits: NDArray[np.float64]) -> ConflictScore:
    return _score(_in_one_bank(function, distant), distant, limits)


def score_rows(function: BankFunction, near: TimedPairs, limits: NDArray[np.float64]) -> ConflictScore:
    return _score(_in_two_rows(function, near), near, limits)


def fit_rows(function: BankFunction, near: TimedPairs, limits: NDArray[np.float64], fitted: Numbers) -> Rows:
    """Finds how many low bits of q lie within a row in the `fitted` slices, and scores that in the others."""
    training, held_out = (_select(near, np.isin(near.slices, fitted) == inside) for inside in (True, False))
    if not (training.cycles <= limits[training.slices]).any():
        raise InconclusiveError("no two neighbouring lines of a bank were found to share a row")
    shifts = range(int(function.index.local.of(training.addresses).max()).bit_length())
    candidates = [replace(function, row_shift=shift) for shift in shifts]
    best = max(candidates, key=lambda candidate: score_rows(candidate, training, limits).worse)
    score = score_rows(best, held_out, limits)
    if score.worse < MIN_AGREEMENT:
        raise InconclusiveError(f"rows of consecutive slice-local addresses predict only {score}")
    _, others = np.unique(held_out.addresses[~_in_two_rows(best, held_out), 0], return_counts=True)
    return Rows(best, LINE * (1 + int(np.bincount(others).argmax())), score)


def _in_two_rows(function: BankFunction, pairs: TimedPairs) -> NDArray[np.bool_]:
    return np.asarray(function.rows(pairs.addresses[:, 0]) != function.rows(pairs.addresses[:, 1]))


def _in_one_bank(function: BankFunction, pairs: TimedPairs) -> NDArray[np.bool_]:
    return np.asarray(function.banks(pairs.addresses[:, 0]) == function.banks(pairs.addresses[:, 1]))


def _select(pairs: TimedPairs, chosen: NDArray[np.bool_]) -> TimedPairs:
    return TimedPairs(pairs.addresses[chosen], pairs.slices[chosen], pairs.cycles[chosen])


def _score(conflicts: NDArray[np.bool_], pairs: TimedPairs, limits: NDArray[np.float64]) -> ConflictScore:
    slow, fast = pairs.cycles > limits[pairs.slices], pairs.cycles <= limits[pairs.slices]
    return ConflictScore(
        Agreement(int(slow[conflicts].sum()), int(conflicts.sum())),
        Agreement(int(fast[~conflicts].sum()), int((~conflicts).sum())),
    )
