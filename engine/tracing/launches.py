"""Turns the records of one batch of launches into kernels of a trace file."""

import math
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.traces.format import MAX_INSTRUCTIONS, TraceError
from gematlas.atlas_data.traces.instructions.model import INSTRUCTION_BYTES
from gematlas.atlas_data.traces.kernel import Access, Allocation, Launch, Requests
from gematlas.atlas_data.traces.writing import Batch, Segments, TraceWriter, pack_batch
from gematlas.engine.tracing.allocations import TouchedAllocations
from gematlas.engine.tracing.events import EventRecords
from gematlas.engine.tracing.machine_code import MachineCode, demangled
from gematlas.engine.tracing.records import (
    EVENT,
    LANE,
    PAYLOAD,
    PAYLOAD_RECORDS,
    TENSOR_LOAD,
    Field,
    Records,
    payloads,
)
from gematlas.engine.tracing.tensor_copies import Part, TensorCopies
from gematlas.engine.tracing.tensor_maps import stored_tensors

PACKING_THREADS = 8
"""Each holds about 150 MiB while it packs, and more of them gain little."""
_REQUESTS_PER_TICK = 4096
"""They span about 1% of an H100's L2, so the order within a tick matters little."""
_WARP = 32
_REGISTER_UNIT, _SCHEDULERS, _SHARED_UNIT = 256, 4, 128
"""An SM gives out registers to a warp, and shared memory to a block, in these units."""


def resident_blocks(card: Mapping[str, Any], threads: int, registers: int, shared_bytes: int) -> int:
    """How many blocks an SM holds, by the rules of CUDA's occupancy calculator."""
    warps = -(-threads // _WARP)
    limits = [card["blocks_per_sm"], card["threads_per_sm"] // _WARP // warps]
    if registers:
        per_warp = -(-registers * _WARP // _REGISTER_UNIT) * _REGISTER_UNIT
        limits.append(card["registers_per_sm"] // _SCHEDULERS // per_warp * _SCHEDULERS // warps)
    if per_block := -(-(shared_bytes + card["reserved_shared_bytes"]) // _SHARED_UNIT) * _SHARED_UNIT:
        limits.append(card["shared_bytes_per_sm"] // per_block)
    return int(max(min(limits), 1))


class RecordedLaunch:
    """Collects one launch. `report` is the agent's description of it."""

    def __init__(
        self, report: Mapping[str, Any], code: MachineCode, arrays: list[Allocation], allocations: list[range]
    ) -> None:
        self._report, self._code = report, code
        candidates = [[*map(bytes.fromhex, candidate)] for candidate in report["parameters"]]
        self.copies = TensorCopies(
            code, partial(stored_tensors, candidates, allocations), report["proxy_fences"]
        )
        self.segments, self.position = Segments(), 0
        self._touched = TouchedAllocations(arrays)
        self._instructions: dict[int, int] = {}
        self._lock = threading.Lock()

    def pack(self, part: Part, position: int) -> Batch:
        """Several threads may call this at once."""
        records = part.expand()
        lines = Field.LINE.of(records)
        self._touched.add(lines)
        requests = Requests(
            lines,
            Field.SECTORS.of(records).astype(np.uint8),
            Field.USED_LESS_ONE.of(records).astype(np.uint8) + np.uint8(1),
            self._instruction_numbers(records),
            Field.WARP.of(records).astype(np.uint8),
            ((position + np.arange(len(records))) // _REQUESTS_PER_TICK).astype(np.int32),
        )
        return pack_batch(requests, Field.BLOCK.of(records), Field.SM.of(records))

    def _instruction_numbers(self, records: Records) -> NDArray[np.uint16]:
        keys = Field.INSTRUCTION.of(records) * len(Access) + Field.KIND.of(records)
        numbers = np.bincount(keys)
        with self._lock:
            for key in np.flatnonzero(numbers).tolist():
                numbers[key] = self._instructions.setdefault(key, len(self._instructions))
            if len(self._instructions) > MAX_INSTRUCTIONS:
                raise TraceError(f"a kernel ran more than {MAX_INSTRUCTIONS:,} different memory instructions")
        return numbers.astype(np.uint16).take(keys)

    def result(self, overflow: str) -> Launch:
        """`overflow` is the sentence to add if the launch ran out of buffer."""
        report, code = self._report, self._code
        places = [(key // len(Access) * INSTRUCTION_BYTES, key % len(Access)) for key in self._instructions]
        instructions = tuple(
            code.instruction(pc, Access(kind), self.copies.is_estimated(pc)) for pc, kind in places
        )
        notes, missing = [*self.copies.notes()], [*self.copies.missing()]
        if any(item.access in (Access.LOCAL_LOAD, Access.LOCAL_STORE) for item in instructions):
            notes.append(
                "It uses local memory. Those accesses are recorded, but their addresses are assumed."
            )
        if not code.opcodes:
            missing.append(
                "Its machine code could not be read, so cache operators and registers are unknown, and TMA "
                "stores or texture fetches would go unnoticed."
            )
        missing += [f"Its code has {kind}, which raise no callback." for kind in code.unrecorded()]
        missing += [overflow] * bool(report["overflowed"])
        # The patch sets the lowest bit to show that it has reported.
        threads, shared_bytes = math.prod(report["block"]), report["shared_bytes"] & ~1
        return Launch(
            name=demangled(report["name"]),
            grid=tuple(report["grid"]),
            threads=threads,
            resident=resident_blocks(report["card"], threads, code.registers, shared_bytes),
            shared_bytes=shared_bytes,
            instructions=instructions,
            allocations=self._touched.result(),
            cluster=max(math.prod(report["cluster"]), 1),
            notes=tuple(notes),
            missing=tuple(missing),
        )


def write_records(
    pieces: Iterable[bytes],
    launches: list[RecordedLaunch],
    events: EventRecords,
    writer: TraceWriter,
    pool: Executor,
) -> None:
    """Sorts each piece by launch, has the pool compress it, and writes the results in order."""
    pending: deque[tuple[RecordedLaunch, Future[Batch]]] = deque()

    def write_until(left: int) -> None:
        while len(pending) > left:
            launch, packed = pending.popleft()
            writer.add_batch(launch.segments, packed.result())

    for records in _whole_records(pieces):
        kinds = Field.KIND.of(records)
        heads = np.flatnonzero(kinds == TENSOR_LOAD)
        events.add(records, kinds)
        others = (kinds == PAYLOAD) | (kinds == EVENT) | (kinds == LANE)
        words, owners = payloads(records, heads), np.where(others, -1, Field.LAUNCH.of(records))
        for number in np.flatnonzero(np.bincount(owners + 1)[1:]).tolist():
            launch, own = launches[number], owners == number
            for part in launch.copies.parts(records if own.all() else records[own], words[own[heads]]):
                pending.append((launch, pool.submit(launch.pack, part, launch.position)))
                launch.position += part.size
                write_until(PACKING_THREADS)
    write_until(0)


def _whole_records(pieces: Iterable[bytes]) -> Iterable[Records]:
    """Moves a tensor load or an event whose payload runs past the end of its piece into the next one."""
    rest = np.empty((0, 2), np.int64)
    for piece in pieces:
        records = np.frombuffer(piece, np.int64).reshape(-1, 2)
        records = np.concatenate([rest, records]) if len(rest) else records
        tail = max(len(records) - PAYLOAD_RECORDS, 0)
        kinds = Field.KIND.of(records[tail:])
        last = np.arange(len(kinds)) == len(kinds) - 1
        cut = np.flatnonzero((kinds == TENSOR_LOAD) | (kinds == EVENT) & last)
        records, rest = np.split(records, [tail + cut[0] if len(cut) else len(records)])
        yield records
