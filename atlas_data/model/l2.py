"""Maps offsets in the probed buffer to the partitions, slices and sets of an atlas's L2."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import set_equations, slice_equations
from gematlas.atlas_data.model.hash_maps import read_slice_hash
from gematlas.atlas_data.model.l2_sets import L2Sets
from gematlas.atlas_data.util.batches import labelled
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.units import LINE

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas


class Location(NamedTuple):
    """Arrays in the shape of the offsets asked for; -1 is unknown."""

    partition: NDArray[np.int16]
    fbp: NDArray[np.int16]
    slice: NDArray[np.int16]
    """The number of the slice within the whole cache."""
    set: NDArray[np.int16]
    """The number of the set within its slice."""


class L2:
    def __init__(self, atlas: "Atlas") -> None:
        self._atlas = atlas

    @cached_property
    def hash(self) -> SliceHash | None:
        """The slice hash, which holds for the card; None if the atlas has none."""
        if not self._atlas.knows(schema.L2_SLICE_HASH):
            return None
        try:
            return read_slice_hash(self._atlas.records[schema.HASH_TABLE.probe].maps)
        except (KeyError, ValueError) as error:
            raise AtlasError(f"This atlas's slice hash is damaged: {error}") from error

    @cached_property
    def pages(self) -> PageMap | None:
        """The hash on the probed buffer, which holds for that allocation alone."""
        if self.hash is None:
            return None
        keys = (schema.HASH_PAGE_KEY, schema.HASH_PAGE_PHASE, schema.HASH_PAGE_FRAME)
        return PageMap(self.hash, *(self._atlas.map(key) for key in keys))

    @cached_property
    def sets(self) -> L2Sets:
        return L2Sets(self._atlas)

    @property
    def size(self) -> int:
        """The number of bytes of the probed buffer that `locate` covers."""
        return self.pages.size if self.pages else len(self._atlas.map(schema.LINE_SLICE)) * LINE

    def locate(self, offsets: ArrayLike) -> Location:
        """Locates byte offsets of the probed buffer. Without a hash, only one page is known."""
        offsets = whole_offsets(offsets)
        if self.pages:
            slices = self.pages.slices(offsets)
        else:
            measured, inside = self._atlas.map(schema.LINE_SLICE), (offsets >= 0) & (offsets < self.size)
            slices = np.where(inside, measured.take(offsets // LINE, mode="clip").astype(np.int16), -1)
        return self.describe(slices)._replace(set=self.sets.locate(offsets))

    def equations(self) -> list[str]:
        """Returns the slice hash and the set index as lines of text, as far as the atlas has them."""
        known = filter(None, (slice_equations(self._atlas), set_equations(self._atlas)))
        return [line for equations in known for line in equations.text()]

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Returns whether each load hits, for near lines of one set that starts empty."""
        return self._atlas.caches[schema.L2_CACHE.name].replay(lines)

    def describe(self, slices: NDArray[np.int16]) -> Location:
        """Returns the locations of these slices, with their partitions and FBPs but no sets."""

        def of_slices(key: schema.MapKey) -> NDArray[np.int16]:
            return labelled(np.append(self._atlas.map(key), -1).astype(np.int16).take, slices)

        unknown = np.full(slices.shape, -1, np.int16)
        return Location(of_slices(schema.SLICE_PARTITION), of_slices(schema.SLICE_FBP), slices, unknown)


def whole_offsets(offsets: ArrayLike) -> NDArray[np.int64]:
    given = np.asarray(offsets)
    if given.size and given.dtype.kind not in "iu":
        raise AtlasError(f"Byte offsets must be whole numbers of up to 64 bits, not {given.dtype}.")
    return given.astype(np.int64, copy=False)
