"""Finds where a traced kernel's pages lie in the card's memory, by timing them while the program waits.

The program shares its allocations through CUDA's IPC handles, so the timing runs in this process and the
program needs no CuPy. It changes no data.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.traces.format import TraceError
from gematlas.atlas_data.traces.kernel import Launch, Numbers, Pages
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import Device
from gematlas.engine.devices.opening import cuda_cards, open_device
from gematlas.engine.probes.l2.slices.mapping import map_extent

_SAMPLE_OFFSETS = np.random.default_rng(0).integers(0, PAGE, 64)
"""Two pages that agree in the slices of this many random lines agree in all."""
_MIN_EXACT_SHARE = 0.99
"""A stray page or two, such as that of a few scalars, cannot change a result and gets no note."""


class Places(NamedTuple):
    """Of the whole pages of one allocation."""

    virtual: Numbers
    physical: Numbers
    exact: Numbers
    """1 where the frame is the page's own, and 0 where it only has the same slices."""


class PageFinder:
    def __init__(self, atlas: Atlas) -> None:
        if atlas.l2.sets.frames is None:
            raise TraceError("This atlas cannot place pages: run the `set_index` probe on its card first.")
        identities = [card.identity for card in cuda_cards()]
        if atlas.card.hypothetical or atlas.card.identity not in identities:
            raise TraceError(
                f"This is the atlas of another card ({atlas.card.title}). Even cards of one model differ in "
                "their timings: make one of this card with `gematlas probe -o FILE`, or leave --atlas out."
            )
        self._atlas, self._frames = atlas, atlas.l2.sets.frames
        self._index = identities.index(atlas.card.identity)
        self._device: Device | None = None
        self._found: dict[tuple[range, int], Places | str] = {}

    def place(
        self, launch: Launch, uuid: str, allocations: Mapping[range, int], share: Callable[[int], str | None]
    ) -> Launch:
        """Adds the launch's pages, and a note on any that could not be placed.

        `allocations` gives each one's serial number, and `share` asks the program for its IPC handle.
        """
        if hashlib.sha256(bytes.fromhex(uuid)).hexdigest()[:12] != self._atlas.card.identity:
            return _noted(
                launch, "It ran on another card than the atlas's, so its pages' places are unknown."
            )
        results = []
        for span, serial in sorted(allocations.items(), key=lambda item: item[0].start):
            if any(
                item.start < span.stop and span.start < item.start + item.size for item in launch.allocations
            ):
                if (span, serial) not in self._found:
                    self._found[span, serial] = self._time(span, share(span.start))
                results.append(self._found[span, serial])
        for reason in dict.fromkeys(result for result in results if isinstance(result, str)):
            launch = _noted(launch, f"The places of some of its pages are unknown: {reason}.")
        return self._with_pages(launch, [result for result in results if isinstance(result, Places)])

    def _with_pages(self, launch: Launch, placed: Iterable[Places]) -> Launch:
        nothing = np.empty((3, 0), np.int64)
        virtual, physical, exact = np.concatenate([nothing, *map(np.array, placed)], axis=1)
        if not len(virtual):
            return launch
        if exact.mean() < _MIN_EXACT_SHARE:
            launch = _noted(
                launch,
                f"The slices of {len(virtual):,} pages were timed. For {(exact == 0).sum():,} of them, which "
                "lie in short runs or beyond the memory that the atlas covers, the sets are assumed.",
            )
        return replace(launch, pages=Pages(self._atlas.card.identity, virtual, physical))

    def _time(self, span: range, handle: str | None) -> Places | str:
        """The places, or the reason that there are none."""
        from gematlas.engine.devices.cuda.ipc import opened_allocation

        if span.start % PAGE or len(span) < PAGE:
            return "they belong to allocations of less than a page"
        if handle is None:
            return "they are in host, managed, pooled or expandable memory, which CUDA does not share"
        try:
            self._device = self._device or open_device(f"cuda:{self._index}")
            with opened_allocation(self._index, bytes.fromhex(handle), len(span) // PAGE * PAGE) as buffer:
                pages = map_extent(self._device, self._atlas, buffer, 0, 0).whole_pages
        except GemAtlasError as error:
            return str(error).rstrip(".")
        exact = self._frames.identify(pages)
        physical = np.where(exact >= 0, exact, self._lookalikes(pages, span.start // PAGE))
        known = physical >= 0
        return Places(span.start // PAGE + np.flatnonzero(known), physical[known], (exact >= 0)[known] * 1)

    def _lookalikes(self, pages: PageMap, first_page: int) -> Numbers:
        """For each page, a frame whose lines have the same slices; -1 if the atlas knows none."""
        frames = np.arange(self._frames.known.start, self._frames.known.stop)
        candidates, chosen = self._frames.pages(frames), np.full(len(pages.keys), -1)
        slices, wanted = (
            found.slices(np.arange(len(found.keys))[:, None] * PAGE + _SAMPLE_OFFSETS)
            for found in (candidates, pages)
        )
        alike: dict[bytes, list[int]] = {}
        for frame, row in zip(frames.tolist(), slices, strict=True):
            alike.setdefault(row.tobytes(), []).append(frame)
        for page, row in enumerate(wanted):
            if options := alike.get(row.tobytes()):
                chosen[page] = options[(first_page + page) % len(options)]
        return chosen


def _noted(launch: Launch, note: str) -> Launch:
    return replace(launch, notes=(*launch.notes, note))
