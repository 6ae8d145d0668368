"""Reads a kernel's requests from the compressed chunks of a trace file."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from h5py import h5d, h5z

from gematlas.atlas_data.store.hdf5.limits import RefusedError
from gematlas.atlas_data.store.hdf5.nodes import Node
from gematlas.atlas_data.traces import format as layout
from gematlas.atlas_data.traces.format import CHUNK_REQUESTS, RECORD, TraceError, unpack_chunks
from gematlas.atlas_data.traces.kernel import Numbers, Requests, joined_ranges

_CACHED_CHUNKS = 768
"""About 200 MiB. It covers the chunks that a card's resident blocks are in at one time."""
_MIN_CHUNK_BYTES = 200
"""Deflate packs no chunk into less, so a file's size bounds the work that it can ask for."""
_HELD_CHUNKS, _UNPACKED_TOGETHER = 128, 8
"""They bound what one thread holds beside the cache."""
DAMAGE = (ValueError, KeyError, OSError, RuntimeError, TypeError, OverflowError)
"""What h5py and our own checks raise on a damaged file."""


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise TraceError(f"{path} is refused: {error}.") from error
    except DAMAGE as error:
        raise TraceError(f"{path} is damaged or cut short: {error}.") from error


class Chunks:
    """The file's one large dataset. We unpack its chunks ourselves, so that their size is bounded."""

    def __init__(self, dataset: Node, path: Path) -> None:
        self._dataset, self.path, self._lock = dataset.handle, path, threading.Lock()
        shape = (layout.PLANES, CHUNK_REQUESTS)
        creation = self._dataset.get_create_plist() if isinstance(self._dataset, h5d.DatasetID) else None
        if creation is None or creation.get_layout() != h5d.CHUNKED or creation.get_chunk() != (1, *shape):
            raise ValueError("/requests is not laid out in chunks of requests")
        if creation.get_nfilters() != 1 or creation.get_filter(0)[0] != h5z.FILTER_DEFLATE:
            raise RefusedError("/requests needs other HDF5 filters than gzip")
        if self._dataset.shape[0] * _MIN_CHUNK_BYTES > path.stat().st_size:
            raise ValueError("/requests declares more requests than the file can hold")
        self.requests = self._dataset.shape[0] * CHUNK_REQUESTS
        self._cache: OrderedDict[int, Future[bytes]] = OrderedDict()

    def get(self, numbers: list[int]) -> list[bytes]:
        """Returns unpacked chunks. If several threads want one, the first unpacks it and the others wait."""
        with self._lock:
            missing = {number: Future[bytes]() for number in numbers if number not in self._cache}
            self._cache.update(missing)
            chunks = [self._cache[number] for number in numbers]
            for number in numbers:
                self._cache.move_to_end(number)
            while len(self._cache) > _CACHED_CHUNKS:
                self._cache.popitem(last=False)
        try:
            for start in range(0, len(missing), _UNPACKED_TOGETHER):
                part = list(missing)[start : start + _UNPACKED_TOGETHER]
                for number, records in zip(part, unpack_chunks([*map(self._content, part)]), strict=True):
                    missing[number].set_result(records)
        except BaseException as error:
            for chunk in missing.values():
                if not chunk.done():
                    chunk.set_exception(error)
        return [chunk.result() for chunk in chunks]

    def _content(self, number: int) -> bytes:
        size = self._dataset.get_chunk_info_by_coord((number, 0, 0)).size
        if not 0 < size <= 2 * layout.PLANES * CHUNK_REQUESTS:
            raise ValueError(f"chunk {number} of its requests is absent or too large")
        return bytes(self._dataset.read_direct_chunk((number, 0, 0))[1])


class StoredRequests:
    """A block's requests lie in one or more segments of the file, which are given in the order of blocks."""

    def __init__(
        self, chunks: Chunks, starts: Numbers, counts: Numbers, block_requests: Numbers, instructions: int
    ) -> None:
        self._chunks, self._starts, self._instructions = chunks, starts, instructions
        # A request's *rank* is its place if all were sorted by block.
        self._segment_ranks = np.concatenate([[0], counts.cumsum()])
        self._block_ranks = block_requests.cumsum() - block_requests

    def read(self, blocks: Numbers, starts: Numbers, stops: Numbers) -> Requests:
        ranks = self._block_ranks[blocks]
        segments, lows, highs = _split(ranks + starts, ranks + stops, self._segment_ranks)
        shift = self._starts[segments] - self._segment_ranks[segments]
        first = (lows + shift) // CHUNK_REQUESTS
        spans = (highs + shift - 1) // CHUNK_REQUESTS - first + 1
        chunks = joined_ranges(first, spans)
        lows = np.maximum(np.repeat(lows + shift, spans) - chunks * CHUNK_REQUESTS, 0)
        highs = np.minimum(np.repeat(highs + shift, spans) - chunks * CHUNK_REQUESTS, CHUNK_REQUESTS)
        with damage_named(self._chunks.path):
            requests = self._gather(chunks, lows, highs)
            if len(requests.line) and requests.instruction.max() >= self._instructions:
                raise ValueError("a request names an instruction that its kernel does not have")
        return requests

    def _gather(self, chunks: Numbers, starts: Numbers, stops: Numbers) -> Requests:
        """Joins these parts of chunks, and holds only a few chunks at a time."""
        parts, pieces = defaultdict(list), [b""] * len(chunks)
        spans = zip((starts * RECORD.itemsize).tolist(), (stops * RECORD.itemsize).tolist(), strict=True)
        for at, (number, span) in enumerate(zip(chunks.tolist(), spans, strict=True)):
            parts[number].append((at, *span))
        for first in range(0, len(parts), _HELD_CHUNKS):
            numbers = list(parts)[first : first + _HELD_CHUNKS]
            for number, chunk in zip(numbers, self._chunks.get(numbers), strict=True):
                for at, start, stop in parts[number]:
                    pieces[at] = chunk[start:stop]
        records = np.frombuffer(b"".join(pieces), RECORD)
        return Requests._make(records[name].copy() for name in Requests._fields)


def _split(lows: Numbers, highs: Numbers, borders: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """Cuts ranges at the borders. Returns the interval between borders, start and end of each part."""
    lows, highs = lows[highs > lows], highs[highs > lows]
    first = np.searchsorted(borders, lows, "right") - 1
    spans = np.searchsorted(borders, highs, "left") - first
    intervals = joined_ranges(first, spans)
    starts = np.maximum(np.repeat(lows, spans), borders[intervals])
    return intervals, starts, np.minimum(np.repeat(highs, spans), borders[intervals + 1])
