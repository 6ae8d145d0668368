"""Microbenchmarks of starting blocks, of an SM's pipelines, of cold constants, and of atomics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gematlas.atlas_data.util.units import KIB, LINE, SECTOR
from gematlas.engine.workloads.case import Case, Expected, Values, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.workload import Group, Workload

_WARP, _BLOCK, _FULL_BLOCK = 32, 256, 1024
_BLOCKS, _WORD = 128, 4
_CHAINS = {
    "fma": (2048, 64),
    "code": (2048, 2048),
    "branch": (256, 1),
    "sfu": (512, 16),
    "divide": (128, 8),
    "convert": (512, 16),
    "barrier": (256, 16),
    "shuffle": (256, 16),
}
"""The length of each dependency chain, and the steps in one iteration of its kernel's loop."""
_GRIDS = (
    (1, 32), (16, 256), (128, 32), (128, 256), (128, 1024), (512, 256), (1024, 128), (1024, 256), (2048, 64),
    (4096, 32), (4096, 1024),
)  # fmt: skip
_LINKS, _LINK_STRIDE = 4096, 64


def _grid(blocks: int, threads: int, draws: Draws) -> Case:
    marks = np.zeros((blocks, LINE // _WORD), np.float32)
    marks[:, 0] = 1
    run = launch("mark_block", blocks, threads, "out")
    return Case({"out": 0 * marks}, [run], {"out": Expected(marks)}, 0, blocks * SECTOR)


def _written(values: Values, kernel: str, blocks: int, *arguments: int | float) -> Case:
    """Builds a case in which each thread writes one of the values."""
    run = launch(kernel, blocks, len(values) // blocks, "out", *arguments)
    return Case({"out": np.full_like(values, -1)}, [run], {"out": Expected(values, 1e-4)}, 0, values.nbytes)


def _chain(kind: str, threads: int, draws: Draws) -> Case:
    steps, unrolled = _CHAINS[kind]
    values = np.full(threads, 1 + steps * (kind in ("fma", "code", "branch", "convert")), np.float32)
    values = np.arange(threads, dtype=np.float32) if kind == "shuffle" else values
    return _written(values, f"{kind}_chain", 1, steps // unrolled, 1.0)


def _shared_vectors(distinct: int, draws: Draws) -> Case:
    return _written(np.full(_FULL_BLOCK, 256, np.float32), "shared_vectors", 1, 16, distinct - 1)


def _atomics(counters: int, draws: Draws) -> Case:
    counts = np.full(counters, _BLOCKS * _BLOCK // counters, np.int32)
    run = launch("global_atomics", _BLOCKS, _BLOCK, "counters", counters - 1)
    return Case({"counters": 0 * counts}, [run], {"counters": Expected(counts)}, counts.nbytes, counts.nbytes)


def _constant_chain(steps: int, draws: Draws) -> Case:
    links = (np.arange(_LINKS, dtype=np.int32) + _LINK_STRIDE) % _LINKS
    ends = np.full(_BLOCKS * _WARP, steps * _LINK_STRIDE, np.int32)
    case = _written(ends, "constant_chain", _BLOCKS, steps)
    return replace(case, read_bytes=_WORD * steps, constants={"links": links})


def _constant_sum(unrolled: int, kib: int, draws: Draws) -> Case:
    links, count = draws.below(_LINKS, KIB), kib * KIB // _WORD
    sums = (links[:count, None] | np.arange(_WARP)).sum(axis=0, dtype=np.int32)
    case = _written(np.tile(sums, _BLOCKS), f"constant_sum_{unrolled}", _BLOCKS, count // unrolled)
    return replace(case, read_bytes=kib * KIB, constants={"links": links})


def _micro(name: str, family: str, summary: str, recipe: Callable[..., Case], *sizes: int | str) -> Workload:
    # A module with constants costs more to launch, so they have one of their own.
    file = "micro_constants" if family == "constant" else "micro_core"
    return Workload(name, Group.MICRO, family, summary, file, partial(recipe, *sizes))


WORKLOADS = [
    *(
        _micro(f"grid_{blocks}x{threads}", "launch", "Each block stores a word", _grid, blocks, threads)
        for blocks, threads in _GRIDS
    ),
    *(
        _micro(f"{kind}_{steps}x{threads}", "pipeline", f"Dependent {kind} steps", _chain, kind, threads)
        for kind, (steps, _) in _CHAINS.items()
        for threads in (_WARP, _BLOCK if kind == "barrier" else _FULL_BLOCK)
        if kind != "code" or threads == _WARP
    ),
    *(
        _micro(f"shared_vectors_{distinct}", "pipeline", "16-byte shared loads", _shared_vectors, distinct)
        for distinct in (1, _WARP)
    ),
    *(
        _micro(f"atomics_{counters}", "atomic", "32,768 additions to counters", _atomics, counters)
        for counters in (1, 128, _BLOCKS * _BLOCK)
    ),
    *(
        _micro(f"constant_chain_{steps}", "constant", "Dependent constant loads", _constant_chain, steps)
        for steps in (1, 16)
    ),
    *(
        _micro(f"constant_sum_{words}x{kib}k", "constant", "Constants in order", _constant_sum, words, kib)
        for words in (16, 128)
        for kib in (1, 4)
    ),
]
