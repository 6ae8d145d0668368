"""Carries an atlas's slice hash over to live memory, by timing a few lines of each page."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.formats.cuda_page_map import packed_page_map
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.l2 import Location, whole_offsets
from gematlas.atlas_data.store.atlas_files import load
from gematlas.atlas_data.util.errors import AtlasError, GemAtlasError
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.device import Buffer, Device
from gematlas.engine.devices.opening import open_device
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.labelling import Labeller
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fit_pages, follow_run, label_part

_WARM_UP_BYTES = 16 * PAGE


class MappingError(GemAtlasError):
    """An array cannot be mapped."""


def known_hash(atlas: Atlas) -> SliceHash:
    if atlas.l2.hash is None:
        raise InconclusiveError("it needs the slice hash, which this atlas lacks")
    return atlas.l2.hash


def buffer_pages(context: ProbeContext) -> PageMap:
    """Returns the page map of the context's buffer. It is timed, unless the hash was found on this buffer."""

    def find() -> PageMap:
        hash = known_hash(context.atlas)
        if (
            context.atlas.l2.pages
            and context.atlas.records["slice_hash"].conditions.get("allocation") == context.allocation
        ):
            return context.atlas.l2.pages
        classes = Labeller(context.device, context.atlas, context.buffer).anchor_classes()
        pages = fit_pages(hash, context.atlas.map(schema.SLICE_CLASS), classes)
        if (pages.keys < 0).all():
            raise InconclusiveError("the timings of this buffer match the atlas's slice hash on no page")
        return follow_run(pages)[0]

    return context.kept("page map", find)


@dataclass(frozen=True, eq=False)
class BufferMap:
    """Where the bytes of one array live. It holds for as long as that array's memory stays allocated."""

    atlas: Atlas
    _origin: int
    """The offset of the array's first element from the start of the first page that the array touches."""
    _extent: range
    _first_whole_page: int
    whole_pages: PageMap
    _ends: dict[int, NDArray[np.int16]]
    """The slice of each line of the pages that the array fills only in part."""
    _owner: Any

    def locate(self, offsets: ArrayLike) -> Location:
        """Locates byte offsets from the array's first element. Unknown places and those outside it are -1."""
        places = whole_offsets(offsets) + self._origin
        slices = self.whole_pages.slices(places - self._first_whole_page * PAGE)
        for page, labels in self._ends.items():
            inside = (places // PAGE == page) & (places >= self._extent.start) & (places < self._extent.stop)
            slices = np.where(inside, labels[places % PAGE // LINE], slices)
        sets = self.atlas.l2.sets.predict(self._frames, places - self._first_whole_page * PAGE)
        return self.atlas.l2.describe(slices)._replace(set=sets)

    def page_map(self) -> NDArray[np.int64]:
        """Returns the table that the `cuda-header` export takes. `cupy.asarray` copies it to the card."""
        return packed_page_map(self.atlas, self._origin, self._extent, self.whole_pages, self._ends)

    @cached_property
    def _frames(self) -> NDArray[np.int64]:
        return self.atlas.l2.sets.page_frames(self.whole_pages)


def map_buffer(array: Any, atlas: Atlas | str | PathLike[str]) -> BufferMap:
    """Finds where a live CuPy array or PyTorch tensor lies in L2, leaving its contents as they are.

    It times at most 64 lines of each 2 MiB page, all inside the array, and raises if another process
    keeps using the card. The atlas must come from this very card.
    """
    atlas = atlas if isinstance(atlas, Atlas) else load(atlas)
    first, extent = array_extent(array)
    index = array.device.index if _is_tensor(array) else array.device.id
    base = extent.start // PAGE * PAGE
    buffer = Buffer(base, extent.stop - base, array)
    return map_extent(open_device(f"cuda:{index}"), atlas, buffer, extent.start - base, first - base)


def _is_tensor(array: Any) -> bool:
    """PyTorch's own CUDA array interface refuses tensors that need a gradient, so we do not use it."""
    return hasattr(array, "data_ptr") and hasattr(array, "is_cuda")


def array_extent(array: Any) -> tuple[int, range]:
    """Returns the address of the array's first element, and the range of addresses that it spans."""
    if _is_tensor(array):
        if not array.is_cuda:
            raise MappingError(f"The tensor is on the device {array.device}. Move it to the card first.")
        first, element = array.data_ptr(), array.element_size()
        strides = [stride * element for stride in array.stride()]
    elif hasattr(array, "__cuda_array_interface__") and hasattr(getattr(array, "device", None), "id"):
        first, element, strides = array.__cuda_array_interface__["data"][0], array.itemsize, array.strides
    else:
        kind = f"{type(array).__module__}.{type(array).__name__}"
        raise MappingError(f"map_buffer takes a CuPy array or a PyTorch tensor, not a {kind}.")
    if not all(array.shape):
        raise MappingError("The array is empty, so there is nothing to map.")
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return first, range(first + below, first + above + element)


def map_extent(device: Device, atlas: Atlas, buffer: Buffer, start: int, origin: int) -> BufferMap:
    """Maps a page-aligned buffer from offset `start` to its end, and touches no line before that."""
    if atlas.card.identity != device.card.identity:
        raise AtlasError(
            f"This is the atlas of another card ({atlas.card.title}, {atlas.card.identity}) than the array's "
            f"{device.card.title} ({device.card.identity}). Even cards of one model differ in their timings: "
            "run `gematlas probe slice_hash -o FILE` on this one."
        )
    atlas.value(schema.L2_SLICE_HASH)  # Raises, with the reason, if there is none.
    context = ProbeContext(device, atlas)
    context.buffer = device.allocate(_WARM_UP_BYTES)
    context.warm_up()
    return context.undisturbed(lambda: _time_extent(device, atlas, buffer, start, origin))


def _time_extent(device: Device, atlas: Atlas, buffer: Buffer, start: int, origin: int) -> BufferMap:
    hash, slice_class = known_hash(atlas), atlas.map(schema.SLICE_CLASS)
    labeller = Labeller(device, atlas, buffer)
    whole = range(-(-start // PAGE), buffer.size // PAGE)
    pages = fit_pages(hash, slice_class, labeller.anchor_classes(whole))
    ends = {}
    for page in {start // PAGE, (buffer.size - 1) // PAGE}.difference(whole):
        low, high = max(start - page * PAGE, 0), min(buffer.size - page * PAGE, PAGE)
        anchors, lines = anchor_lines(low, high), np.arange(low // LINE * LINE, high, LINE)
        ends[page] = np.full(PAGE // LINE, -1, np.int16)
        classes = labeller.classes(page * PAGE + anchors)
        ends[page][lines // LINE] = label_part(hash, slice_class, anchors, classes, lines)
    if len(whole) and (pages.keys < 0).all():
        raise MappingError(
            "No page of the array has the latencies that the atlas predicts. Is it in ordinary device "
            "memory, and is the card idle and at the clocks at which it was probed?"
        )
    return BufferMap(atlas, origin, range(start, buffer.size), whole.start, pages, ends, buffer.owner)
