"""The constants of a trace file, and how requests are packed. docs/reference/trace-format.md describes it."""

import zlib

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.traces.kernel import Requests
from gematlas.atlas_data.util.errors import GemAtlasError

FORMAT = "gematlas-trace"
FORMAT_VERSION = 1

CHUNK_REQUESTS = 1 << 14
"""Small enough that a reader can keep a chunk unpacked for each resident block."""
_FIELD_BYTES = {"line": 6, "sectors": 1, "used": 1, "instruction": 2, "warp": 1, "tick": 4}
PLANES = sum(_FIELD_BYTES.values())
_DEFLATE_LEVEL = 4
"""The lowest that follows long repeats well. Higher ones take several times as long on the warps' order."""

# Limits. A later version may raise one, but never lower it.
MAX_KERNELS = 2000
MAX_BLOCKS = 1 << 25
"""In one launch. The tracer's records have 25 bits for the block."""
MAX_INSTRUCTIONS = 1 << 16
MAX_ALLOCATIONS = 1 << 16
MAX_LINE = 1 << 42
MAX_SMS = 512
MAX_DESCRIPTION_BYTES = 16 << 20


class TraceError(GemAtlasError):
    """A trace cannot be made, written or read."""


def pack_chunk(requests: Requests) -> bytes:
    """Compresses up to CHUNK_REQUESTS requests, padded by repeating the last.

    Warps interleave at random, but each one's own addresses are regular. So the fields that describe an
    access are stored grouped by warp, and the `warp` field says how to interleave them again.
    """
    padding = (0, CHUNK_REQUESTS - len(requests.line))
    fields = requests._asdict()
    if padding[1]:
        fields = {name: np.pad(values, padding, "edge") for name, values in fields.items()}
    by_warp = np.argsort(fields["warp"], kind="stable")
    for name in ("line", "sectors", "used", "instruction"):
        fields[name] = fields[name][by_warp]
    for name in ("line", "tick"):
        fields[name] = np.diff(fields[name], prepend=fields[name].dtype.type(0))
    planes = [
        fields[name].view(np.uint8).reshape(CHUNK_REQUESTS, -1).T[:n] for name, n in _FIELD_BYTES.items()
    ]
    return zlib.compress(np.ascontiguousarray(np.concatenate(planes)).data, _DEFLATE_LEVEL)


def unpack_chunk(content: bytes) -> Requests:
    """Raises ValueError if the chunk is damaged."""
    inflater = zlib.decompressobj()
    try:
        unpacked = inflater.decompress(content, PLANES * CHUNK_REQUESTS + 1)
    except zlib.error as error:
        raise ValueError("it cannot be unpacked") from error
    if len(unpacked) != PLANES * CHUNK_REQUESTS or not inflater.eof:
        raise ValueError("it does not unpack to the size that it declares")
    planes = np.frombuffer(unpacked, np.uint8).reshape(PLANES, CHUNK_REQUESTS)
    line, sectors, used, instruction, warp, tick = np.split(planes, np.cumsum([*_FIELD_BYTES.values()])[:-1])
    in_order = np.empty(CHUNK_REQUESTS, np.intp)
    in_order[np.argsort(warp[0], kind="stable")] = np.arange(CHUNK_REQUESTS)
    lines = _joined(line, 8).view(np.int64).cumsum() & (1 << 8 * len(line)) - 1
    requests = Requests(
        lines.take(in_order),
        sectors[0].take(in_order),
        used[0].take(in_order),
        _joined(instruction, 2).view(np.uint16).take(in_order),
        warp[0].copy(),
        _joined(tick, 4).view(np.int32).cumsum(dtype=np.int32),
    )
    ranges = (
        (lines, 0, MAX_LINE - 1),
        (sectors, 1, 15),
        (used, 1, 128),
        (warp, 0, 31),
        (requests.tick, 0, 2**31),
    )
    if any(int(values.min()) < low or int(values.max()) > high for values, low, high in ranges):
        raise ValueError("it holds a request that no kernel can make")
    return requests


def _joined(planes: NDArray[np.uint8], width: int) -> NDArray[np.uint8]:
    """Turns planes of first, second and later bytes back into little-endian numbers of `width` bytes."""
    numbers = np.zeros((CHUNK_REQUESTS, width), np.uint8)
    for byte, plane in enumerate(planes):
        numbers[:, byte] = plane
    return numbers.reshape(-1)
