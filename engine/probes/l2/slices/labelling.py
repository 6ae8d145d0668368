"""Tells the slice of a line by timing alone: latency proposes, and among close slices contention decides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import Buffer, Device
from gematlas.engine.probes.l2.slices.drift import matching, nearest_despite_drift, neighbourhoods
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines
from gematlas.engine.probes.topology.contention import Contention

Labels = NDArray[np.int16]
Offsets = NDArray[np.int64]

REPEATS = 8
DOUBT = 2.0
_BATCH = 1 << 14
_LINES_PER_SM = 4
"""With fewer lines than this for each SM at work, SMs meet on a line and slow each other."""
_JURY_PER_SLICE = 24


@dataclass
class Labeller:
    """Labels lines of one buffer. It changes no data."""

    device: Device
    atlas: Atlas
    buffer: Buffer
    repeats: int = REPEATS
    progress: Callable[[], None] = lambda: None
    doubt: float = DOUBT
    """Contention decides between slices whose latencies lie within so many cycles."""
    _references: dict[int, int] = field(default_factory=dict)
    """A line of each slice that is in doubt."""

    def classes(self, offsets: Offsets) -> Labels:
        """The timing class of each line."""
        return self.atlas.map("slices", "slice_class").astype(np.int16)[self._nearest(offsets)]

    def anchor_classes(self, pages: range | None = None) -> Labels:
        """Page × anchor: all the timing that it takes to fix these pages, by default all."""
        pages = range(self.buffer.size // PAGE) if pages is None else pages
        return self.classes(PAGE * np.array(pages, np.int64)[:, None] + anchor_lines())

    def slices(self, offsets: Offsets) -> Labels:
        """The slice of each line, or -1.

        Contention compares lines of one buffer only, so look-alikes may have each other's numbers, in the
        same way all over the buffer. `inference.hash_score.renaming` matches them with another buffer's.
        """
        slices = self._nearest(offsets)
        groups = neighbourhoods(self._slice_latency, self.doubt)
        group_of_line = groups[slices]
        for group in np.flatnonzero(np.bincount(groups) > 1):
            self.progress()
            members, inside = np.flatnonzero(groups == group), group_of_line == group
            if inside.any():
                slices[inside] = self._decide(members, offsets[inside], slices[inside])
        return slices

    @property
    def _slice_latency(self) -> NDArray[np.float32]:
        return self.atlas.map("slices", "slice_latency")

    def _nearest(self, offsets: Offsets) -> Labels:
        flat, nearest = offsets.ravel(), np.empty(offsets.size, np.int16)
        for batch in np.array_split(np.arange(offsets.size), offsets.size // _BATCH + 1):
            self.progress()
            if len(batch):
                nearest[batch] = nearest_despite_drift(self._fingerprints(flat[batch]), self._slice_latency)
        return nearest.reshape(offsets.shape)

    def _fingerprints(self, offsets: Offsets) -> NDArray[np.float32]:
        sms, at_once = np.arange(self.device.card.sms), max(1, len(offsets) // _LINES_PER_SM)
        parts = [sms[first : first + at_once] for first in range(0, len(sms), at_once)]
        return np.concatenate(
            [self.device.latency_map(self.buffer, offsets, part, Op.ATOMIC, self.repeats) for part in parts]
        )

    def _decide(self, members: Offsets, lines: Offsets, proposed: Labels) -> Labels:
        """The member with whose reference each line contends; -1 for none or several."""
        if not self._references.keys() & set(members.tolist()):
            self._choose_references(members, lines)
        references = np.array([self._references.get(member, -1) for member in members.tolist()])
        partner = references[np.searchsorted(members, proposed)]
        confirmed = partner >= 0
        if confirmed.any():
            # Where latency and contention agree, one timing of the pair is enough.
            pairs = np.stack([lines, partner], axis=1)[confirmed]
            confirmed[partner >= 0] = self.device.contention(self.buffer, pairs) > self._contention.threshold
        matches = self._contend(lines[~confirmed], references[references >= 0])
        decided = proposed.copy()
        decided[~confirmed] = np.where(matches.sum(axis=1) == 1, matches @ members[references >= 0], -1)
        return decided

    def _choose_references(self, members: Offsets, lines: Offsets) -> None:
        jury = np.random.default_rng(0).permutation(lines)[: _JURY_PER_SLICE * len(members)]
        free, cliques = np.ones(len(jury), bool), []
        for juror in range(len(jury)):
            if free[juror]:
                together = free & self._contend(jury[juror : juror + 1], jury)[0]
                free &= ~together
                cliques.append(np.flatnonzero(together))
        # A line that is here by mistake contends with few others, and must not stand for a slice.
        cliques = [clique for clique in sorted(cliques, key=len, reverse=True)[: len(members)] if len(clique)]
        if cliques:
            prints = self._fingerprints(jury)
            means = np.stack([prints[:, clique].mean(axis=1) for clique in cliques], axis=1)
            names = members[matching(means, self._slice_latency[:, members])]
            self._references.update(
                zip(names.tolist(), (int(jury[clique[0]]) for clique in cliques), strict=True)
            )

    def _contend(self, lines: Offsets, others: Offsets) -> NDArray[np.bool_]:
        pairs = np.stack(np.meshgrid(lines, others, indexing="ij"), axis=2).astype(np.int64)
        if not pairs.size:
            return np.zeros(pairs.shape[:2], bool)
        return self._contention.same_slice(pairs.reshape(-1, 2)).reshape(pairs.shape[:2])

    @cached_property
    def _contention(self) -> Contention:
        return Contention(self.device, self.buffer, np.random.default_rng(0))
