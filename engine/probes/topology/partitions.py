"""Counts the L2 partitions, and assigns each SM to one.

An atomic is served at its line's home slice, and a repeated load by the nearest copy. The difference between
the two latencies, the *copy gain*, is therefore constant within a partition and larger across partitions,
whatever the distances on the chip. Where far loads leave no copy, a large step in the atomics' latency shows
the partitions instead.

SMs are split into groups that are near the same lines. Each group is then examined again on its own lines, so
partitions inside a die are found too. A pattern that is neither noise nor a clean split is inconclusive.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.topology.sm_groups import Labels, double_centred

Matrix = NDArray[np.float64]
Indices = NDArray[np.intp]

_MIN_COPY_GAIN = 16
"""Cycles. Within a partition of an H100 or H200, the copy gain has steps of 1 cycle."""
_QUEUEING_SHARE = 0.1
"""Gains are clipped by this share at both ends. On real cards, queueing raises up to 5% of them."""
_MAX_DISTANCE_STEP = 38
"""Cycles. Distance alone makes steps of up to 35 cycles within a partition of an H100 or H200."""
_MIN_CROSSING_WITHOUT_COPIES = 100
"""Cycles. A step of this size is too large for distance within a partition, even with no copy to show it."""
_MIN_SIGNAL_TO_NOISE = 3
"""The singular values of pure noise stay below about 2.5 times their median."""
_MIN_LINES = 8
"""A group with fewer near lines than this cannot show whether it divides further."""


def partitions(atomic: NDArray[Any], load: NDArray[Any]) -> Labels:
    """Returns each SM's partition from SM × line latencies. Partitions are numbered by their first SM."""
    latency = atomic.astype(np.float64)
    gain = latency - load
    groups = _split(np.arange(len(latency)), latency, gain, has_copies(atomic, load))
    labels = np.empty(len(latency), np.int16)
    for number, sms in enumerate(sorted(groups, key=min)):
        labels[sms] = number
    return labels


def has_copies(atomic: NDArray[Any], load: NDArray[Any]) -> bool:
    """Tells whether these SM × line latencies show loads that are served nearer than their line's home."""
    latency = atomic.astype(np.float64)
    gain = _clipped(latency - load)
    return step_size(gain) >= _MIN_COPY_GAIN and _rise_together(gain, latency)


def require_two_partitions(atlas: Atlas) -> None:
    """Raises InconclusiveError for a finding that relates a partition to the one other partition."""
    if not atlas.knows(schema.L2_PARTITIONS):
        raise InconclusiveError(f"it needs {schema.L2_PARTITIONS}, which is inconclusive")
    if (count := atlas.value(schema.L2_PARTITIONS)) == 1:
        raise InconclusiveError("the card has one partition")
    if count > 2:
        raise InconclusiveError(f"it is measured between two partitions, and the card has {count}")


def step_size(cycles: Matrix) -> float:
    """Returns the cycles between near and far, if the SM × line matrix had just those two levels.

    It counts only the components that stand out from the matrix's own noise.
    """
    strengths = np.linalg.svd(double_centred(cycles), compute_uv=False)
    signal = strengths[strengths > _MIN_SIGNAL_TO_NOISE * np.quantile(strengths, 0.5, method="lower")]
    return float(2 * np.sqrt((signal**2).sum() / cycles.size))


def _split(sms: Indices, latency: Matrix, gain: Matrix, card_has_copies: bool) -> list[Indices]:
    """Returns the partitions among `sms`. The matrices hold these SMs and the lines that are near them."""
    if latency.shape[1] < _MIN_LINES:
        raise InconclusiveError(f"only {latency.shape[1]} of the timed lines are near a group of SMs")
    if step_size(cycles := _clipped(gain)) >= _MIN_COPY_GAIN:
        # Without a copy, a far load can take longer than a far atomic. The gain is then lower for far lines.
        cycles = cycles if _rise_together(cycles, latency) else -cycles
    elif (step := step_size(latency)) >= _MIN_CROSSING_WITHOUT_COPIES:
        cycles = latency
    elif step > _MAX_DISTANCE_STEP and not card_has_copies:
        raise InconclusiveError(
            f"some SMs reach some lines {step:.0f} cycles sooner, and with no copies to go by, that may be "
            "either distance or another partition"
        )
    else:
        return [sms]
    return [
        partition
        for rows, lines in _near_groups(cycles)
        for partition in _split(sms[rows], latency[rows][:, lines], gain[rows][:, lines], card_has_copies)
    ]


def _clipped(gain: Matrix) -> Matrix:
    return np.asarray(np.clip(gain, *np.quantile(gain, [_QUEUEING_SHARE, 1 - _QUEUEING_SHARE])))


def _rise_together(first: Matrix, second: Matrix) -> bool:
    return bool((double_centred(first) * double_centred(second)).sum() > 0)


def _near_groups(cycles: Matrix) -> list[tuple[Indices, Indices]]:
    """Groups the SMs whose rows correlate, and returns each group's rows with the lines nearest to it."""
    pattern = double_centred(cycles)
    count, group = connected_components(pattern @ pattern.T > 0, directed=False)
    members = [np.flatnonzero(group == number) for number in range(count)]
    home = np.argmin([pattern[rows].mean(axis=0) for rows in members], axis=0)
    if len(set(home.tolist())) < max(count, 2):
        raise InconclusiveError(
            f"latencies differ by {step_size(cycles):.0f} cycles in a pattern that does not divide the "
            "SMs and lines into partitions"
        )
    return [(rows, np.flatnonzero(home == number)) for number, rows in enumerate(members)]
