"""Opens a trace file, which is as untrusted as an atlas. Requests stay on the disk until they are read."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5l, h5o, h5z
from numpy.typing import NDArray

from gematlas.atlas_data.store.hdf5.limits import Budget, RefusedError, at_most
from gematlas.atlas_data.store.hdf5.nodes import Node, explore
from gematlas.atlas_data.traces import format as layout
from gematlas.atlas_data.traces.description import Description, launch_of
from gematlas.atlas_data.traces.format import CHUNK_REQUESTS, FORMAT, FORMAT_VERSION, TraceError, unpack_chunk
from gematlas.atlas_data.traces.kernel import Kernel, Numbers, Requests, joined_ranges

_BUNDLED = Path(__file__).parent / "bundled"
_CACHED_CHUNKS = 768
"""About 200 MiB. It covers the chunks that a card's resident blocks are in at one time."""
_MIN_CHUNK_BYTES = 200
"""Deflate packs no chunk into less, so a file's size bounds the work that it can ask for."""
_MAX_ALL_BLOCKS = 1 << 26
"""Of all kernels together. Each takes a few words of memory while the trace is open."""
_DAMAGE = (ValueError, KeyError, OSError, RuntimeError, TypeError, OverflowError)
"""What h5py and our own checks raise on a damaged file."""


@dataclass(frozen=True)
class Trace:
    card: str
    """The name of the card that ran the program."""
    command: tuple[str, ...]
    kernels: tuple[Kernel, ...]
    notes: tuple[str, ...]
    """Sentences on launches that are absent, and on how the program ended if it failed."""


def bundled_traces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.h5"))}


def _path_of(source: str | PathLike[str]) -> Path:
    """A file of that name comes before a bundled trace."""
    path = Path(source)
    return path if path.is_file() else bundled_traces().get(str(source), path)


def is_trace(source: str | PathLike[str]) -> bool:
    """Whether this names a file that is laid out as a trace. It may still be damaged."""
    with suppress(*_DAMAGE):
        if _path_of(source).is_file():
            with _path_of(source).open("rb") as stream, h5py.File(stream, "r") as file:
                return bool(file.id.links.exists(b"requests"))
    return False


@contextmanager
def open_trace(source: str | PathLike[str]) -> Iterator[Trace]:
    """Takes a path, or the name of a bundled trace. Its kernels can be read until the block ends."""
    path = _path_of(source)
    if not path.is_file():
        raise TraceError(
            f"There is no trace file {source}. The bundled traces are: {', '.join(bundled_traces())}."
        )
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise TraceError(f"{path} cannot be read: {error.strerror}.") from error
        with _damage_named(path):
            if stream.read(4) != b"\x89HDF":
                raise TraceError(
                    f"{path} is not a trace: it is not an HDF5 file. `gematlas trace` makes one."
                )
            trace = _read(stack.enter_context(h5py.File(stream, "r")), path)
        yield trace


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise TraceError(f"{path} is refused: {error}.") from error
    except _DAMAGE as error:
        raise TraceError(f"{path} is damaged or cut short: {error}.") from error


def _read(file: h5py.File, path: Path) -> Trace:
    if not file.id.links.exists(b"requests"):
        kind = "an atlas" if file.id.links.exists(b"card") else "another kind of HDF5 file"
        raise TraceError(f"{path} is {kind}, not a trace. `gematlas trace` makes one.")
    index = _child(file, "index")
    if not isinstance(index.handle, h5py.h5g.GroupID):
        raise ValueError("/index is not a group")
    explore(index, Budget())
    description = Description.of(index)
    if description.text("format") != FORMAT:
        raise ValueError("it does not say that it is a trace")
    if (version := description.get("format_version", int)) != FORMAT_VERSION:
        raise TraceError(
            f"{path} has trace format {version}, and this GemAtlas reads {FORMAT_VERSION}. Update it."
        )
    chunks, kernels, blocks, requests = _Chunks(_child(file, "requests"), path), [], 0, 0
    for number in range(description.number("kernels", 0, layout.MAX_KERNELS)):
        kernels.append(_kernel(index[str(number)], chunks))
        blocks, requests = (
            blocks + len(kernels[-1].block_requests),
            requests + kernels[-1].block_requests.sum(),
        )
        at_most(blocks, _MAX_ALL_BLOCKS, "it", "or more blocks")
        if requests > chunks.requests:
            raise ValueError("its kernels name more requests than it holds")
    return Trace(
        description.text("card"), description.texts("command"), tuple(kernels), description.texts("notes")
    )


def _child(file: h5py.File, name: str) -> Node:
    if file.id.links.get_info(name.encode()).type != h5l.TYPE_HARD:
        raise RefusedError(f"/{name} is a link to somewhere else")
    return Node(f"/{name}", h5o.open(file.id, name.encode()))


def _kernel(group: Node, chunks: "_Chunks") -> Kernel:
    launch, stored = launch_of(Description.of(group)), group["segments"]
    if not isinstance(stored.handle, h5d.DatasetID) or (steps := stored.data()) is None:
        raise ValueError(f"{stored.path} is not a table")
    if steps.dtype != np.int64 or steps.shape[1:] != (4,):
        raise ValueError(f"{stored.path} is not a table of four whole numbers")
    rows, blocks = steps.cumsum(axis=0), math.prod(launch.grid)
    block, sm, start, count = rows[np.argsort(rows[:, 0], kind="stable")].T
    ranges = (
        (block, blocks - 1),
        (sm, layout.MAX_SMS - 1),
        (start, chunks.requests),
        (count, chunks.requests),
    )
    if any(
        ((values < 0) | (values > high)).any() for values, high in (*ranges, (start + count, chunks.requests))
    ):
        raise ValueError(f"{stored.path} names blocks, SMs or requests that do not exist")
    block_requests, block_sm = np.zeros(blocks, np.int64), np.full(blocks, -1, np.int64)
    np.add.at(block_requests, block, count)
    block_sm[block] = sm
    source = _StoredRequests(chunks, start, count, block_requests, len(launch.instructions))
    return Kernel(**vars(launch), block_requests=block_requests, block_sm=block_sm, source=source)


class _Chunks:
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
        self.get = lru_cache(_CACHED_CHUNKS)(self._unpack)

    def _unpack(self, number: int) -> Requests:
        with self._lock:
            size = self._dataset.get_chunk_info_by_coord((number, 0, 0)).size
            if not 0 < size <= 2 * layout.PLANES * CHUNK_REQUESTS:
                raise ValueError(f"chunk {number} of its requests is absent or too large")
            _, content = self._dataset.read_direct_chunk((number, 0, 0))
        return unpack_chunk(content)


class _StoredRequests:
    """A block's requests lie in one or more segments of the file, which are given in the order of blocks."""

    def __init__(
        self, chunks: _Chunks, starts: Numbers, counts: Numbers, block_requests: Numbers, instructions: int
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
        with _damage_named(self._chunks.path):
            requests = self._gather(chunks, lows, highs - lows)
            if len(requests.line) and requests.instruction.max() >= self._instructions:
                raise ValueError("a request names an instruction that its kernel does not have")
        return requests

    def _gather(self, chunks: Numbers, starts: Numbers, counts: Numbers) -> Requests:
        """Copies these parts of chunks into one array for each field, unpacking each chunk once."""
        targets, order = counts.cumsum() - counts, np.argsort(chunks, kind="stable")
        kinds = (np.int64, np.uint8, np.uint8, np.uint16, np.uint8, np.int32)
        joined: list[NDArray[Any]] = [np.empty(counts.sum(), kind) for kind in kinds]
        for low, high in pairwise([*np.flatnonzero(np.diff(chunks[order], prepend=-1)).tolist(), len(order)]):
            parts = order[low:high]
            source: Numbers | slice
            target: Numbers | slice
            if len(parts) == 1:
                source, target = (
                    slice(at[parts[0]], at[parts[0]] + counts[parts[0]]) for at in (starts, targets)
                )
            else:
                source, target = (joined_ranges(at[parts], counts[parts]) for at in (starts, targets))
            chunk: Sequence[Any] = self._chunks.get(int(chunks[parts[0]]))
            for field, values in zip(joined, chunk, strict=True):
                field[target] = values[source]
        return Requests._make(joined)


def _split(lows: Numbers, highs: Numbers, borders: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """Cuts ranges at the borders. Returns the interval between borders, start and end of each part."""
    lows, highs = lows[highs > lows], highs[highs > lows]
    first = np.searchsorted(borders, lows, "right") - 1
    spans = np.searchsorted(borders, highs, "left") - first
    intervals = joined_ranges(first, spans)
    starts = np.maximum(np.repeat(lows, spans), borders[intervals])
    return intervals, starts, np.minimum(np.repeat(highs, spans), borders[intervals + 1])
