"""Microbenchmarks of launches and of the memory system."""

from functools import partial

import numpy as np

from gematlas.atlas_data.util.units import KIB, MIB
from gematlas.engine.workloads.case import Case, Expected, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.workload import Group, Workload

_THREADS = 256
_VECTOR = 16
_ROUND = 4 * _THREADS * _VECTOR
"""The bytes that a block of `stream_read` has in flight."""


def _empty(blocks: int, threads: int, launches: int, draws: Draws) -> Case:
    return Case({}, [launch("empty", blocks, threads)] * launches, {}, 0, 0)


def _read(size: int, blocks: int, rounds: int, draws: Draws) -> Case:
    """Builds a streaming read. Blocks beyond those that `size` needs read the same data again."""
    shares = size // (rounds * _ROUND)
    data = draws.words((shares, rounds * _ROUND // 4)) & ~np.uint32(1)
    planted = draws.below(shares, data.shape[1])
    data[np.arange(shares), planted] |= 1
    finders = np.resize(planted // 4 % _THREADS + 1, blocks)
    mask = size // _VECTOR - 1 if blocks > shares else 2**32 - 1
    return Case(
        {"data": data, "found": np.zeros(blocks, np.int32)},
        [launch("stream_read", blocks, _THREADS, "data", "found", rounds, np.uint32(mask))],
        {"found": Expected(finders)},
        size,
        finders.nbytes,
    )


def _write(size: int, draws: Draws) -> Case:
    values = np.arange(size // _VECTOR, dtype=np.uint32).repeat(4)
    run = launch("stream_write", size // _VECTOR // _THREADS, _THREADS, "out")
    return Case({"out": ~values}, [run], {"out": Expected(values)}, 0, size)


def _copy(size: int, draws: Draws) -> Case:
    data = draws.words(size // 4)
    run = launch("stream_copy", size // _VECTOR // _THREADS, _THREADS, "data", "out")
    return Case({"data": data, "out": np.zeros_like(data)}, [run], {"out": Expected(data)}, size, size)


def _size(size: int) -> str:
    return f"{size // MIB}m" if size >= MIB else f"{size // KIB}k"


_micro = partial(Workload, group=Group.MICRO, file="micro_memory")

WORKLOADS = [
    _micro("empty", family="launch", summary="One warp that does nothing", recipe=partial(_empty, 1, 32, 1)),
    _micro("launches_4", family="launch", summary="Four such launches", recipe=partial(_empty, 1, 32, 4)),
    *(
        _micro(
            f"read_{_size(size)}",
            family="read",
            summary="Reads a buffer once",
            recipe=partial(_read, size, size // _ROUND, 1),
        )
        for size in (256 * KIB, MIB, 2 * MIB, 4 * MIB, 8 * MIB, 16 * MIB, 32 * MIB, 64 * MIB)
    ),
    *(
        _micro(f"write_{_size(size)}", family="write", summary="Fills a buffer", recipe=partial(_write, size))
        for size in (256 * KIB, MIB, 4 * MIB, 16 * MIB)
    ),
    *(
        _micro(f"copy_{_size(size)}", family="copy", summary="Copies a buffer", recipe=partial(_copy, size))
        for size in (4 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB)
    ),
]
