"""Microbenchmarks of launches, of an SM's pipelines, of cold code and constants, and of atomics."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gematlas.engine.workloads.case import Case, Expected, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.workload import Group, Workload

_WARP, _BLOCK, _FULL_BLOCK = 32, 256, 1024
_BLOCKS = 128
_UNROLLED = {"fma": 64, "branch": 1, "sfu": 16, "divide": 8, "convert": 16, "barrier": 16, "shuffle": 16}
"""The steps in one round of each chain's kernel."""
_LINKS, _LINK_STRIDE = 4096, 64


def _idle(blocks: int, threads: int, launches: int, draws: Draws) -> Case:
    return Case({}, [launch("idle", blocks, threads)] * launches, {}, 0, 0)


def _parameter(blocks: int, draws: Draws) -> Case:
    out = np.zeros(1, np.int32)
    return Case(
        {"out": out}, [launch("read_parameter", blocks, _WARP, "out", -1)], {"out": Expected(out)}, 0, 0
    )


def _written(values: np.ndarray, kernel: str, blocks: int, *arguments: int | float) -> Case:
    """Each thread of this kernel writes one of the values."""
    run = launch(kernel, blocks, len(values) // blocks, "out", *arguments)
    return Case({"out": np.full_like(values, -1)}, [run], {"out": Expected(values, 1e-4)}, 0, values.nbytes)


def _store(draws: Draws) -> Case:
    return _written(np.ones(_WARP, np.float32), "store_word", 1)


def _chain(kind: str, steps: int, threads: int, draws: Draws) -> Case:
    values = np.full(threads, 1 + steps * (kind in ("fma", "branch", "convert")), np.float32)
    values = np.arange(threads, dtype=np.float32) if kind == "shuffle" else values
    return _written(values, f"{kind}_chain", 1, steps // _UNROLLED[kind], 1.0)


def _code(steps: int, blocks: int, draws: Draws) -> Case:
    return _written(np.full(blocks * _WARP, 1 + steps, np.float32), f"code_{steps}", blocks, 1, 1.0)


def _constants(steps: int, blocks: int, draws: Draws) -> Case:
    links = (np.arange(_LINKS, dtype=np.int32) + _LINK_STRIDE) % _LINKS
    case = _written(np.full(blocks * _WARP, steps * _LINK_STRIDE, np.int32), "constant_chain", blocks, steps)
    return Case(case.buffers, case.launches, case.expected, 4 * steps, case.written_bytes, {"links": links})


def _constant_sum(kib: int, draws: Draws) -> Case:
    links, count = draws.below(_LINKS, 1024), kib * 256
    sums = (links[:count, None] | np.arange(_BLOCK)).sum(axis=0, dtype=np.int32)
    case = _written(np.tile(sums, _BLOCKS), "constant_sum", _BLOCKS, count // 16)
    return Case(case.buffers, case.launches, case.expected, 4 * count, case.written_bytes, {"links": links})


def _shared_vectors(distinct: int, draws: Draws) -> Case:
    return _written(np.full(_FULL_BLOCK, 256, np.float32), "shared_vectors", 1, 16, distinct - 1)


def _global_atomics(counters: int, draws: Draws) -> Case:
    counts = np.full(counters, _BLOCKS * _BLOCK // counters, np.int32)
    run = launch("global_atomics", _BLOCKS, _BLOCK, "counters", counters - 1)
    return Case({"counters": 0 * counts}, [run], {"counters": Expected(counts)}, counts.nbytes, counts.nbytes)


def _shared_atomics(counters: int, rounds: int, draws: Draws) -> Case:
    return _written(np.full(_BLOCK, rounds * _BLOCK, np.int32), "shared_atomics", 1, rounds, counters - 1)


def _micro(name: str, family: str, summary: str, recipe: Callable[..., Case], *sizes: int | str) -> Workload:
    return Workload(name, Group.MICRO, family, summary, "micro_core", partial(recipe, *sizes))


_GRIDS = ((128, 256), (128, 1024), (1024, 256), (4096, 32), (4096, 128), (4096, 256), (4096, 1024))
_CHAINS = {
    "fma": 2048,
    "branch": 256,
    "sfu": 512,
    "divide": 128,
    "convert": 512,
    "barrier": 256,
    "shuffle": 256,
}

WORKLOADS = [
    *(
        _micro(f"grid_{blocks}x{threads}", "launch", "Blocks that do nothing", _idle, blocks, threads, 1)
        for blocks, threads in _GRIDS
    ),
    _micro("launches_4", "launch", "Four launches of one warp that does nothing", _idle, 1, _WARP, 4),
    *(
        _micro(f"parameter_{blocks}", "launch", "Each block's warp reads a parameter", _parameter, blocks)
        for blocks in (1, _BLOCKS)
    ),
    _micro("store_word", "launch", "One warp stores a word a thread", _store),
    *(
        _micro(
            f"{kind}_{steps}x{threads}", "pipeline", f"Dependent {kind} steps", _chain, kind, steps, threads
        )
        for kind, steps in _CHAINS.items()
        for threads in (_WARP, _BLOCK if kind == "barrier" else _FULL_BLOCK)
    ),
    *(
        _micro(f"code_{steps}x{blocks}", "code", "Multiply-adds that each run once", _code, steps, blocks)
        for steps in (128, 512, 2048)
        for blocks in (1, _BLOCKS)
    ),
    *(
        _micro(
            f"constant_{steps}x{blocks}", "constant", "Dependent constant loads", _constants, steps, blocks
        )
        for steps in (1, 16)
        for blocks in (1, _BLOCKS)
    ),
    *(_micro(f"constant_sum_{kib}k", "constant", "Constants in order", _constant_sum, kib) for kib in (1, 4)),
    *(
        _micro(f"shared_vectors_{distinct}", "pipeline", "16-byte shared loads", _shared_vectors, distinct)
        for distinct in (1, _WARP)
    ),
    *(
        _micro(f"atomics_{counters}", "atomic", "32,768 additions to counters", _global_atomics, counters)
        for counters in (1, 128, _BLOCKS * _BLOCK)
    ),
    *(
        _micro(
            f"shared_atomics_{counters}",
            "atomic",
            "Additions in shared memory",
            _shared_atomics,
            counters,
            64,
        )
        for counters in (1, _BLOCK)
    ),
]
