"""The constants of a trace file, and how requests are packed. docs/reference/trace-format.md describes it."""

import zlib
from collections.abc import Sequence
from typing import Any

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
RECORD = np.dtype(list(zip(Requests._fields, ("i8", "u1", "u1", "u2", "u1", "i4"), strict=True)))
"""One unpacked request."""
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
MAX_CODE = 1 << 17
"""Instructions in a kernel that is traced with `--instructions`."""
MAX_EVENTS = 1 << 26
"""In one launch. Its warps, and the lanes of its layouts, are bounded alike."""
MAX_WARP_INSTRUCTIONS = 1 << 28
"""In a launch whose paths are recovered. Accel-Sim takes several hours for so many."""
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


def unpack_chunks(contents: Sequence[bytes]) -> list[bytes]:
    """Returns each chunk as `RECORD`s in the order of issue. Raises ValueError if one is damaged.

    It works on all chunks at once, because threads queue for the interpreter after every NumPy call.
    """
    planes = np.frombuffer(b"".join(map(_inflated, contents)), np.uint8).reshape(-1, PLANES, CHUNK_REQUESTS)
    line, sectors, used, instruction, warp, tick = np.split(
        planes, np.cumsum([*_FIELD_BYTES.values()])[:-1], 1
    )
    lines = _joined(line, np.int64).cumsum(axis=1) & (1 << 8 * _FIELD_BYTES["line"]) - 1
    ticks = _joined(tick, np.int32).cumsum(axis=1, dtype=np.int32)
    ranges = ((lines, 0, MAX_LINE - 1), (sectors, 1, 15), (used, 1, 128), (warp, 0, 31), (ticks, 0, 2**31))
    if any(int(values.min()) < low or int(values.max()) > high for values, low, high in ranges):
        raise ValueError("it holds a request that no kernel can make")
    by_warp, records = np.empty((2, *lines.shape), RECORD)
    by_warp["line"], by_warp["instruction"] = lines, _joined(instruction, np.uint16)
    by_warp["sectors"], by_warp["used"] = sectors[:, 0], used[:, 0]
    places = np.argsort(warp[:, 0], kind="stable") + CHUNK_REQUESTS * np.arange(len(planes))[:, None]
    whole = np.dtype((np.void, RECORD.itemsize))
    records.view(whole).put(places, by_warp.view(whole))
    records["warp"], records["tick"] = warp[:, 0], ticks
    return [chunk.tobytes() for chunk in records]


def _inflated(content: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        unpacked = inflater.decompress(content, PLANES * CHUNK_REQUESTS + 1)
    except zlib.error as error:
        raise ValueError("it cannot be unpacked") from error
    if len(unpacked) != PLANES * CHUNK_REQUESTS or not inflater.eof:
        raise ValueError("it does not unpack to the size that it declares")
    return unpacked


def _joined(planes: NDArray[np.uint8], kind: type[np.integer[Any]]) -> NDArray[Any]:
    """Turns each chunk's planes of first, second and later bytes back into little-endian numbers."""
    numbers = np.zeros((len(planes), CHUNK_REQUESTS, np.dtype(kind).itemsize), np.uint8)
    for byte in range(planes.shape[1]):
        numbers[:, :, byte] = planes[:, byte]
    return numbers.view(kind)[:, :, 0]
