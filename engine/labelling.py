"""Tells the slice of a line by timing alone: its class by latency, and look-alikes by contention."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.operations import Op
from gematlas.atlas_data.units import PAGE
from gematlas.engine.contention import Contention
from gematlas.engine.devices.device import Buffer, Device
from gematlas.engine.inference.page_fit import anchor_lines
from gematlas.engine.inference.slices import nearest_class

Labels = NDArray[np.int16]
Offsets = NDArray[np.int64]

REPEATS = 8
_BATCH = 1 << 14
_LINES_PER_SM = 4
"""With fewer lines than this for each SM at work, SMs meet on a line and slow each other."""
_JURY_PER_SLICE = 16


@dataclass
class Labeller:
    """Labels lines of one buffer. It changes no data."""

    device: Device
    atlas: Atlas
    buffer: Buffer
    repeats: int = REPEATS
    progress: Callable[[], None] = lambda: None
    _references: dict[int, list[int]] = field(default_factory=dict)
    """For each class of look-alikes, a line of each of its slices."""

    def classes(self, offsets: Offsets) -> Labels:
        """The timing class of each line."""
        batches = np.array_split(offsets.ravel(), offsets.size // _BATCH + 1)
        return np.concatenate([self._time(batch) for batch in batches]).reshape(offsets.shape)

    def anchor_classes(self, pages: range | None = None) -> Labels:
        """Page × anchor: all the timing that it takes to fix these pages, by default all."""
        pages = range(self.buffer.size // PAGE) if pages is None else pages
        return self.classes(PAGE * np.array(pages, np.int64)[:, None] + anchor_lines())

    def slices(self, offsets: Offsets) -> Labels:
        """The slice of each line, or -1.

        Contention compares lines of one buffer only, so the slices of a class take its numbers in the order
        in which they were met. `inference.hash_score.renaming` matches them with another buffer's.
        """
        classes, slice_class = self.classes(offsets), self.atlas.map("slices", "slice_class")
        slices = np.full(offsets.shape, -1, np.int16)
        for kind in np.unique(classes).tolist():
            members, inside = np.flatnonzero(slice_class == kind), classes == kind
            if len(members) == 1:
                slices[inside] = members[0]
            else:
                slices[inside] = np.append(members, -1)[self._split(kind, len(members), offsets[inside])]
        return slices

    def _time(self, offsets: Offsets) -> Labels:
        self.progress()
        if not len(offsets):
            return np.empty(0, np.int16)
        sms, at_once = np.arange(self.device.card.sms), max(1, len(offsets) // _LINES_PER_SM)
        fingerprints = [
            self.device.latency_map(
                self.buffer, offsets, sms[first : first + at_once], Op.ATOMIC, self.repeats
            )
            for first in range(0, len(sms), at_once)
        ]
        nearest = nearest_class(np.concatenate(fingerprints), self.atlas.map("slices", "slice_latency"))
        return self.atlas.map("slices", "slice_class").astype(np.int16)[nearest]

    def _split(self, kind: int, count: int, lines: Offsets) -> Offsets:
        """Which of the class's reference lines each line contends with; -1 for none or several."""
        self.progress()
        references = self._references.setdefault(kind, [])
        jury = lines[:: max(1, len(lines) // (_JURY_PER_SLICE * count))]
        for line in jury.tolist():
            if len(references) == count:
                break
            # A line that is in this class by mistake contends with no other, and must not stand for a slice.
            if not self._contend([line], references).any() and self._contend([line], jury).sum() > 1:
                references.append(line)
        matches = self._contend(lines, references)
        return np.where(matches.sum(axis=1) == 1, matches @ np.arange(len(references)), -1)

    def _contend(self, lines: Offsets | list[int], others: Offsets | list[int]) -> NDArray[np.bool_]:
        pairs = np.stack(np.meshgrid(lines, others, indexing="ij"), axis=2).astype(np.int64)
        if not pairs.size:
            return np.zeros(pairs.shape[:2], bool)
        return self._contention.same_slice(pairs.reshape(-1, 2)).reshape(pairs.shape[:2])

    @cached_property
    def _contention(self) -> Contention:
        return Contention(self.device, self.buffer, np.random.default_rng(0))
