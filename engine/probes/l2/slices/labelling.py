"""Labels lines with their slices by timing alone, without any hash.

A line's atomic latencies from all SMs, its fingerprint, are compared with those that the `slices` probe
measured. L2 has its own clock, which follows the card's load and temperature, so latencies drift by a cycle
or two. Some slices lie no further apart than that, and among those a contention test decides.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import Buffer, Device
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines
from gematlas.engine.probes.topology.contention import Contention
from gematlas.engine.probes.topology.slice_groups import nearest_class

Labels = NDArray[np.int16]
Offsets = NDArray[np.int64]

REPEATS = 8
DRIFT_CYCLES = 2.0
"""The drift of latencies that has been seen between one probe and the next."""
_LINES_PER_BATCH = 1 << 14
_MIN_LINES_PER_SM = 4
"""With fewer lines than this for each active SM, SMs meet on a line and slow each other down."""
_SAMPLE_LINES_PER_SLICE = 24
"""A sample of this many lines for each slice of a group contains all its slices, almost surely."""
_DRIFT_SAMPLE_LINES = 512
_DRIFT_ITERATIONS = 8


@dataclass
class Labeller:
    """Labels the lines of one buffer, and leaves its data unchanged."""

    device: Device
    atlas: Atlas
    buffer: Buffer
    repeats: int = REPEATS
    progress: Callable[[], None] = lambda: None
    drift_cycles: float = DRIFT_CYCLES
    """Contention decides between slices whose latencies lie within this many cycles of each other."""
    _references: dict[int, int] = field(default_factory=dict)
    """One line of each slice that takes a contention test."""

    def classes(self, offsets: Offsets) -> Labels:
        """Returns the timing class of each line."""
        return self.atlas.map(schema.SLICE_CLASS).astype(np.int16)[self._nearest(offsets)]

    def anchor_classes(self, pages: range | None = None) -> Labels:
        """Returns the page × anchor classes that `fit_pages` takes, by default for all pages."""
        pages = range(self.buffer.size // PAGE) if pages is None else pages
        return self.classes(PAGE * np.array(pages, np.int64)[:, None] + anchor_lines())

    def slices(self, offsets: Offsets) -> Labels:
        """Returns the slice of each line, or -1.

        Contention compares only lines of one buffer, so look-alike slices may have exchanged their numbers,
        in the same way throughout the buffer. `hash_score.renaming` matches them with another buffer's.
        """
        slices, groups = self._nearest(offsets), self._confusable_groups()
        group_of_line = groups[slices]
        for group in np.flatnonzero(np.bincount(groups) > 1):
            self.progress()
            members, inside = np.flatnonzero(groups == group), group_of_line == group
            if inside.any():
                slices[inside] = self._label_by_contention(members, offsets[inside], slices[inside])
        return slices

    @property
    def _slice_latency(self) -> NDArray[np.float32]:
        return self.atlas.map(schema.SLICE_LATENCY)

    @cached_property
    def _contention(self) -> Contention:
        return Contention(self.device, self.buffer, np.random.default_rng(0))

    def _confusable_groups(self) -> NDArray[np.int32]:
        """Groups the slices that drift or the card's noise could confuse."""
        patterns = self._slice_latency.T / np.sqrt(len(self._slice_latency))
        classes = self.atlas.map(schema.SLICE_CLASS)
        close = (cdist(patterns, patterns) <= self.drift_cycles) | (classes[:, None] == classes)
        return np.asarray(connected_components(close, directed=False)[1])

    def _nearest(self, offsets: Offsets) -> Labels:
        flat, nearest = offsets.ravel(), np.empty(offsets.size, np.int16)
        for batch in np.array_split(np.arange(offsets.size), offsets.size // _LINES_PER_BATCH + 1):
            self.progress()
            if len(batch):
                nearest[batch] = _nearest_despite_drift(self._fingerprints(flat[batch]), self._slice_latency)
        return nearest.reshape(offsets.shape)

    def _fingerprints(self, offsets: Offsets) -> NDArray[np.float32]:
        sms, at_once = np.arange(self.device.card.sms), max(1, len(offsets) // _MIN_LINES_PER_SM)
        parts = [sms[first : first + at_once] for first in range(0, len(sms), at_once)]
        return np.concatenate(
            [self.device.latency_map(self.buffer, offsets, part, Op.ATOMIC, self.repeats) for part in parts]
        )

    def _label_by_contention(self, members: Offsets, lines: Offsets, suggested: Labels) -> Labels:
        """Returns each line's slice: the one member whose reference line it contends with, or -1."""
        if not self._references.keys() & set(members.tolist()):
            self._choose_references(members, lines)
        references = np.array([self._references.get(member, -1) for member in members.tolist()])
        partner = references[np.searchsorted(members, suggested)]
        confirmed = partner >= 0
        if confirmed.any():
            # Where latency and contention agree, one timing of the pair is enough.
            pairs = np.stack([lines, partner], axis=1)[confirmed]
            confirmed[partner >= 0] = self.device.contention(self.buffer, pairs) > self._contention.threshold
        matches = self._contend(lines[~confirmed], references[references >= 0])
        labels = suggested.copy()
        labels[~confirmed] = np.where(matches.sum(axis=1) == 1, matches @ members[references >= 0], -1)
        return labels

    def _choose_references(self, members: Offsets, lines: Offsets) -> None:
        """Clusters a sample of lines by contention, and matches the clusters with the member slices."""
        sample = np.random.default_rng(0).permutation(lines)[: _SAMPLE_LINES_PER_SLICE * len(members)]
        unassigned, clusters = np.ones(len(sample), bool), []
        for index in range(len(sample)):
            if unassigned[index]:
                together = unassigned & self._contend(sample[index : index + 1], sample)[0]
                unassigned &= ~together
                clusters.append(np.flatnonzero(together))
        # A line of some other slice forms a small cluster, which must not represent a member.
        clusters = [found for found in sorted(clusters, key=len, reverse=True)[: len(members)] if len(found)]
        if clusters:
            fingerprints = self._fingerprints(sample)
            means = np.stack([fingerprints[:, cluster].mean(axis=1) for cluster in clusters])
            # A one-to-one assignment is unaffected by a drift that all slices share.
            matched = linear_sum_assignment(cdist(means, self._slice_latency[:, members].T, "sqeuclidean"))[1]
            for member, cluster in zip(members[matched].tolist(), clusters, strict=True):
                self._references[member] = int(sample[cluster[0]])

    def _contend(self, lines: Offsets, others: Offsets) -> NDArray[np.bool_]:
        pairs = np.stack(np.meshgrid(lines, others, indexing="ij"), axis=2).astype(np.int64)
        if not pairs.size:
            return np.zeros(pairs.shape[:2], bool)
        return self._contention.same_slice(pairs.reshape(-1, 2)).reshape(pairs.shape[:2])


def _nearest_despite_drift(fingerprints: NDArray[Any], slice_latency: NDArray[Any]) -> NDArray[np.intp]:
    """Returns the slice nearest to each fingerprint, after fitting a shift and a scale that all share."""
    sample = fingerprints[:, :: max(1, fingerprints.shape[1] // _DRIFT_SAMPLE_LINES)]
    expected, nearest = slice_latency, np.empty(0, np.intp)
    for _ in range(_DRIFT_ITERATIONS):
        previous, nearest = nearest, nearest_class(sample, expected)
        if np.array_equal(previous, nearest):
            break
        nominal = slice_latency[:, nearest]
        excess, spread = sample - nominal, nominal - nominal.mean(axis=0)
        scale = np.median((excess * spread).sum(axis=0) / np.maximum((spread**2).sum(axis=0), 1))
        shift = np.median((excess - scale * nominal).mean(axis=0))
        expected = slice_latency * (1 + scale) + shift
    return nearest_class(fingerprints, expected)
