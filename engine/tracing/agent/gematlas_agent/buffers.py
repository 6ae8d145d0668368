"""The device memory into which traced kernels write their records."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from ctypes import Structure, c_size_t, c_uint32, c_uint64, c_void_p

from .sanitizer import Sanitizer, SanitizerError

RECORD_BYTES = 16
MAX_LAUNCHES = 1024
"""That share one buffer. A record has ten bits for its launch."""
PIECE_BYTES = 16 << 20
"""Records leave the card in pieces of this size, which bounds the host memory that tracing takes."""
_MIN_BUFFER_BYTES = 1 << 20
_RECENT_LAYOUTS = 4096


class Log(Structure):
    """As in kernels/trace_records.cu."""

    _fields_ = (
        ("count", c_uint64),
        ("records", c_uint64),
        ("capacity", c_uint64),
        ("first_pc", c_uint64),
        ("grid_id", c_uint64),
        ("earlier", c_uint64),
        ("layouts", c_uint64),
        ("launch", c_uint32),
        ("overflowed", c_uint32),
        ("shared_bytes", c_uint32),
        ("proxy_fences", c_uint32),
    )


class Header(Structure):
    """What stands in the buffer before the records."""

    _fields_ = (
        ("count", c_uint64),
        ("padding", c_uint64),
        ("layouts", c_uint64 * _RECENT_LAYOUTS),
        ("logs", Log * MAX_LAUNCHES),
    )


class Staging:
    """Pinned host memory, which is all that the Sanitizer API copies to and from. One for each context."""

    def __init__(self, sanitizer: Sanitizer, context: int) -> None:
        self.header = Header.from_address(sanitizer.allocate("AllocHost", context, ctypes.sizeof(Header)))
        self.piece = sanitizer.allocate("AllocHost", context, PIECE_BYTES)


class RecordBuffer:
    """Lasts for one launch or one graph, so that it never takes memory that the program goes on to need."""

    def __init__(self, sanitizer: Sanitizer, context: int, stream: int, staging: Staging, size: int) -> None:
        self._sanitizer, self._context, self._stream = sanitizer, context, c_void_p(stream)
        self._staging, self.header = staging, staging.header
        while True:
            try:
                self._start = sanitizer.allocate("Alloc", context, ctypes.sizeof(Header) + size)
                break
            except SanitizerError:
                size //= 2
                if size < _MIN_BUFFER_BYTES:
                    raise
        self.size, self._records = size, self._start + ctypes.sizeof(Header)
        self.latest_log: dict[int, int] = {}
        """By function: the address that its callbacks are to be given."""
        ctypes.memset(ctypes.addressof(self.header), 0, Header.logs.offset)
        self._upload(0, Header.logs.offset)

    def add_log(self, launch: int, function: int, first_pc: int, grid_id: int, events: bool) -> None:
        capacity, earlier = self.size // RECORD_BYTES, self.latest_log.get(function, 0)
        layouts = self._start + Header.layouts.offset if events else 0
        self.header.logs[launch] = Log(
            self._start, self._records, capacity, first_pc, grid_id, earlier, layouts, launch
        )
        offset = Header.logs.offset + launch * ctypes.sizeof(Log)
        self._upload(offset, ctypes.sizeof(Log))
        self.latest_log[function] = self._start + offset

    def finish(self) -> int:
        """Waits for the kernels, reads the header, and returns how many records there are."""
        try:
            self._sanitizer.call("StreamSynchronize", self._stream)
        except SanitizerError as error:
            raise SanitizerError("a kernel failed on the card") from error
        self._download(ctypes.addressof(self.header), self._start, ctypes.sizeof(Header))
        return min(int(self.header.count), self.size // RECORD_BYTES)

    def pieces(self, records: int) -> Iterator[memoryview]:
        """Each piece is overwritten by the next."""
        for offset in range(0, records * RECORD_BYTES, PIECE_BYTES):
            size = min(PIECE_BYTES, records * RECORD_BYTES - offset)
            self._download(self._staging.piece, self._records + offset, size)
            yield memoryview((ctypes.c_ubyte * size).from_address(self._staging.piece)).cast("B")

    def free(self) -> None:
        self._sanitizer.call("Free", c_void_p(self._context), c_void_p(self._start))

    def _upload(self, offset: int, size: int) -> None:
        target, source = c_void_p(self._start + offset), c_void_p(ctypes.addressof(self.header) + offset)
        self._sanitizer.call("MemcpyHostToDeviceAsync", target, source, c_size_t(size), self._stream)

    def _download(self, target: int, source: int, size: int) -> None:
        self._sanitizer.call(
            "MemcpyDeviceToHost", c_void_p(target), c_void_p(source), c_size_t(size), self._stream
        )
