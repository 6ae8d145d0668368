"""Compresses a launch's events. docs/reference/trace-format.md describes the result."""

import lzma

import numpy as np

from gematlas.atlas_data.traces.instructions.model import WARP_LANES, Events

_COLUMNS = ("<i8", "<i4", "<u4", "<i8", "<i4", "<i8")
"""The type of each field of `Events`."""
_PRESET = 2
"""Its window of 2 MiB holds many warps, which mostly repeat one another."""
_MAX_DECODER_BYTES = 128 << 20


def pack_events(events: Events) -> bytes:
    """One instruction's addresses advance regularly, so the columns that follow are sorted by it."""
    order = np.argsort(events.instruction, kind="stable")
    columns = (
        np.diff(events.warp_starts),
        events.instruction,
        events.mask[order],
        np.diff(events.address[order], prepend=0),
        events.layout[order],
        events.layouts,
    )
    content = b"".join(
        np.asarray(column, kind).tobytes() for column, kind in zip(columns, _COLUMNS, strict=True)
    )
    return lzma.compress(content, preset=_PRESET)


def unpack_events(content: bytes, warps: int, count: int, layouts: int, code: int) -> Events:
    """Takes the sizes that the file declares, with the length of the code. Raises ValueError on damage."""
    lengths = (warps, count, count, count, count, layouts * WARP_LANES)
    starts = np.cumsum([0, *(n * np.dtype(kind).itemsize for n, kind in zip(lengths, _COLUMNS, strict=True))])
    decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ, _MAX_DECODER_BYTES)
    try:
        unpacked = decoder.decompress(content, starts[-1] + 1)
    except lzma.LZMAError as error:
        raise ValueError("its events cannot be unpacked") from error
    if len(unpacked) != starts[-1] or not decoder.eof:
        raise ValueError("its events do not unpack to the size that it declares")
    of_warp, instruction, mask, steps, layout, rows = (
        np.frombuffer(unpacked, kind, length, start)
        for kind, length, start in zip(_COLUMNS, lengths, starts, strict=False)
    )
    address = steps.cumsum()
    ranges = (
        (of_warp, 0, count),
        (instruction, 0, code - 1),
        (mask, 1, 2**32 - 1),
        (layout, -1, layouts - 1),
    )
    for values, low, high in (*ranges, (address, 0, 2**53), (rows, -(2**52), 2**52)):
        if values.size and not low <= int(values.min()) <= int(values.max()) <= high:
            raise ValueError("it holds an event that no kernel can raise")
    if of_warp.sum() != count:
        raise ValueError("its warps do not have the events that it declares")
    place = np.empty(count, np.int64)
    place[np.argsort(instruction, kind="stable")] = np.arange(count)
    return Events(
        np.concatenate([[0], of_warp.cumsum()]),
        instruction.copy(),
        mask[place],
        address[place],
        layout[place],
        rows.reshape(layouts, WARP_LANES).copy(),
    )
