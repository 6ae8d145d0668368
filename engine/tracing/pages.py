"""Finds where a traced kernel's pages lie in the card's memory, by timing them while the program waits.

The program shares its allocations through CUDA's IPC handles, so the timing runs in this process and the
program needs no CuPy. It changes no data.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.traces.format import TraceError
from gematlas.atlas_data.traces.kernel import Launch, Numbers, Pages
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import Device
from gematlas.engine.devices.opening import cuda_cards, open_device
from gematlas.engine.probes.l2.slices.mapping import map_extent

_MIN_PLACED_SHARE = 0.99
"""A stray page or two, such as that of a few scalars, cannot change a result and gets no note."""


def card_identity(uuid: str) -> str:
    """What an atlas of the card with this UUID, in hexadecimal, has as its identity."""
    return hashlib.sha256(bytes.fromhex(uuid)).hexdigest()[:12]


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
        self._found: dict[tuple[range, int], Numbers | str] = {}

    def place(
        self, launch: Launch, uuid: str, allocations: Mapping[range, int], share: Callable[[int], str | None]
    ) -> Launch:
        """Adds the launch's pages, and a note on any that could not be placed.

        `allocations` gives each one's serial number, and `share` asks the program for its IPC handle.
        """
        if card_identity(uuid) != self._atlas.card.identity:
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
        timed = [result for result in results if not isinstance(result, str)]
        return self._with_pages(launch, *np.concatenate(timed, axis=1)) if timed else launch

    def _with_pages(self, launch: Launch, virtual: Numbers, physical: Numbers) -> Launch:
        known = physical >= 0
        if known.mean() < _MIN_PLACED_SHARE:
            launch = _noted(
                launch,
                f"The places of {(~known).sum():,} of its {len(known):,} pages are unknown. They lie in "
                "short runs, or beyond the memory that the atlas covers. `gematlas probe --preset full` "
                "covers all of it.",
            )
        return replace(launch, pages=Pages(self._atlas.card.identity, virtual[known], physical[known]))

    def _time(self, span: range, handle: str | None) -> Numbers | str:
        """Returns a row of virtual pages above a row of their frames or -1, or else why it cannot."""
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
        frames = self._frames.identify(pages)
        return np.stack([span.start // PAGE + np.arange(len(frames)), frames])


def _noted(launch: Launch, note: str) -> Launch:
    return replace(launch, notes=(*launch.notes, note))
