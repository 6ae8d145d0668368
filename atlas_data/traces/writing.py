"""Writes a trace file as the requests arrive, without ever holding a whole kernel."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.traces.format import CHUNK_REQUESTS, FORMAT, FORMAT_VERSION, PLANES, pack_chunk
from gematlas.atlas_data.traces.instructions.model import Counters, Recording, SassInstruction
from gematlas.atlas_data.traces.instructions.packing import pack_events
from gematlas.atlas_data.traces.kernel import Launch, Numbers, Requests

_TABLE_CHUNK_ROWS = 1 << 18


class Batch(NamedTuple):
    """Consecutive requests of a launch, sorted by block and compressed."""

    chunks: list[bytes]
    blocks: Numbers
    counts: Numbers
    sms: Numbers


def pack_batch(requests: Requests, blocks: Numbers, sms: Numbers) -> Batch:
    """Takes requests in the order in which they were made. Several threads may pack at once."""
    # Sorting one number that ends in the position is several times as fast as a stable argsort.
    keys = blocks << 32 | np.arange(len(blocks))
    keys.sort()
    order = keys & 0xFFFFFFFF
    starts = np.flatnonzero(np.diff(keys >> 32, prepend=-1))
    chunks = [
        pack_chunk(Requests._make(values.take(order[at : at + CHUNK_REQUESTS]) for values in requests))
        for at in range(0, len(order), CHUNK_REQUESTS)
    ]
    return Batch(chunks, keys[starts] >> 32, np.diff(starts, append=len(order)), sms[order[starts]])


@dataclass
class Segments:
    """Where one launch's requests have gone so far: rows of block, SM, first request and count."""

    rows: list[Numbers] = field(default_factory=lambda: [np.empty((0, 4), np.int64)])

    @property
    def requests(self) -> int:
        return sum(int(rows[:, 3].sum()) for rows in self.rows)


class TraceWriter:
    """The file is whole once `close` has returned. Methods raise OSError, and are not thread-safe."""

    def __init__(self, path: Path) -> None:
        self._stream = path.open("w+b")
        self._file = h5py.File(self._stream, "w", libver=("v110", "v110"))
        self._file.attrs.update(format=np.bytes_(FORMAT), format_version=FORMAT_VERSION)
        chunk = (PLANES, CHUNK_REQUESTS)
        self._requests = self._file.create_dataset(
            "requests", (0, *chunk), np.uint8, maxshape=(None, *chunk), chunks=(1, *chunk), compression="gzip"
        )
        self._index = self._file.create_group("index")
        self._chunks = 0
        self._codes: dict[tuple[SassInstruction, ...], int] = {}
        self.kernels = 0

    def add_batch(self, segments: Segments, batch: Batch) -> None:
        starts = self._chunks * CHUNK_REQUESTS + np.cumsum(batch.counts) - batch.counts
        segments.rows.append(np.stack([batch.blocks, batch.sms, starts, batch.counts], axis=1))
        self._requests.resize(self._chunks + len(batch.chunks), axis=0)
        for content in batch.chunks:
            self._requests.id.write_direct_chunk((self._chunks, 0, 0), content)
            self._chunks += 1

    def add_kernel(self, launch: Launch, segments: Segments) -> None:
        group = self._index.create_group(str(self.kernels))
        description = {name: getattr(launch, name) for name in Launch.__dataclass_fields__}
        description["instructions"] = [asdict(instruction) for instruction in launch.instructions]
        description["allocations"] = [asdict(allocation) for allocation in launch.allocations]
        if pages := launch.pages:
            places = {"virtual": pages.virtual.tolist(), "physical": pages.physical.tolist()}
            description["pages"] = {"card_identity": pages.card_identity, **places}
        _write_json(group, description)
        # Differences between rows are small and regular, so they compress to next to nothing.
        _write_table(group, "segments", np.diff(np.concatenate(segments.rows), axis=0, prepend=0))
        self.kernels += 1

    def add_recording(self, kernel: int, recording: Recording) -> None:
        if recording.code not in self._codes:
            number = self._codes[recording.code] = len(self._codes)
            _write_json(self._file.create_group(f"code/{number}"), {"instructions": recording.code})
        group, events = self._file.create_group(f"recordings/{kernel}"), recording.events()
        fields = {name: getattr(recording, name) for name in ("architecture", "block", "registers", "label")}
        sizes = {"events": len(events.instruction), "layouts": len(events.layouts)}
        _write_json(group, {**fields, **sizes, "code": self._codes[recording.code]})
        group.create_dataset("events", data=np.frombuffer(pack_events(events), np.uint8))
        if recording.counters and recording.executions is not None:
            self.add_counters(kernel, recording.counters, recording.executions)

    def add_counters(self, kernel: int, counters: Counters, executions: Numbers) -> None:
        group = self._file.create_group(f"recordings/{kernel}/counters")
        _write_json(group, {**counters._asdict(), "executions": executions.tolist()})

    def close(self, description: Mapping[str, Any]) -> None:
        with self._stream, self._file:
            stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "kernels": self.kernels}
            _write_json(self._index, {**stamp, **description})


def _write_json(group: h5py.Group, document: Mapping[str, Any]) -> None:
    _write_table(group, "description", np.frombuffer(json.dumps(document).encode(), np.uint8))


def _write_table(group: h5py.Group, name: str, table: NDArray[Any]) -> None:
    """Compression also puts every byte under a checksum."""
    if len(table):
        chunks = (min(len(table), _TABLE_CHUNK_ROWS), *table.shape[1:])
        group.create_dataset(name, data=table, chunks=chunks, shuffle=True, compression="gzip")
    else:
        group.create_dataset(name, data=table)
