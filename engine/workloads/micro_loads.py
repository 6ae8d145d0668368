"""Microbenchmarks of loads that wait for each other, that are scattered or shared, and of partial stores."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gematlas.atlas_data.util.units import KIB, MIB, SECTOR
from gematlas.engine.workloads.case import Case, Expected, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.workload import Group, Workload

_WORD, _VECTOR, _IN_FLIGHT = 4, 16, 4
_WARP, _BLOCK, _FULL_BLOCK = 32, 256, 1024
_BLOCKS = 128
_POOL = 32 * MIB
_SCATTERING = 0x9E3779B1
_MIN_STRIDE_BYTES = 5 * KIB


def _chase(steps: int, blocks: int, threads: int, draws: Draws) -> Case:
    count = blocks * threads
    hop = max(count, _MIN_STRIDE_BYTES // _WORD)
    links = np.arange(steps * hop, dtype=np.uint32) + np.uint32(hop)
    ends = np.arange(count, dtype=np.uint32) + np.uint32(steps * hop)
    run = launch("chase", blocks, threads, "links", "out", steps)
    return Case(
        {"links": links, "out": 0 * ends}, [run], {"out": Expected(ends)}, steps * ends.nbytes, ends.nbytes
    )


def _touch(stride: int, draws: Draws) -> Case:
    warps = _BLOCKS * _BLOCK // _WARP
    pool = draws.words((warps if stride else 1, max(stride // _WORD, 1)))
    seen = np.zeros((warps, SECTOR // _WORD), np.uint32)
    seen[:, 0] = pool[:, 0]
    run = launch("touch", _BLOCKS, _BLOCK, "pool", "out", stride // _WORD)
    return Case(
        {"pool": pool, "out": 0 * seen}, [run], {"out": Expected(seen)}, len(pool) * SECTOR, seen.nbytes
    )


def _scan(kernel: str, pool: int, chunk: int, size: int, blocks: int, threads: int, draws: Draws) -> Case:
    """Reads `size` bytes, in several passes if the pool is smaller. A `chunk` of 0 reads it in order."""
    data = draws.words((pool // _VECTOR, _VECTOR // _WORD))
    each, factor = max(chunk // _VECTOR, 1), _SCATTERING if chunk else 1
    last_thread = np.arange(size - size // blocks, size, threads * _VECTOR) // _VECTOR + threads - 1
    places = (last_thread // each * factor * each + last_thread % each) % len(data)
    wanted = np.bitwise_xor.reduce(data[places], axis=1).sum(dtype=np.uint32, keepdims=True)
    shape = (len(places) // _IN_FLIGHT, each.bit_length() - 1, np.uint32(factor), np.uint32(len(data) - 1))
    run = launch(kernel, blocks, threads, "pool", "out", *shape, wanted[0])
    return Case({"pool": data, "out": ~wanted}, [run], {"out": Expected(wanted)}, min(size, pool), _WORD)


def _stores(stride: int, rounds: int, blocks: int, draws: Draws) -> Case:
    stored = np.zeros((blocks * rounds * _BLOCK, stride // _WORD), np.uint32)
    stored[:, 0] = 1
    run = launch("store_apart", blocks, _BLOCK, "out", rounds, stride // _WORD)
    return Case({"out": 0 * stored}, [run], {"out": Expected(stored)}, 0, len(stored) * min(stride, SECTOR))


def _micro(name: str, family: str, summary: str, recipe: Callable[..., Case], *sizes: int | str) -> Workload:
    return Workload(name, Group.MICRO, family, summary, "micro_loads", partial(recipe, *sizes))


WORKLOADS = [
    *(
        _micro(f"chase_{steps}x{blocks}", "chase", "Dependent loads", _chase, steps, blocks, threads)
        for blocks, threads in ((1, _WARP), (_BLOCKS, _BLOCK))
        for steps in (1, 2, 9)
    ),
    *(
        _micro(f"touch_{stride}", "chase", f"Each warp loads a word, {stride} B apart", _touch, stride)
        for stride in (0, 4224)
    ),
    *(
        _micro(
            f"all_lap_{pool}x{kib}k",
            "shared",
            f"Every block rereads the same {pool} KiB, bypassing L1",
            partial(
                _scan,
                "scan_past_l1",
                pool * KIB,
                0,
                _BLOCKS * kib * KIB,
                _BLOCKS,
                min(16 * pool, _FULL_BLOCK),
            ),
        )
        for pool, kib in ((4, 16), (4, 144), (256, 256), (256, 1024))
    ),
    *(
        _micro(
            f"regather_{mib}m",
            "gather",
            "Rereads 4 MiB in scattered sectors, bypassing L1",
            partial(_scan, "scan_past_l1", 4 * MIB, SECTOR, mib * MIB, _BLOCKS, _FULL_BLOCK),
        )
        for mib in (32, 64)
    ),
    *(
        _micro(
            f"gather_{chunk}x{mib}m",
            "gather",
            f"Reads scattered chunks of {chunk} B",
            partial(_scan, "scan", _POOL, chunk, mib * MIB, mib * 64, _BLOCK),
        )
        for chunk in (32, 64, 256, 4096)
        for mib in (1, 4)
    ),
    *(
        _micro(
            f"one_sm_{kib}k",
            "intake",
            "One block rereads 256 KiB, bypassing L1",
            partial(_scan, "scan_past_l1", 256 * KIB, 0, kib * KIB, 1, _FULL_BLOCK),
        )
        for kib in (64, 256, 1024)
    ),
    *(
        _micro(
            f"all_read_{kib}k",
            "shared",
            "Every block reads the same buffer",
            partial(_scan, "scan", kib * KIB, 0, _BLOCKS * kib * KIB, _BLOCKS, min(16 * kib, _FULL_BLOCK)),
        )
        for kib in (4, 16, 64, 256)
    ),
    *(
        _micro(
            f"reread_{mib}m",
            "shared",
            "Blocks read each part of a buffer in turn, 16 MiB in all",
            partial(_scan, "scan", mib * MIB, 0, 16 * MIB, 1024, _BLOCK),
        )
        for mib in (1, 4)
    ),
    *(
        _micro(
            f"l1_{chunk}x{kib}k",
            "intake",
            f"One block rereads 64 KiB in chunks of {chunk} B",
            partial(_scan, "scan", 64 * KIB, chunk, kib * KIB, 1, _FULL_BLOCK),
        )
        for chunk, kib in ((16, 512), (512, 512))
    ),
    *(
        _micro(
            f"store_{sizes[0]}x{sizes[1]}x{sizes[2]}",
            "write",
            f"Stores words {sizes[0]} B apart",
            _stores,
            *sizes,
        )
        for sizes in (
            (4, 128, 1),
            (8, 4, 128),
            (32, 1, 128),
            (32, 4, 128),
            (64, 4, 128),
            (128, 1, 128),
            (128, 4, 128),
        )
    ),
]
