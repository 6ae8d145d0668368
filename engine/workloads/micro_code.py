"""Microbenchmarks of what long kernels pay: cold instructions, waves of blocks, and streams of reductions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.workloads.case import Case, Expected, case_of, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.workload import Group, Workload

_BLOCKS, _WARP, _BLOCK, _FULL_BLOCK, _WORD = 128, 32, 256, 1024, 4
_START = 6
"""The sum of the four values before the first step."""
_CODE = {"straight": (2048, "32 KiB of code in a line"), "jumping": (64, "16 jumps over 4 KiB of code")}
"""The steps that a round runs, and a summary."""
_PAUSE_CYCLES = 2000
"""A block lives longer than it takes to hand out a whole wave."""


def _rounds(kind: str, rounds: int, draws: Draws) -> Case:
    sums = np.full(_BLOCKS * _WARP, _START + rounds * _CODE[kind][0], np.float32)
    return case_of(launch(f"{kind}_code", _BLOCKS, _WARP, "out", rounds, 1.0), {}, {"out": Expected(sums)})


def _pauses(blocks: int, cycles: int, shared_kib: int, draws: Draws) -> Case:
    run = replace(launch("pause_block", blocks, _BLOCK, "out", cycles), shared=shared_kib * KIB)
    return case_of(run, {}, {"out": Expected(np.ones((blocks, LINE // _WORD), np.float32))})


def _reductions(passes: int, draws: Draws) -> Case:
    sums = np.full(_BLOCKS * _FULL_BLOCK, passes, np.float32)
    run = launch("reduce_stream", _BLOCKS, _FULL_BLOCK, "sums", passes)
    return case_of(run, {"sums": 0 * sums}, {"sums": Expected(sums)})


def _micro(name: str, family: str, summary: str, recipe: Callable[..., Case], *sizes: int | str) -> Workload:
    return Workload(name, Group.MICRO, family, summary, "micro_code", partial(recipe, *sizes))


WORKLOADS = [
    *(
        _micro(f"{kind}_code_{rounds}", "fetch", summary, _rounds, kind, rounds)
        for kind, (_, summary) in _CODE.items()
        for rounds in range(3)
    ),
    *(
        _micro(f"waves_{blocks}", "launch", "Each block pauses and stores", _pauses, blocks, _PAUSE_CYCLES, 0)
        for blocks in (4096, 8192)
    ),
    *(
        _micro(f"carve_out_{kib}k", "launch", "Blocks with shared memory", _pauses, _BLOCKS, 0, kib)
        for kib in (0, 48)
    ),
    *(
        _micro(f"reduce_{passes}x512k", "atomic", "Additions whose result is unused", _reductions, passes)
        for passes in (16, 64)
    ),
]
