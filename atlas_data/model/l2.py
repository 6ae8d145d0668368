"""The L2 cache as an atlas knows it: where each address lives."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.cache.slice_hash import SliceHash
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
    """Counted over the whole cache."""
    set: NDArray[np.int16]
    """Counted within the slice."""


class L2:
    def __init__(self, atlas: "Atlas") -> None:
        self._atlas = atlas

    @cached_property
    def hash(self) -> SliceHash | None:
        """The slice hash, which holds for the card; None if the atlas has none."""
        if not self._atlas.knows("l2.slice_hash"):
            return None
        try:
            return SliceHash.from_maps(self._atlas.records["slice_hash"].maps)
        except (KeyError, ValueError) as error:
            raise AtlasError(f"This atlas's slice hash is damaged: {error}") from error

    @cached_property
    def pages(self) -> PageMap | None:
        """The hash on the probed buffer, which holds for that allocation alone."""
        if self.hash is None:
            return None
        return PageMap(
            self.hash, *(self._atlas.map("slice_hash", f"page_{n}") for n in ("key", "phase", "frame"))
        )

    @cached_property
    def sets(self) -> L2Sets:
        return L2Sets(self._atlas)

    @property
    def size(self) -> int:
        """Bytes of the probed buffer that `locate` covers."""
        return self.pages.size if self.pages else len(self._atlas.map("slices", "line_slice")) * LINE

    def locate(self, offsets: ArrayLike) -> Location:
        """Where these byte offsets of the probed buffer live. Without a hash, only one page is known."""
        offsets = whole_offsets(offsets)
        if self.pages:
            slices = self.pages.slices(offsets)
        else:
            measured, inside = self._atlas.map("slices", "line_slice"), (offsets >= 0) & (offsets < self.size)
            slices = np.where(inside, measured.take(offsets // LINE, mode="clip").astype(np.int16), -1)
        return self.describe(slices)._replace(set=self.sets.locate(offsets))

    def equations(self) -> list[str]:
        """The slice hash and the set index, as far as the atlas has them."""
        return [line for form in (self.hash, self.sets.index) if form for line in form.equations()]

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Whether each load hits, for lines of one empty set that are read from their home partition."""
        return policy_named(self._atlas.value("l2.policy"), self._atlas.value("l2.ways")).replay(lines)

    def describe(self, slices: NDArray[np.int16]) -> Location:
        """Adds the partition and FBP of these slices."""

        def of_slices(name: str) -> NDArray[np.int16]:
            return labelled(np.append(self._atlas.map("slices", name), -1).astype(np.int16).take, slices)

        unknown = np.full(slices.shape, -1, np.int16)
        return Location(of_slices("slice_partition"), of_slices("slice_fbp"), slices, unknown)


def whole_offsets(offsets: ArrayLike) -> NDArray[np.int64]:
    given = np.asarray(offsets)
    if given.size and given.dtype.kind not in "iu":
        raise AtlasError(f"Byte offsets must be whole numbers of up to 64 bits, not {given.dtype}.")
    return given.astype(np.int64, copy=False)
