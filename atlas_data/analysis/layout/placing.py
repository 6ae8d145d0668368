"""Places where an allocation might lie. A tensor's owner knows its strides, but not its addresses."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.analysis.layout.tensor import LayoutError, Numbers
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import PAGE, format_bytes


class Pages(StrEnum):
    """How the pages of an allocation lie in physical memory."""

    CONTIGUOUS = "contiguous"
    SCATTERED = "scattered"


@dataclass(frozen=True)
class Allocation:
    pages: Pages = Pages.CONTIGUOUS
    alignment: int = PAGE
    """The tensor starts at a multiple of this."""

    def random_start(self, rng: np.random.Generator) -> int:
        """Returns where the tensor starts within its first page."""
        return self.alignment * int(rng.integers(PAGE // self.alignment))


def in_l1(atlas: Atlas, offsets: Numbers, rng: np.random.Generator) -> Numbers:
    """Returns slice × sets + set for each offset of a tensor that starts in a random virtual page."""
    room = (1 << atlas.value(schema.L1_INDEX_BITS)) - int(offsets[-1])
    if room <= 0:
        reach = format_bytes(1 << atlas.value(schema.L1_INDEX_BITS))
        raise LayoutError(f"The tensor reaches beyond the {reach} for which the L1 index is known.")
    return atlas.l1.index(offsets + PAGE * int(rng.integers(-(-room // PAGE))))


def in_l2(
    atlas: Atlas, offsets: Numbers, pages: Pages, rng: np.random.Generator
) -> tuple[Numbers, Numbers | None]:
    """Returns the slice of each offset at a random place in memory, and its set if the index is known.

    With the set index any physical address will do. Without, the probed buffer stands in for memory.
    """
    new_page = np.diff(offsets // PAGE, prepend=-1) > 0
    touched, packed = offsets[new_page] // PAGE, (np.cumsum(new_page) - 1) * PAGE + offsets % PAGE
    sets, probed = atlas.l2.sets, atlas.l2.pages
    if sets.index and sets.frames:
        known = sets.frames.known
        frames = known.start + _choose(touched, np.ones(len(known), bool), pages, rng, "of known memory")
        slices = sets.frames.pages(frames).slices(packed)
        return slices.astype(np.int64), sets.predict(frames, packed).astype(np.int64)
    assert probed is not None
    what = "that was probed. The `set_index` probe reaches further"
    chosen = _choose(touched, probed.keys >= 0, pages, rng, what)
    slices = PageMap(probed.hash, probed.keys[chosen], probed.phases[chosen]).slices(packed)
    return slices.astype(np.int64), None


def _choose(
    touched: Numbers, usable: NDArray[np.bool_], pages: Pages, rng: np.random.Generator, what: str
) -> Numbers:
    """Returns a usable page of memory for each touched page of the tensor."""
    apart, free = touched - touched[0], np.flatnonzero(usable)
    if pages is Pages.SCATTERED and len(touched) <= len(free):
        return rng.choice(free, len(touched), replace=False)
    if pages is Pages.CONTIGUOUS:
        for start in rng.permutation(max(len(usable) - int(apart[-1]), 0)):
            if usable[start + apart].all():
                return np.asarray(start + apart, np.int64)
    raise LayoutError(f"The tile does not fit in the {format_bytes(len(free) * PAGE)} {what}.")
