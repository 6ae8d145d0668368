"""Finds the period and the length of refresh from a series of lone loads of one line.

A load that meets a refresh of its bank waits until that ends. So the delayed loads return a whole number of
periods apart, and the longest delay is the length. The loads are issued at random times, because a regular
loop locks in phase with refresh.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.cold_pairs import PairJob
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence
from gematlas.engine.measure.samples import estimate
from gematlas.engine.probes.dram.pair_timer import Numbers, PairTimer
from gematlas.engine.probes.l2.slices.hash_score import Agreement

KEYS = (schema.DRAM_REFRESH_PERIOD, schema.DRAM_REFRESH_LENGTH)

_MAX_PAUSE_STEPS = 60
"""The longest pause is longer than a load takes, so that a load's time says little about the next one's."""
_MARGIN_SIGMAS, _MIN_MARGIN_CYCLES = 6, 20
"""A load counts as delayed if it is this much slower than the median."""
_MIN_DELAYED_LOADS = 50
_MAX_PERIODS_IN_COMMON_GAP = 4
"""The most common gap between delayed loads may span several periods."""
_LENGTH_QUANTILE = 0.98
"""Delays spread evenly up to the length. It is scaled up from this quantile, which ignores a few outliers."""
_MAX_ERROR = 1 / 3
"""A delay may miss its prediction by this share of the length, since a busy bank starts its refresh late."""
_MIN_AGREEMENT = 0.8
"""Other pauses of the memory delay some loads too, while a wrong period explains at most half."""


class Series(NamedTuple):
    due: NDArray[np.float64]
    """The cycle at which each load would have returned without a delay."""
    delays: NDArray[np.float64]
    margin: float

    @staticmethod
    def of(intervals: NDArray[np.integer], latencies: NDArray[np.integer]) -> "Series":
        margin = max(_MIN_MARGIN_CYCLES, _MARGIN_SIGMAS * estimate(latencies).spread)
        return Series(np.cumsum(intervals, dtype=np.float64), latencies - np.median(latencies), margin)

    @property
    def delayed(self) -> NDArray[np.bool_]:
        return self.delays > self.margin

    @property
    def ends(self) -> NDArray[np.float64]:
        """The cycles at which the delayed loads returned."""
        return (self.due + self.delays)[self.delayed]


class Refresh(NamedTuple):
    """Both are in cycles."""

    period: float
    length: float


class Score(NamedTuple):
    """Half the true period fails the first of these, and twice the true period fails the second."""

    precision: Agreement
    """Of the loads predicted to meet a refresh, those that were delayed as predicted."""
    recall: Agreement
    """Of the delayed loads, those whose delay was predicted."""

    @property
    def worse(self) -> Agreement:
        return min(self, key=lambda tests: tests.share)


def time_series(timer: PairTimer, slices: Numbers, lines: Numbers, loads: int) -> dict[str, Array]:
    """Times a series of loads for one line of each slice."""
    context, done = timer.context, []
    for slice_, line in zip(slices, lines, strict=True):
        pauses = context.rng.integers(_MAX_PAUSE_STEPS, size=loads)
        job = PairJob(timer.sm_of(slice_), np.full((loads, 2), line), pauses)
        done += context.device.cold_pairs(context.buffer, [job], 1)
    latencies = np.array([times.latencies[:, 0] for times in done])
    intervals = np.array([np.diff(times.starts[:, 0], prepend=0) for times in done], np.int32)
    clocks, axes = np.array([times.sm_clock_mhz for times in done]), ("slice", "load")
    return {
        "lone_loads": Array(latencies, axes, "cycles", "Loads of one line from DRAM, at random times"),
        "intervals": Array(intervals, axes, "cycles", "The time from the load before to each lone load"),
        "sm_clock": Array(clocks, ("slice",), "MHz", "The SM's clock during each series of lone loads"),
    }


def infer_refresh(evidence: Evidence) -> dict[str, Finding]:
    """Fits refresh to half of the series, and scores it on the others."""
    series = list(map(Series.of, evidence["intervals"], evidence["lone_loads"]))
    fitted, held_out = series[::2], series[1::2]
    refresh = max(_candidates(fitted), key=lambda candidate: _score(candidate, fitted).worse.share)
    score = _score(refresh, held_out).worse
    if score.share < _MIN_AGREEMENT:
        raise InconclusiveError(f"the best regular refresh predicts only {score.share:.0%} of the delays")
    trust = {"agreement": score.share, "held_out": score.total}
    period, length = (round(1000 * cycles / float(np.median(evidence["sm_clock"])), 1) for cycles in refresh)
    scored = "It is scored by predicting the delayed loads of other slices."
    method = f"Delayed loads of one line return a whole number of these periods apart. {scored}"
    findings = schema.DRAM_REFRESH_PERIOD.inferred(period, method, "lone_loads", **trust)
    method = f"The longest delay of the loads that meet a refresh, without outliers. {scored}"
    return findings | schema.DRAM_REFRESH_LENGTH.inferred(length, method, "lone_loads", **trust)


def _candidates(series: list[Series]) -> list[Refresh]:
    """Returns the most common gap between delayed loads and its fractions, each refined on all gaps."""
    gaps = np.concatenate([np.diff(one.ends) for one in series])
    delays = np.concatenate([one.delays[one.delayed][1:] for one in series])[np.argsort(gaps)]
    gaps.sort()
    if len(gaps) < _MIN_DELAYED_LOADS:
        raise InconclusiveError(f"only {len(gaps)} loads were delayed, which is too few to show refresh")
    margin = max(one.margin for one in series)
    stops = np.searchsorted(gaps, gaps + margin)
    first = int((stops - np.arange(len(gaps))).argmax())
    common = np.median(gaps[first : stops[first]])
    candidates = []
    for divisor in range(1, _MAX_PERIODS_IN_COMMON_GAP + 1):
        periods = np.rint(gaps * divisor / common)
        whole = (periods > 0) & (np.abs(gaps - periods * common / divisor) <= margin)
        period, length = (
            gaps[whole].sum() / periods[whole].sum(),
            np.quantile(delays[whole], _LENGTH_QUANTILE),
        )
        candidates.append(Refresh(float(period), float(length) / _LENGTH_QUANTILE))
    return candidates


def _score(refresh: Refresh, series: list[Series]) -> Score:
    """Predicts the delay of each load, and compares it with the measured one.

    The memory and the SM have clocks of their own, which drift apart. So a load's phase is taken from the
    last delayed load before it that returned a whole number of periods after the one before.
    """
    predicted, observed = [], []
    for one in series:
        loads, ends = np.flatnonzero(one.delayed)[1:], one.ends
        slips = (np.diff(ends) + refresh.period / 2) % refresh.period - refresh.period / 2
        in_phase = np.abs(slips) <= one.margin
        last = np.searchsorted(loads[in_phase], np.arange(len(one.due))) - 1
        wait = (ends[1:][in_phase][last[last >= 0]] - one.due[last >= 0]) % refresh.period
        delays = one.delays[last >= 0]
        right = np.abs(delays - wait) <= max(one.margin, _MAX_ERROR * refresh.length)
        # A load that comes near either end of a refresh could go either way.
        during = (wait > 2 * one.margin) & (wait < refresh.length - one.margin)
        predicted.append((right & (delays > one.margin))[during])
        observed.append(right[delays > 2 * one.margin])
    return Score(
        *(Agreement(int(held.sum()), len(held)) for held in map(np.concatenate, (predicted, observed)))
    )
