"""What an atlas knows of L2's sets: a closed form for the card, and a measured map of one allocation."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames, physical_addresses
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.set_index import SetIndex
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.batches import labelled
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.units import LINE

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas

T = TypeVar("T")
Numbers = NDArray[np.int64]
Labels = NDArray[np.int16]


class SetMap(NamedTuple):
    """Every line of a few slices, over the start of the buffer that the `sets` probe ran on."""

    offsets: Numbers
    slices: Labels
    measured: Labels
    """-1 for a line that could not be sorted."""
    predicted: Labels
    """By the closed form, and -1 where that is silent. `measured` takes its numbers."""
    assumed: bool
    """The map is of a twin whose set index is a stand-in, so it says nothing of any card."""


class L2Sets:
    def __init__(self, atlas: "Atlas") -> None:
        self._atlas = atlas

    @cached_property
    def index(self) -> SetIndex | None:
        """The set-index function, if it held on fresh conflict tests."""
        return self._read(SetIndex.from_maps) if self._atlas.knows("l2.set_index") else None

    @cached_property
    def xors(self) -> SetIndex | None:
        """The part of the function that holds, where the whole was not found."""
        return self._read(SetIndex.from_maps) if self._atlas.knows("l2.set_index.xors") else None

    @cached_property
    def frames(self) -> Frames | None:
        hash = self._atlas.l2.hash
        if hash is None or not (self.index or self.xors):
            return None
        return self._read(lambda maps: Frames.from_maps(hash, maps))

    def page_frames(self, pages: PageMap) -> Numbers:
        """The physical frame of each page of an allocation; -1 is unknown."""
        return self.frames.identify(pages) if self.frames else np.full(len(pages.keys), -1, np.int64)

    def predict(self, page_frames: Numbers, offsets: Numbers) -> Labels:
        """The sets at these byte offsets of an allocation whose pages have these frames."""
        if (index := self.index) is None:
            return np.full(offsets.shape, -1, np.int16)

        def sets(batch: Numbers) -> Labels:
            addresses = physical_addresses(page_frames, batch)
            return index.sets(addresses) | -(addresses < 0).astype(np.int16)

        return labelled(sets, offsets)

    def locate(self, offsets: Numbers) -> Labels:
        """Sets in the probed buffer: by the closed form if that reaches it, or else as measured."""
        if self.index and (self._probed_frames >= 0).any():
            return self.predict(self._probed_frames, offsets)
        lines, sets = self._measured_in_probed_buffer
        if not len(lines):
            return np.full(offsets.shape, -1, np.int16)
        at = np.minimum(np.searchsorted(lines, offsets // LINE), len(lines) - 1)
        return np.where(lines[at] == offsets // LINE, sets[at], np.int16(-1))

    @cached_property
    def map(self) -> SetMap | None:
        atlas, hash = self._atlas, self._atlas.l2.hash
        if hash is None or not atlas.has_map("sets", "line_set"):
            return None
        offsets = atlas.map("sets", "line").astype(np.int64) * LINE
        slices, measured = atlas.map("sets", "line_slice"), atlas.map("sets", "line_set")
        pages = PageMap(hash, atlas.map("sets", "page_key"), atlas.map("sets", "page_phase"))
        predicted = self.predict(self.page_frames(pages), offsets)
        assumed = "l2.set_index" in str(atlas.records["sets"].conditions.get("assumed", "")).split(",")
        return SetMap(offsets, slices, _renumbered(slices, measured, predicted), predicted, assumed)

    @cached_property
    def _probed_frames(self) -> Numbers:
        pages = self._atlas.l2.pages
        return self.page_frames(pages) if pages else np.empty(0, np.int64)

    @cached_property
    def _measured_in_probed_buffer(self) -> tuple[Numbers, Labels]:
        found, records = self.map, self._atlas.records
        if found is None or found.assumed or not _same_allocation(records["sets"], records["slice_hash"]):
            return np.empty(0, np.int64), np.empty(0, np.int16)
        order = np.argsort(found.offsets)
        return found.offsets[order] // LINE, found.measured[order]

    def _read(self, reader: Callable[[Mapping[str, Array]], T]) -> T:
        try:
            return reader(self._atlas.records["set_index"].maps)
        except (KeyError, ValueError, TypeError) as error:
            raise AtlasError(f"This atlas's set index is damaged: {error}") from error


def _same_allocation(one: Record, other: Record) -> bool:
    return one.conditions.get("allocation") == other.conditions.get("allocation")


def _renumbered(slices: Labels, measured: Labels, predicted: Labels) -> Labels:
    """Gives each measured set the number that most of its lines have in the prediction."""
    renumbered = measured.copy()
    for slice_ in np.unique(slices):
        own = (slices == slice_) & (measured >= 0)
        both = own & (predicted >= 0)
        if both.any():
            votes = np.zeros((measured.max() + 1, predicted.max() + 1), np.int64)
            np.add.at(votes, (measured[both], predicted[both]), 1)
            renumbered[own] = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)[measured[own]]
    return renumbered
