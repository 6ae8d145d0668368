"""Translates a kernel's virtual addresses into physical ones."""

import numpy as np

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.traces.kernel import Numbers, Pages
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.caches.compiled import loop
from gematlas.engine.caches.search import last_not_above

_PAGE_LINES = PAGE // LINE


class PageTable:
    """Pages without a recorded place follow one another in physical memory as they do in virtual memory."""

    def __init__(self, card: Card, pages: Pages | None) -> None:
        self._frames = max(card.memory_bytes // PAGE, 1)
        self._virtual = self._physical = np.empty(0, np.int64)
        if pages is not None and pages.card_identity == card.identity:
            known = (pages.physical >= 0) & (pages.physical < self._frames)
            self._virtual, self._physical = pages.virtual[known], pages.physical[known]
        self.recorded = len(self._virtual) > 0
        self.assumed = False
        """Whether some page so far had no recorded place."""

    def physical(self, lines: Numbers) -> Numbers:
        """Returns the physical address of each virtual line."""
        addresses = np.empty(len(lines), np.int64)
        if _translate(lines, self._virtual, self._physical, self._frames, addresses):
            self.assumed = True
        return addresses


@loop
def _translate(lines: Numbers, virtual: Numbers, physical: Numbers, frames: int, addresses: Numbers) -> bool:
    page, frame, assumed = -1, 0, False
    for at in range(len(lines)):
        if lines[at] // _PAGE_LINES != page:
            page = lines[at] // _PAGE_LINES
            known = last_not_above(virtual, page)
            if known >= 0 and virtual[known] == page:
                frame = physical[known]
            else:
                frame, assumed = page % frames, True
        addresses[at] = frame * PAGE + (lines[at] & _PAGE_LINES - 1) * LINE
    return assumed
