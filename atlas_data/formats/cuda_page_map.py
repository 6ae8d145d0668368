"""Packs an array's page map into the layout that resources/cuda_header/l2_slices.cuh reads."""

import hashlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.hash_maps import frame_maps, set_index_maps, slice_hash_maps
from gematlas.atlas_data.util.units import PAGE

_KEY, _PHASE, _FRAME, _LINES = _PAGE_WORDS = range(4)


def atlas_tag(atlas: Atlas) -> int:
    """Returns a digest of the fitted hashes. A page map is valid only for a header with the same one."""
    digest = hashlib.sha256(atlas.card.identity.encode(errors="replace"))
    slice_hash, index, frames = atlas.l2.hash, atlas.l2.sets.index, atlas.l2.sets.frames
    for maps in (
        slice_hash and slice_hash_maps(slice_hash),
        index and set_index_maps(index),
        frames and frame_maps(frames),
    ):
        for array in maps.values() if maps else ():
            digest.update(array.data.astype("<i8").tobytes())
    return int.from_bytes(digest.digest()[:7])


def packed_page_map(
    atlas: Atlas, origin: int, extent: range, whole_pages: PageMap, ends: Mapping[int, NDArray[np.int16]]
) -> NDArray[np.int64]:
    """Packs a page map. `ends` holds the slice of each line in the partly filled pages.

    `origin` and `extent` count bytes from the start of the first page.
    """
    heading = [atlas_tag(atlas), origin, extent.start, extent.stop]
    pages = np.full((-(-extent.stop // PAGE), len(_PAGE_WORDS)), -1, np.int64)
    whole = pages[-(-extent.start // PAGE) :][: len(whole_pages.keys)]
    whole[:, _KEY], whole[:, _PHASE] = whole_pages.keys, whole_pages.phases
    whole[:, _FRAME] = atlas.l2.sets.page_frames(whole_pages)
    words = len(heading) + pages.size
    for page, slices in ends.items():
        pages[page, _LINES] = words
        words += len(slices)
    return np.concatenate([heading, pages.ravel(), *ends.values()], dtype=np.int64)
