"""Opens a trace file, which is as untrusted as an atlas. Requests stay on the disk until they are read."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5l, h5o

from gematlas.atlas_data.store.hdf5.limits import Budget, RefusedError, at_most
from gematlas.atlas_data.store.hdf5.nodes import Node, explore
from gematlas.atlas_data.traces import format as layout
from gematlas.atlas_data.traces.chunks import DAMAGE, Chunks, StoredRequests, damage_named
from gematlas.atlas_data.traces.description import Description, launch_of
from gematlas.atlas_data.traces.format import FORMAT, FORMAT_VERSION, TraceError
from gematlas.atlas_data.traces.instructions.reading import Recordings
from gematlas.atlas_data.traces.kernel import Kernel

_BUNDLED = Path(__file__).parent / "bundled"
_MAX_ALL_BLOCKS = 1 << 26
"""Of all kernels together. Each takes a few words of memory while the trace is open."""


@dataclass(frozen=True)
class Trace:
    card: str
    """The name of the card that ran the program."""
    command: tuple[str, ...]
    kernels: tuple[Kernel, ...]
    notes: tuple[str, ...]
    """Sentences on launches that are absent, and on how the program ended if it failed."""
    card_identity: str = ""
    """As in the card's atlas. It is empty if the file does not say."""
    libraries: tuple[str, ...] = ()
    """Those that the program had imported, each with its version, as in `triton 3.6.0`."""


def bundled_traces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.h5"))}


def _path_of(source: str | PathLike[str]) -> Path:
    """A file of that name comes before a bundled trace."""
    path = Path(source)
    return path if path.is_file() else bundled_traces().get(str(source), path)


def is_trace(source: str | PathLike[str]) -> bool:
    """Whether this names a file that is laid out as a trace. It may still be damaged."""
    with suppress(*DAMAGE):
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
        with damage_named(path):
            if stream.read(4) != b"\x89HDF":
                raise TraceError(
                    f"{path} is not a trace: it is not an HDF5 file. `gematlas trace` makes one."
                )
            trace = _read(stack.enter_context(h5py.File(stream, "r")), path)
        yield trace


def _read(file: h5py.File, path: Path) -> Trace:
    if not file.id.links.exists(b"requests"):
        kind = "an atlas" if file.id.links.exists(b"card") else "another kind of HDF5 file"
        raise TraceError(f"{path} is {kind}, not a trace. `gematlas trace` makes one.")
    index = _group(file, "index")
    description = Description.of(index)
    if description.text("format") != FORMAT:
        raise ValueError("it does not say that it is a trace")
    if (version := description.get("format_version", int)) != FORMAT_VERSION:
        raise TraceError(
            f"{path} has trace format {version}, and this GemAtlas reads {FORMAT_VERSION}. Update it."
        )
    chunks, kernels, blocks, requests = Chunks(_child(file, "requests"), path), [], 0, 0
    for number in range(description.number("kernels", 0, layout.MAX_KERNELS)):
        kernels.append(_kernel(index[str(number)], chunks))
        blocks, requests = (
            blocks + len(kernels[-1].block_requests),
            requests + kernels[-1].block_requests.sum(),
        )
        at_most(blocks, _MAX_ALL_BLOCKS, "it", "or more blocks")
        if requests > chunks.requests:
            raise ValueError("its kernels name more requests than it holds")
    if file.id.links.exists(b"recordings"):
        recordings = Recordings(_group(file, "recordings"), _group(file, "code"), path)
        kernels = [replace(one, recording=recordings.of(number, one)) for number, one in enumerate(kernels)]
    return Trace(
        description.text("card"),
        description.texts("command"),
        tuple(kernels),
        description.texts("notes"),
        description.text("card_identity") if description.has("card_identity") else "",
        description.texts("libraries") if description.has("libraries") else (),
    )


def _group(file: h5py.File, name: str) -> Node:
    group = _child(file, name)
    if not isinstance(group.handle, h5py.h5g.GroupID):
        raise ValueError(f"/{name} is not a group")
    explore(group, Budget())
    return group


def _child(file: h5py.File, name: str) -> Node:
    if file.id.links.get_info(name.encode()).type != h5l.TYPE_HARD:
        raise RefusedError(f"/{name} is a link to somewhere else")
    return Node(f"/{name}", h5o.open(file.id, name.encode()))


def _kernel(group: Node, chunks: Chunks) -> Kernel:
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
    source = StoredRequests(chunks, start, count, block_requests, len(launch.instructions))
    return Kernel(**vars(launch), block_requests=block_requests, block_sm=block_sm, source=source)
