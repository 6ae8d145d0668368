"""L2's sets in an atlas: the set index, which holds for the card, and the measured map of one allocation."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames, physical_addresses
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.set_index import SetIndex
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.finding import Status
from gematlas.atlas_data.model.hash_maps import read_frames, read_set_index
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
    """The measured sets, with -1 for a line that could not be assigned to one."""
    predicted: Labels
    """The sets that the set index gives, or -1 where it gives none. `measured` is numbered to match."""
    assumed: bool
    """Whether the map comes from a twin with a placeholder set index, and so describes no card."""


class L2Sets:
    def __init__(self, atlas: "Atlas") -> None:
        self._atlas = atlas

    @cached_property
    def index(self) -> SetIndex | None:
        """The set-index function, if held-out conflict tests confirmed it."""
        return self._read(read_set_index) if self._atlas.knows(schema.L2_SET_INDEX) else None

    @cached_property
    def xors(self) -> SetIndex | None:
        """The XOR part of the set index, if only that part was found."""
        return self._read(read_set_index) if self._atlas.knows(schema.L2_INDEX_XORS) else None

    @cached_property
    def frames(self) -> Frames | None:
        hash = self._atlas.l2.hash
        if hash is None or not (self.index or self.xors):
            return None
        return self._read(lambda maps: read_frames(hash, maps))

    def page_frames(self, pages: PageMap) -> Numbers:
        """Returns the physical frame of each page of an allocation; -1 is unknown."""
        return self.frames.identify(pages) if self.frames else np.full(len(pages.keys), -1, np.int64)

    def predict(self, page_frames: Numbers, offsets: Numbers) -> Labels:
        """Returns the sets at these byte offsets of an allocation whose pages have these frames."""
        if (index := self.index) is None:
            return np.full(offsets.shape, -1, np.int16)

        def sets(batch: Numbers) -> Labels:
            addresses = physical_addresses(page_frames, batch)
            return index.sets(addresses) | -(addresses < 0).astype(np.int16)

        return labelled(sets, offsets)

    def locate(self, offsets: Numbers) -> Labels:
        """Returns sets in the probed buffer, from the set index if it applies and otherwise as measured."""
        if self.index and (self.probed_frames >= 0).any():
            return self.predict(self.probed_frames, offsets)
        lines, sets = self._measured_in_probed_buffer
        if not len(lines):
            return np.full(offsets.shape, -1, np.int16)
        at = np.minimum(np.searchsorted(lines, offsets // LINE), len(lines) - 1)
        return np.where(lines[at] == offsets // LINE, sets[at], np.int16(-1))

    @cached_property
    def map(self) -> SetMap | None:
        atlas, hash = self._atlas, self._atlas.l2.hash
        if hash is None or not atlas.has_map(schema.SETS_LINE_SET):
            return None
        offsets = atlas.map(schema.SETS_LINE).astype(np.int64) * LINE
        slices, measured = atlas.map(schema.SETS_LINE_SLICE), atlas.map(schema.SETS_LINE_SET)
        pages = PageMap(hash, atlas.map(schema.SETS_PAGE_KEY), atlas.map(schema.SETS_PAGE_PHASE))
        predicted = self.predict(self.page_frames(pages), offsets)
        conditions = atlas.records[schema.SETS_LINE.probe].conditions
        assumed = schema.L2_SET_INDEX in str(conditions.get("assumed", "")).split(",")
        return SetMap(offsets, slices, _renumbered(slices, measured, predicted), predicted, assumed)

    @cached_property
    def probed_frames(self) -> Numbers:
        """The physical frame of each page of the probed buffer; -1 is unknown."""
        if (pages := self._atlas.l2.pages) is None:
            return np.empty(0, np.int64)
        # A hypothetical hash stores whole frame numbers, because it may be too regular to give them away.
        edited = self._atlas.findings[schema.L2_SLICE_HASH].status is Status.HYPOTHETICAL
        return pages.frames if edited else self.page_frames(pages)

    @cached_property
    def _measured_in_probed_buffer(self) -> tuple[Numbers, Labels]:
        found, records = self.map, self._atlas.records
        if (
            found is None
            or found.assumed
            or not _same_allocation(records[schema.SETS_LINE.probe], records[schema.HASH_TABLE.probe])
        ):
            return np.empty(0, np.int64), np.empty(0, np.int16)
        order = np.argsort(found.offsets)
        return found.offsets[order] // LINE, found.measured[order]

    def _read(self, reader: Callable[[Mapping[str, Array]], T]) -> T:
        try:
            return reader(self._atlas.records[schema.INDEX_DIGIT.probe].maps)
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
