"""The lines that the slice map can show: measured ones, or all that the hash covers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.app.views.reading import how_measured, required
from gematlas.app.views.selection import Place, Space, physical_pages
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import Equations
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import offset_slice_equations, slice_equations
from gematlas.atlas_data.util.units import LINE, PAGE

_PREDICTED = "predicted by the hash"


@dataclass(frozen=True)
class Source:
    size: int
    last_slice: int
    slices_at: Callable[[NDArray[np.int64]], NDArray[Any]]
    origin: str
    """How a line's slice is known."""
    has_gaps: bool
    """Whether the slice of any line is unknown."""
    space: Space = Space.OFFSET
    equations: Equations | None = None
    """The hash on this kind of address, if the slices are predicted."""
    start: int = 0
    """The first address whose slice is known."""

    def address_of(self, place: Place) -> int:
        """Returns the selected address in this map's kind of address, or -1 if it is not on the map."""
        found = place.physical if self.space is Space.PHYSICAL else place.offset
        return found if self.start <= found < self.size else -1


def source_of(atlas: Atlas, shown: str) -> Source:
    if shown == "physical" and (pages := physical_pages(atlas)) and (frames := atlas.l2.sets.frames):
        last, start = int(pages.hash.table.max()), frames.known.start * PAGE
        equations = slice_equations(atlas)
        return Source(
            pages.size, last, pages.slices, _PREDICTED, _has_gaps(pages), Space.PHYSICAL, equations, start
        )
    if shown == "hash" and (pages := atlas.l2.pages):
        last, equations = int(pages.hash.table.max()), offset_slice_equations(atlas)
        return Source(pages.size, last, pages.slices, _PREDICTED, _has_gaps(pages), equations=equations)
    # The hash's own measurements come from the allocation that its predictions are for.
    key = schema.HASH_LINE_SLICE if atlas.has_map(schema.HASH_LINE_SLICE) else schema.LINE_SLICE
    labels = required(atlas, key, "slice map")
    padded = np.append(labels, -1)
    return Source(
        len(labels) * LINE,
        int(labels.max()),
        lambda offsets: padded.take(offsets // LINE, mode="clip"),
        how_measured(atlas),
        bool(labels.min() < 0),
    )


def _has_gaps(pages: PageMap) -> bool:
    return bool(pages.keys.min() < 0 or pages.hash.table.min() < 0)
